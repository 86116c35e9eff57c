// Starts tracing and metrics. No SDK is loaded until something will read what it gathers.
import type { RequestListener } from 'node:http';
import { type Context, createNoopMeter, type Meter, ROOT_CONTEXT, type Tracer, trace } from '@opentelemetry/api';
import type { Logger } from './log.ts';
import { inheritedContext } from './propagation.ts';

export interface Telemetry {
  readonly tracer: Tracer;
  readonly meter: Meter;
  /** Whether anything reads the meter. */
  readonly metered: boolean;
  readonly log: Logger;
  /** The parent of a request that brings no traceparent. */
  readonly parent: Context;
  /** Answers /metrics. */
  readonly scrape?: RequestListener;
  /** Exports what is left. */
  flush(): Promise<void>;
}

export interface TelemetryOptions {
  /** Whether an admin listener will serve /metrics. */
  readonly scraped?: boolean;
  /** Continues the trace in the TRACEPARENT and TRACESTATE variables. */
  readonly inherit?: boolean;
}

export async function startTelemetry(log: Logger, version: string, options: TelemetryOptions = {}): Promise<Telemetry> {
  const { env } = process;
  const { scraped = false, inherit = false } = options;
  const parent = inherit ? inheritedContext(env) : ROOT_CONTEXT;
  const traced = Boolean(env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT);
  const pushed = Boolean(env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_METRICS_ENDPOINT);
  const off = { tracer: trace.getTracer('specgate'), meter: createNoopMeter(), metered: false, log, parent };
  if (!traced && !pushed && !scraped) return { ...off, flush: async () => undefined };

  const { resourceFromAttributes } = await import('@opentelemetry/resources');
  const resource = resourceFromAttributes({ 'service.name': 'specgate', 'service.version': version });
  const metrics =
    scraped || pushed ? await (await import('./metrics.ts')).startMetrics(resource, scraped, pushed) : undefined;
  let traces: import('@opentelemetry/sdk-trace').TracerProvider | undefined;
  if (traced) {
    const { BatchSpanProcessor, TracerProvider } = await import('@opentelemetry/sdk-trace');
    const { OTLPTraceExporter } = await import('@opentelemetry/exporter-trace-otlp-proto');
    traces = new TracerProvider({
      resource,
      spanProcessors: [new BatchSpanProcessor({ exporter: new OTLPTraceExporter() })],
    });
  }
  return {
    ...off,
    tracer: traces?.getTracer('specgate', version) ?? off.tracer,
    meter: metrics?.provider.getMeter('specgate', version) ?? off.meter,
    metered: metrics !== undefined,
    scrape: metrics?.scrape,
    flush: () => Promise.allSettled([traces?.shutdown(), metrics?.provider.shutdown()]).then(() => undefined),
  };
}
