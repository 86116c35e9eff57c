// W3C trace context, read from a caller or from the environment, and written to the upstream.
import { type Context, createContextKey, createTraceState, ROOT_CONTEXT, type Span, trace } from '@opentelemetry/api';
import { clip } from './clip.ts';
import type { Logger } from './log.ts';

const FORMAT = /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;
/** Marks a trace that came from the environment, and so is in none of the caller's headers. */
const INHERITED = createContextKey('specgate inherited trace');

export interface TraceHeaders {
  readonly traceparent: string;
  /** Absent where the caller's own passes on. */
  readonly tracestate?: string;
}

export function callerContext(
  traceparent: string | undefined,
  tracestate: string | undefined,
  fallback: Context,
): Context {
  const match = traceparent === undefined ? null : FORMAT.exec(clip(traceparent.trim()));
  if (!match) return fallback;
  const [, traceId = '', spanId = '', flags = ''] = match;
  const traceState = tracestate ? createTraceState(tracestate) : undefined;
  return trace.setSpanContext(ROOT_CONTEXT, {
    traceId,
    spanId,
    traceFlags: Number.parseInt(flags, 16),
    traceState,
    isRemote: true,
  });
}

export function inheritedContext({ TRACEPARENT, TRACESTATE }: NodeJS.ProcessEnv, log: Logger): Context {
  const context = callerContext(TRACEPARENT?.toLowerCase(), TRACESTATE, ROOT_CONTEXT);
  const span = trace.getSpan(context);
  if (!span && TRACEPARENT?.trim()) log.error('TRACEPARENT: type 00-TRACEID-SPANID-01, in hex; it is ignored');
  if (!span) return context;
  const tracestate = span.spanContext().traceState?.serialize();
  return context.setValue(INHERITED, { traceparent: traceparentOf(span), ...(tracestate && { tracestate }) });
}

/** What to set on a request made in `span`. One that is not recorded is left out: its parent passes on untouched. */
export function traceHeaders(span: Span, parent: Context): TraceHeaders | undefined {
  const inherited = parent.getValue(INHERITED) as TraceHeaders | undefined;
  return span.isRecording() ? { ...inherited, traceparent: traceparentOf(span) } : inherited;
}

function traceparentOf(span: Span): string {
  const { traceId, spanId, traceFlags } = span.spanContext();
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
}
