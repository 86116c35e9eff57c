// Logs go to stderr: JSON lines, or readable text on a terminal.
import { type Context, isSpanContextValid, type Span, trace } from '@opentelemetry/api';
import { type Level, type Logger, pino, stdTimeFunctions } from 'pino';
import { LogOutput } from './log-output.ts';

export type { Logger };
export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['auto', 'json', 'text'] as const;

/** A process has one stderr, and so one output. */
let stderr: LogOutput | undefined;

export async function createLogger(level: Level | 'silent', format: (typeof LOG_FORMATS)[number]): Promise<Logger> {
  const text = format === 'text' || (format === 'auto' && process.stderr.isTTY);
  const toText = text ? await textFormat() : undefined;
  const log = pino(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    { write: (line) => stderr?.write(toText ? toText(line) : line) },
  );
  stderr ??= new LogOutput((dropped) => log.error({ dropped }, 'log lines were dropped'));
  return log;
}

async function textFormat(): Promise<(line: string) => string> {
  const { prettyFactory } = await import('pino-pretty');
  const pretty = prettyFactory({ singleLine: true, colorize: process.stderr.isTTY });
  return (line) => {
    // pino-pretty takes `caller` for a string that names a line of code, and a record's is an object.
    const { caller, ...fields } = JSON.parse(line) as { caller?: object };
    const known = Object.entries(caller ?? {}).map(([name, value]) => `${name} ${JSON.stringify(value)}`);
    return pretty({ caller: known.join(', ') || undefined, ...fields });
  };
}

export function droppedLogLines(): number {
  return stderr?.dropped ?? 0;
}

export function traceFields(span: Span): { trace_id?: string; span_id?: string } {
  const ids = span.spanContext();
  return isSpanContextValid(ids) ? { trace_id: ids.traceId, span_id: ids.spanId } : {};
}

/** `context` is that of the request which was being served. */
export function logInternalError(log: Logger, error: unknown, context?: Context): void {
  const span = context && trace.getSpan(context);
  log.error({ ...(span && traceFields(span)), ...crashFields(error) }, 'internal error');
}

/** An unexpected error as its type and its stack frames. Its message is left out, since that could quote a request. */
export function crashFields(error: unknown): { error: string; stack?: string[] } {
  if (!(error instanceof Error)) return { error: typeof error };
  const frames = error.stack?.slice(error.stack.indexOf(error.message) + error.message.length);
  return { error: error.name, stack: frames?.match(/(?<=^ {4}at ).*/gm) ?? undefined };
}
