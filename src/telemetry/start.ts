// Starts tracing, metrics and the export of records. No SDK is loaded until something will read what it gathers.
import type { RequestListener } from 'node:http';
import { type Context, createNoopMeter, type Meter, ROOT_CONTEXT, trace, type Tracer } from '@opentelemetry/api';
import { DeferredTasks } from '../relay/deferred.ts';
import { surviveUncaughtErrors } from '../relay/faults.ts';
import { type Logger, logInternalError } from './log.ts';
import { readTelemetrySettings } from './otel-env.ts';
import { inheritedContext } from './propagation.ts';
import type { ChangeRecord } from './record.ts';

export interface Telemetry {
  readonly tracer: Tracer;
  readonly meter: Meter;
  /** Whether anything reads the meter. */
  readonly metered: boolean;
  readonly log: Logger;
  /** For ending spans, recording metrics and logging writes. */
  readonly deferred: DeferredTasks;
  /** The parent of a request that brings no traceparent. */
  readonly parent: Context;
  /** Present if records are exported as OTLP logs. */
  readonly exportRecord?: (record: ChangeRecord) => void;
  /** Answers /metrics. */
  readonly scrape?: RequestListener;
  /** Exports what is left. It never rejects, and gives up on a collector after `limitMs`. */
  flush(limitMs: number): Promise<void>;
}

export interface TelemetryOptions {
  /** Whether an admin listener will serve /metrics. */
  readonly scraped?: boolean;
  /** Continues the trace in the TRACEPARENT and TRACESTATE variables. */
  readonly inherit?: boolean;
}

export async function startTelemetry(log: Logger, version: string, options: TelemetryOptions = {}): Promise<Telemetry> {
  const { scraped = false, inherit = false } = options;
  const settings = readTelemetrySettings(process.env);
  for (const problem of settings.problems) log.error(problem);
  const hasReader = !settings.disabled && (scraped || settings.traces || settings.metrics || settings.logs);
  const sdk = hasReader ? await import('./sdk.ts') : undefined;
  const { traces, metrics, logs } = (await sdk?.startSdk(settings, scraped, log, version)) ?? {};
  surviveUncaughtErrors((error) => logInternalError(log, error));
  const deferred = new DeferredTasks();
  const scrape = metrics?.scrape;
  return {
    tracer: traces?.tracer ?? trace.getTracer('specgate'),
    meter: metrics?.meter ?? createNoopMeter(),
    metered: metrics !== undefined,
    log,
    deferred,
    exportRecord: logs?.exportRecord,
    parent: inherit ? inheritedContext(process.env, log) : ROOT_CONTEXT,
    scrape:
      scrape &&
      ((request, response) => {
        deferred.flush();
        scrape(request, response);
      }),
    async flush(limitMs) {
      deferred.flush();
      await Promise.all([traces?.flush(limitMs), metrics?.flush(limitMs), logs?.flush(limitMs)]);
    },
  };
}
