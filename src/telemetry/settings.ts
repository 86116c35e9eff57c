// The standard OTEL_ variables, read once. The SDK packages in use leave most of them to the program.
import type { BatchSpanProcessorOptions } from '@opentelemetry/sdk-trace';
import { oneOf } from '../settings/parsers.ts';
import { readTarget, type Target } from './target.ts';
import { isTrue, pairs, ratio, Variables, whole } from './variables.ts';

const ROOT_SAMPLERS = ['always_on', 'always_off', 'traceidratio'];
const SAMPLERS = [...ROOT_SAMPLERS, ...ROOT_SAMPLERS.map((name) => `parentbased_${name}`)];

export interface TraceSettings {
  readonly target: Target;
  /** The share of traces to record. With `parentBased`, of those that start here. */
  readonly sampler: { readonly ratio: number; readonly parentBased: boolean };
  readonly batch: Omit<BatchSpanProcessorOptions, 'exporter'> & { maxQueueSize: number; maxExportBatchSize: number };
}

export interface MetricSettings {
  readonly target: Target;
  readonly intervalMs: number;
  readonly timeoutMs: number;
}

export interface TelemetrySettings {
  readonly disabled: boolean;
  readonly resource: Readonly<Record<string, string>>;
  readonly traces?: TraceSettings;
  readonly metrics?: MetricSettings;
  /** One line for each variable that could not be used. */
  readonly problems: readonly string[];
}

export function readTelemetrySettings(env: NodeJS.ProcessEnv): TelemetrySettings {
  const variables = new Variables(env);
  if (variables.get('OTEL_SDK_DISABLED', isTrue)) return { disabled: true, resource: {}, problems: [] };
  const resource = Object.fromEntries(variables.get('OTEL_RESOURCE_ATTRIBUTES', pairs) ?? []);
  resource['service.name'] = variables.get('OTEL_SERVICE_NAME', String) ?? (resource['service.name'] || 'specgate');
  const [traces, metrics] = [readTraces(variables), readMetrics(variables)];
  return { disabled: false, resource, traces, metrics, problems: [...variables.problems] };
}

function readTraces(variables: Variables): TraceSettings | undefined {
  const target = readTarget(variables, 'traces');
  if (!target) return undefined;
  const sampler = variables.get('OTEL_TRACES_SAMPLER', oneOf(SAMPLERS)) ?? 'parentbased_always_on';
  const share = sampler.endsWith('traceidratio') ? variables.get('OTEL_TRACES_SAMPLER_ARG', ratio) : undefined;
  return {
    target,
    sampler: { ratio: sampler.endsWith('always_off') ? 0 : (share ?? 1), parentBased: sampler.startsWith('parent') },
    batch: {
      scheduledDelayMillis: variables.get('OTEL_BSP_SCHEDULE_DELAY', whole('milliseconds', 0)),
      exportTimeoutMillis: variables.get('OTEL_BSP_EXPORT_TIMEOUT', whole('milliseconds')),
      maxQueueSize: variables.get('OTEL_BSP_MAX_QUEUE_SIZE', whole('spans')) ?? 2048,
      maxExportBatchSize: variables.get('OTEL_BSP_MAX_EXPORT_BATCH_SIZE', whole('spans')) ?? 512,
    },
  };
}

function readMetrics(variables: Variables): MetricSettings | undefined {
  const target = readTarget(variables, 'metrics');
  if (!target) return undefined;
  const intervalMs = variables.get('OTEL_METRIC_EXPORT_INTERVAL', whole('milliseconds')) ?? 60_000;
  const timeoutMs = variables.get('OTEL_METRIC_EXPORT_TIMEOUT', whole('milliseconds')) ?? 30_000;
  return { target, intervalMs, timeoutMs: Math.min(timeoutMs, intervalMs) };
}
