// The OTLP exporter for each signal and protocol. Each is loaded only if it is used.
import type { OTLPLogExporter } from '@opentelemetry/exporter-logs-otlp-proto';
import type { OTLPMetricExporter } from '@opentelemetry/exporter-metrics-otlp-proto';
import type { SpanExporter } from '@opentelemetry/sdk-trace';
import type { Target } from './otel-env.ts';

type MetricExporter = Pick<
  OTLPMetricExporter,
  'export' | 'forceFlush' | 'shutdown' | 'selectAggregation' | 'selectAggregationTemporality'
>;
type LogExporter = Pick<OTLPLogExporter, 'export' | 'forceFlush' | 'shutdown'>;

export async function traceExporter({ protocol }: Target, options: object): Promise<Required<SpanExporter>> {
  const { OTLPTraceExporter } = await {
    grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
    'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
    'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  }[protocol]();
  return new OTLPTraceExporter(options);
}

export async function metricExporter({ protocol }: Target, options: object): Promise<MetricExporter> {
  const { OTLPMetricExporter } = await {
    grpc: () => import('@opentelemetry/exporter-metrics-otlp-grpc'),
    'http/protobuf': () => import('@opentelemetry/exporter-metrics-otlp-proto'),
    'http/json': () => import('@opentelemetry/exporter-metrics-otlp-http'),
  }[protocol]();
  return new OTLPMetricExporter(options);
}

export async function logExporter({ protocol }: Target, options: object): Promise<LogExporter> {
  const { OTLPLogExporter } = await {
    grpc: () => import('@opentelemetry/exporter-logs-otlp-grpc'),
    'http/protobuf': () => import('@opentelemetry/exporter-logs-otlp-proto'),
    'http/json': () => import('@opentelemetry/exporter-logs-otlp-http'),
  }[protocol]();
  return new OTLPLogExporter(options);
}
