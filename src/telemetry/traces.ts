// The trace SDK, loaded only when there is a collector to export to.
import type { Tracer } from '@opentelemetry/api';
import {
  AlwaysOnSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from '@opentelemetry/sdk-trace';
import { ExportHealth } from './export-health.ts';
import type { TraceSettings } from './otel-env.ts';
import type { Origin } from './sdk.ts';

export interface Traces {
  readonly tracer: Tracer;
  flush(limitMs: number): Promise<void>;
}

export async function startTraces({ resource, version, log }: Origin, settings: TraceSettings): Promise<Traces> {
  const { target, sampler, batch } = settings;
  const { OTLPTraceExporter } = await (target.protocol === 'grpc'
    ? import('@opentelemetry/exporter-trace-otlp-grpc')
    : import('@opentelemetry/exporter-trace-otlp-proto'));
  const health = new ExportHealth(target, log);
  // Enough to send the whole queue at exit, and all that a collector which never finishes a reply can make us hold.
  const concurrencyLimit = Math.ceil(batch.maxQueueSize / batch.maxExportBatchSize) + 1;
  const exporter = health.wrap(new OTLPTraceExporter({ ...health.options, concurrencyLimit }));
  const root = sampler.ratio === 1 ? new AlwaysOnSampler() : new TraceIdRatioBasedSampler(sampler.ratio);
  const provider = new TracerProvider({
    resource,
    sampler: sampler.parentBased ? new ParentBasedSampler({ root }) : root,
    spanProcessors: [new BatchSpanProcessor({ ...batch, exporter })],
  });
  return {
    tracer: provider.getTracer('specgate', version),
    flush: (limitMs) => health.finish(provider.shutdown(), limitMs),
  };
}
