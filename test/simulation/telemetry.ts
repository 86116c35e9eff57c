// Stand-ins for a sidecar's telemetry. They count the guard's outcomes for the summary, and drop the rest.
import { createNoopMeter, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { NotSent } from '../../src/guard/contract.ts';
import type { World } from './world.ts';

const ignore = () => {};

export const TELEMETRY: any = {
  log: { debug: ignore, info: ignore, warn: ignore, error: ignore },
  meter: createNoopMeter(),
  tracer: trace.getTracer('simulation'),
};

export const UNOBSERVED = {
  context: ROOT_CONTEXT,
  queued: ignore,
  started: ignore,
  sending: ignore,
  compared: ignore,
  joined: ignore,
  finished: ignore,
  failed: ignore,
  note: ignore,
  comparisonFailed: ignore,
};

export function outcomeCounter(world: World) {
  return {
    ...UNOBSERVED,
    finished: ({ outcome }) => world.outcome(outcome),
    failed: (error) => world.outcome(error instanceof NotSent ? `not sent (${error.reason})` : 'no reply'),
    // Every spec here is well formed, so this is a bug. The guard would hide it, so it is thrown from an event.
    comparisonFailed: (error) =>
      world.timer(0, () => {
        throw error;
      }),
  };
}
