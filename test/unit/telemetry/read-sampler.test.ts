// Which spans the default sampler limits, and by how much.
import { ROOT_CONTEXT, SpanKind } from '@opentelemetry/api';
import { SamplingDecision } from '@opentelemetry/sdk-trace';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ReadSampler } from '../../../src/telemetry/read-sampler.ts';

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => void vi.useRealTimers());

function recordedOf1000(sampler: ReadSampler, name: string, kind = SpanKind.SERVER) {
  const results = Array.from({ length: 1000 }, () => sampler.shouldSample(ROOT_CONTEXT, '', name, kind));
  return results.filter(({ decision }) => decision === SamplingDecision.RECORD_AND_SAMPLED).length;
}

test.each([
  ['GET /services/{id}', 500],
  ['HEAD', 500],
  ['docker.swarmkit.v1.Control/ListServices', 500],
  ['etcdserverpb.KV/Range', 500],
  ['POST /services/{id}/update', 1000],
  ['etcdserverpb.KV/DeleteRange', 1000],
  ['grpc', 1000],
])('of 1,000 requests at once for %s, %i are traced', (name, count) => {
  expect(recordedOf1000(new ReadSampler(), name)).toBe(count);
});

test('a burst is followed by 100 reads a second, and a quiet hour saves up one burst', () => {
  const sampler = new ReadSampler();
  recordedOf1000(sampler, 'GET');
  expect(recordedOf1000(sampler, 'specgate.run', SpanKind.INTERNAL)).toBe(1000);
  vi.advanceTimersByTime(1000);
  expect(recordedOf1000(sampler, 'GET')).toBe(100);
  vi.advanceTimersByTime(3_600_000);
  expect(recordedOf1000(sampler, 'GET')).toBe(500);
});
