// The OTLP exporter for each signal and protocol. Each is loaded only if it is used.
import type { LogRecordExporter } from '@opentelemetry/sdk-logs';
import type { PushMetricExporter } from '@opentelemetry/sdk-metrics';
import type { SpanExporter } from '@opentelemetry/sdk-trace';
import type { Target } from './otel-env.ts';

export async function traceExporter({ protocol }: Target, options: object): Promise<SpanExporter> {
  const { OTLPTraceExporter } = await {
    grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
    'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
    'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  }[protocol]();
  return new OTLPTraceExporter(options);
}

export async function metricExporter({ protocol }: Target, options: object): Promise<PushMetricExporter> {
  const { OTLPMetricExporter } = await {
    grpc: () => import('@opentelemetry/exporter-metrics-otlp-grpc'),
    'http/protobuf': () => import('@opentelemetry/exporter-metrics-otlp-proto'),
    'http/json': () => import('@opentelemetry/exporter-metrics-otlp-http'),
  }[protocol]();
  return new OTLPMetricExporter(options);
}

export async function logExporter({ protocol }: Target, options: object): Promise<LogRecordExporter> {
  const { OTLPLogExporter } = await {
    grpc: () => import('@opentelemetry/exporter-logs-otlp-grpc'),
    'http/protobuf': () => import('@opentelemetry/exporter-logs-otlp-proto'),
    'http/json': () => import('@opentelemetry/exporter-logs-otlp-http'),
  }[protocol]();
  return new OTLPLogExporter(options);
}
