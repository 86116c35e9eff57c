// W3C trace context, read from a caller or from the environment, and written to the upstream.
import { createRequire } from 'node:module';
import {
  type Context,
  createContextKey,
  defaultTextMapGetter,
  defaultTextMapSetter,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  type TextMapPropagator,
  trace,
} from '@opentelemetry/api';
import type { Logger } from './log.ts';
import { truncate } from './truncate.ts';
import type * as Core from '@opentelemetry/core';

/** Marks a trace that came from the environment or from a deploy, and so is in none of the caller's headers. */
const INHERITED = createContextKey('specgate inherited trace');

export interface TraceHeaders {
  readonly traceparent: string;
  /** Absent where the caller's own passes on. */
  readonly tracestate?: string;
}

let loaded: TextMapPropagator | undefined;

/** The package is slow to load, so a `run` that meets no trace starts without it. */
function propagator(): TextMapPropagator {
  if (!loaded) {
    const core = createRequire(import.meta.url)('@opentelemetry/core') as typeof Core;
    loaded = new core.W3CTraceContextPropagator();
  }
  return loaded;
}

export function callerContext(
  traceparent: string | undefined,
  tracestate: string | undefined,
  fallback: Context,
): Context {
  if (traceparent === undefined) return fallback;
  const carrier = { traceparent: truncate(traceparent.trim()), tracestate };
  const context = propagator().extract(ROOT_CONTEXT, carrier, defaultTextMapGetter);
  return trace.getSpan(context) ? context : fallback;
}

export function inheritedContext({ TRACEPARENT, TRACESTATE }: NodeJS.ProcessEnv, log: Logger): Context {
  const context = callerContext(TRACEPARENT?.toLowerCase(), TRACESTATE, ROOT_CONTEXT);
  const span = trace.getSpan(context);
  if (!span && TRACEPARENT?.trim()) log.error('TRACEPARENT: type 00-TRACEID-SPANID-01, in hex; it is ignored');
  if (!span) return context;
  const tracestate = span.spanContext().traceState?.serialize();
  return context.setValue(INHERITED, { traceparent: traceparentOf(span), ...(tracestate && { tracestate }) });
}

/**
 * The parent of all that a deploy does. If the sampler has dropped `span`, the command and the upstream are told so too,
 * or each of their requests would start a trace of its own.
 */
export function deployContext(span: Span, parent: Context): Context {
  if (!isSpanContextValid(span.spanContext())) return parent;
  const context = trace.setSpan(parent, span);
  return parent.getValue(INHERITED) ? context : context.setValue(INHERITED, { traceparent: traceparentOf(span) });
}

/** What to set on a request made in `span`. One that is not recorded is left out: its parent passes on untouched. */
export function traceHeaders(span: Span, parent: Context): TraceHeaders | undefined {
  const inherited = parent.getValue(INHERITED) as TraceHeaders | undefined;
  return span.isRecording() ? { ...inherited, traceparent: traceparentOf(span) } : inherited;
}

function traceparentOf(span: Span): string {
  const { traceId, spanId, traceFlags } = span.spanContext();
  // The propagator writes a zero and then the flags, so it has room for four bits. The standard defines two.
  const context = trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: traceFlags & 0x0f });
  const carrier = { traceparent: '' };
  propagator().inject(context, carrier, defaultTextMapSetter);
  return carrier.traceparent;
}
