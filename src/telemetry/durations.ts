// The duration histograms of the semantic conventions.
import type { Histogram } from '@opentelemetry/api';
import type { Telemetry } from './telemetry.ts';

const BOUNDARIES = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

/** Undefined when nothing reads metrics, so that `histogram?.record(...)` does not even build its labels. */
export function durations({ meter, metered }: Telemetry, name: string, description: string): Histogram | undefined {
  if (!metered) return undefined;
  return meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BOUNDARIES } });
}

export function secondsSince(startedAt: number): number {
  return (performance.now() - startedAt) / 1000;
}
