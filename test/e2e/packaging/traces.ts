// What every way to install specgate must export.
import { expect } from 'vitest';
import type { Collector, Process } from '../../lab/index.ts';

/** Stops a sidecar that has saved one write. The collector must then have its span, and the metrics. */
export async function expectTraced(sidecar: Process, collector: Collector) {
  expect(await sidecar.stop()).toBe(0);
  expect(collector.spans.map(({ attributes }) => attributes['specgate.outcome'])).toContain('rebased');
  expect(collector.metrics.map(({ name }) => name)).toContain('specgate.writes');
}
