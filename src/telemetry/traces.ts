// The trace SDK, loaded only when there is a collector to export to.
import type { Tracer } from '@opentelemetry/api';
import {
  AlwaysOnSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from '@opentelemetry/sdk-trace';
import { ExportHealth, exportsAtOnce } from './export-health.ts';
import { traceExporter } from './exporters.ts';
import type { TraceSettings } from './otel-env.ts';
import type { Origin } from './sdk.ts';

export interface Traces {
  readonly tracer: Tracer;
  flush(limitMs: number): Promise<void>;
}

export async function startTraces({ resource, version, log }: Origin, settings: TraceSettings): Promise<Traces> {
  const { target, sampler, batch } = settings;
  const health = new ExportHealth(target, log);
  const exporter = health.wrap(
    await traceExporter(target, { ...health.options, concurrencyLimit: exportsAtOnce(batch) }),
  );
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
