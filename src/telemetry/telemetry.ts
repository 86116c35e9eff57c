// Starts tracing, metrics and logs. Nothing is exported, or even loaded, until an endpoint is given.
import { createNoopMeter, type Meter, type Tracer, trace } from '@opentelemetry/api';
import type { Logger } from './log.ts';

export interface Telemetry {
  readonly tracer: Tracer;
  readonly meter: Meter;
  readonly log: Logger;
  /** Exports what is left. */
  flush(): Promise<void>;
}

export async function startTelemetry(log: Logger, version: string): Promise<Telemetry> {
  const meter = createNoopMeter();
  if (!process.env.OTEL_EXPORTER_OTLP_ENDPOINT && !process.env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT) {
    return { tracer: trace.getTracer('specgate'), meter, log, flush: async () => undefined };
  }
  const { BatchSpanProcessor, TracerProvider } = await import('@opentelemetry/sdk-trace');
  const { OTLPTraceExporter } = await import('@opentelemetry/exporter-trace-otlp-proto');
  const { resourceFromAttributes } = await import('@opentelemetry/resources');
  const provider = new TracerProvider({
    resource: resourceFromAttributes({ 'service.name': 'specgate', 'service.version': version }),
    spanProcessors: [new BatchSpanProcessor({ exporter: new OTLPTraceExporter() })],
  });
  return { tracer: provider.getTracer('specgate', version), meter, log, flush: () => provider.shutdown() };
}
