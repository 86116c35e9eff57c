// The trace SDK, loaded only when there is a collector to export to.
import type { Tracer } from '@opentelemetry/api';
import {
  AlwaysOnSampler,
  BatchSpanProcessor,
  ParentBasedSampler,
  type Sampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from '@opentelemetry/sdk-trace';
import { ExportHealth, exportsAtOnce } from './export-health.ts';
import { traceExporter } from './exporters.ts';
import type { Origin, TraceSettings } from './otel-env.ts';
import { ReadSampler } from './read-sampler.ts';

export interface Traces {
  readonly tracer: Tracer;
  flush(limitMs: number): Promise<void>;
}

export async function startTraces({ resource, version, log }: Origin, settings: TraceSettings): Promise<Traces> {
  const { target, sampler, batch } = settings;
  const health = new ExportHealth(target, log);
  const exporter = await traceExporter(target, { ...health.options, concurrencyLimit: exportsAtOnce(batch) });
  health.observe(exporter);
  const provider = new TracerProvider({
    resource,
    sampler: sampler ? namedSampler(sampler) : new ParentBasedSampler({ root: new ReadSampler() }),
    spanProcessors: [new BatchSpanProcessor({ ...batch, exporter })],
  });
  return {
    tracer: provider.getTracer('specgate', version),
    flush: (limitMs) => health.finish(provider.shutdown(), limitMs),
  };
}

function namedSampler({ ratio, parentBased }: NonNullable<TraceSettings['sampler']>): Sampler {
  const root = ratio === 1 ? new AlwaysOnSampler() : new TraceIdRatioBasedSampler(ratio);
  return parentBased ? new ParentBasedSampler({ root }) : root;
}
