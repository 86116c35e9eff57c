// The spans of writes that queue twice or share a send.
import { createNoopMeter, ROOT_CONTEXT } from '@opentelemetry/api';
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from '@opentelemetry/sdk-trace';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { DeferredTasks } from '../../../src/relay/deferred.ts';
import type { Telemetry } from '../../../src/telemetry/start.ts';
import { WriteRecorder } from '../../../src/telemetry/writes.ts';

const APPLIED = { outcome: 'forwarded', status: 'applied', paths: [], reply: undefined } as const;

/** Two writes of one object. `links` ends both, and lists each span with where its links lead. */
function twoWrites() {
  const exporter = new InMemorySpanExporter();
  const tracer = new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }).getTracer('test');
  const [log, deferred] = [pino({ level: 'silent' }), new DeferredTasks()];
  const recorder = new WriteRecorder({ tracer, meter: createNoopMeter(), log, deferred } as Telemetry);
  const facts = { front: 'etcd', object: { cluster: 'etcd', kind: 'members', id: 'list' }, policy: 'spec' } as const;
  const [mine, other] = [recorder.begin(facts, ROOT_CONTEXT), recorder.begin(facts, ROOT_CONTEXT)];
  const links = () => {
    mine.finished(APPLIED);
    deferred.flush();
    const spans = [...exporter.getFinishedSpans()];
    other.finished(APPLIED);
    deferred.flush();
    const otherId = exporter.getFinishedSpans().at(-1).spanContext().spanId;
    const toOther = (link) => link.context.spanId === otherId && link.attributes['specgate.link'];
    return spans.map((span) => [span.name, ...span.links.map(toOther)]);
  };
  return { mine, other, links };
}

test('a write that queues again has a second wait, linked to the holder', () => {
  const { mine, other, links } = twoWrites();
  mine.started();
  mine.queued(other);
  mine.started();
  expect(links()).toEqual([['specgate.wait'], ['specgate.wait', 'holder'], ['specgate.write']]);
});

test('a coalesced write links to the one that carried it', () => {
  const { mine, other, links } = twoWrites();
  mine.joined(other);
  expect(links()).toEqual([['specgate.wait'], ['specgate.write', 'shared-write']]);
});
