// The metrics SDK, loaded only when something will read it: the admin listener, a collector, or both.
import type { RequestListener } from 'node:http';
import type { Meter } from '@opentelemetry/api';
import { MeterProvider, type MetricReader, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';
import { ExportHealth } from './export-health.ts';
import { metricExporter } from './exporters.ts';
import type { MetricSettings, Origin } from './otel-env.ts';

export interface Metrics {
  readonly meter: Meter;
  readonly scrape?: RequestListener;
  flush(limitMs: number): Promise<void>;
}

export async function startMetrics(
  { resource, version, log }: Origin,
  scraped: boolean,
  pushed: MetricSettings | undefined,
): Promise<Metrics> {
  const readers: MetricReader[] = [];
  let scrape: RequestListener | undefined;
  let health: ExportHealth | undefined;
  if (scraped) {
    const { PrometheusExporter } = await import('@opentelemetry/exporter-prometheus');
    const prometheus = new PrometheusExporter({ preventServerStart: true, withoutScopeInfo: true });
    scrape = (request, response) => prometheus.getMetricsRequestHandler(request, response);
    readers.push(prometheus);
  }
  if (pushed) {
    const { target, intervalMs: exportIntervalMillis, timeoutMs: exportTimeoutMillis } = pushed;
    health = new ExportHealth(target, log);
    const exporter = await metricExporter(target, health.options);
    health.observe(exporter);
    readers.push(new PeriodicExportingMetricReader({ exporter, exportIntervalMillis, exportTimeoutMillis }));
  }
  const provider = new MeterProvider({ resource, readers });
  return {
    meter: provider.getMeter('specgate', version),
    scrape,
    flush: async (limitMs) => health?.finish(provider.shutdown(), limitMs),
  };
}
