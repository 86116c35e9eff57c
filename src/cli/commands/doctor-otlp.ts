// `doctor`'s check of the OTEL_ variables. It sends each collector an empty export, as the sidecar would send a full one.
import type { ExportResult } from '@opentelemetry/core';
import { emptyResource } from '@opentelemetry/resources';
import type { Finding } from '../../fronts/front.ts';
import { describe, ExportHealth } from '../../telemetry/export-health.ts';
import { logExporter, metricExporter, traceExporter } from '../../telemetry/exporters.ts';
import type { Logger } from '../../telemetry/log.ts';
import { readTelemetrySettings, type Target } from '../../telemetry/otel-env.ts';

/** The OTLP exporters retry a failed export until their timeout, so `doctor` gives them a short one. */
const TIMEOUT_MS = 3_000;

export async function diagnoseOtlp(env: NodeJS.ProcessEnv, log: Logger): Promise<Finding[]> {
  const { disabled, traces, metrics, logs, problems } = readTelemetrySettings(env);
  const bad = problems.map((text): Finding => ({ level: 'fail', text, fix: 'correct or unset that variable' }));
  const targets = [traces, metrics, logs].flatMap((settings) => settings?.target ?? []);
  if (targets.length === 0 && bad.length === 0) {
    const cause = disabled ? 'OTEL_SDK_DISABLED is true' : 'set OTEL_EXPORTER_OTLP_ENDPOINT for traces';
    return [{ level: 'ok', text: `nothing is exported; ${cause}` }];
  }
  return [...bad, ...(await Promise.all(targets.map((target) => diagnoseTarget(target, log))))];
}

async function diagnoseTarget(target: Target, log: Logger): Promise<Finding> {
  const { signal, protocol, url } = target;
  const { error } = await sendEmpty(target, { ...new ExportHealth(target, log).options, timeoutMillis: TIMEOUT_MS });
  if (!error) return { level: 'ok', text: `${url.origin} takes ${signal} over ${protocol}` };
  return {
    level: 'fail',
    text: `${url.origin} does not take ${signal} over ${protocol} (${describe(error)})`,
    fix: `check the endpoint and headers (4318 is usually http/protobuf, 4317 grpc), or set OTEL_${signal.toUpperCase()}_EXPORTER=none`,
  };
}

async function sendEmpty(target: Target, options: object): Promise<ExportResult> {
  if (target.signal === 'metrics') {
    const exporter = await metricExporter(target, options);
    return new Promise((done) => exporter.export({ resource: emptyResource(), scopeMetrics: [] }, done));
  }
  const exporter = await (target.signal === 'traces' ? traceExporter : logExporter)(target, options);
  return new Promise((done) => exporter.export([], done));
}
