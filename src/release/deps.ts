// What every step of a release is given: the time, the user's screen and the trace.
import { type Context, ProxyTracerProvider, SpanStatusCode, trace, type Tracer } from '@opentelemetry/api';
import type { Clock } from '../abort.ts';
import type { Progress } from './contract.ts';

export interface Deps {
  readonly clock: Clock;
  readonly progress: Progress;
  readonly tracer: Tracer;
  readonly context: Context;
}

/** Runs `work` in a span, which is an error if it throws or if `isFailure` says so. */
export async function inSpan<T>(
  name: string,
  deps: Deps,
  work: (inner: Deps) => Promise<T>,
  isFailure: (result: T) => boolean = () => false,
): Promise<T> {
  const span = deps.tracer.startSpan(name, {}, deps.context);
  let failed = true;
  try {
    const result = await work({ ...deps, context: trace.setSpan(deps.context, span) });
    failed = isFailure(result);
    return result;
  } finally {
    if (failed) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end();
  }
}

/** For a wait that shows and traces nothing, since another does. */
export function quietly(deps: Deps): Deps {
  const progress = { say() {}, update() {}, finish() {} };
  return { ...deps, progress, tracer: new ProxyTracerProvider().getTracer('') };
}
