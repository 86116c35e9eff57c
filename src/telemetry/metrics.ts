// The metrics SDK, loaded only when something will read it: the admin listener, a collector, or both.
import type { RequestListener } from 'node:http';
import type { Resource } from '@opentelemetry/resources';
import { MeterProvider, type MetricReader, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';

export interface Metrics {
  readonly provider: MeterProvider;
  readonly scrape?: RequestListener;
}

export async function startMetrics(resource: Resource, scraped: boolean, pushed: boolean): Promise<Metrics> {
  const readers: MetricReader[] = [];
  let scrape: RequestListener | undefined;
  if (scraped) {
    const { PrometheusExporter } = await import('@opentelemetry/exporter-prometheus');
    const prometheus = new PrometheusExporter({ preventServerStart: true, withoutScopeInfo: true });
    scrape = (request, response) => prometheus.getMetricsRequestHandler(request, response);
    readers.push(prometheus);
  }
  if (pushed) {
    const { OTLPMetricExporter } = await import('@opentelemetry/exporter-metrics-otlp-proto');
    readers.push(new PeriodicExportingMetricReader({ exporter: new OTLPMetricExporter() }));
  }
  return { provider: new MeterProvider({ resource, readers }), scrape };
}
