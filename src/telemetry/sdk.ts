// Starts the parts of the OpenTelemetry SDK that the settings call for, and loads no others.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { diag, DiagLogLevel } from '@opentelemetry/api';
import { setGlobalErrorHandler } from '@opentelemetry/core';
import { defaultResource, resourceFromAttributes } from '@opentelemetry/resources';
import { throttle } from './export-health.ts';
import type { Logger } from './log.ts';
import type { Metrics } from './metrics.ts';
import type { TelemetrySettings } from './otel-env.ts';
import type { OtlpLogs } from './otlp-logs.ts';
import type { Traces } from './traces.ts';

export async function startSdk(
  settings: TelemetrySettings,
  scraped: boolean,
  log: Logger,
  version: string,
): Promise<{ traces?: Traces; metrics?: Metrics; logs?: OtlpLogs }> {
  // One sidecar runs on each manager. Without an id of its own, a collector would mix up their counters.
  const own = { 'service.version': version, 'service.instance.id': randomUUID(), 'host.name': hostname() };
  const resource = defaultResource().merge(resourceFromAttributes({ ...own, ...settings.resource }));
  const origin = { resource, version, log };
  let traces: Traces | undefined;
  let metrics: Metrics | undefined;
  if (settings.traces) {
    const { startTraces } = await import('./traces.ts');
    traces = await startTraces(origin, settings.traces);
  }
  if (scraped || settings.metrics) {
    const { startMetrics } = await import('./metrics.ts');
    metrics = await startMetrics(origin, scraped, settings.metrics);
  }
  const logs = settings.logs && (await (await import('./otlp-logs.ts')).startLogs(origin, settings.logs));
  // Not sooner, since an exporter that is starting complains again of bad variables, and quotes them.
  listenToSdk(log);
  return { traces, metrics, logs };
}

/** This is how the SDK says that it dropped spans from a full queue, or that the collector took only some. */
function listenToSdk(log: Logger): void {
  const mayLog = throttle();
  const warn = (cause: unknown): void => {
    if (mayLog()) log.warn({ cause: String(cause) }, 'telemetry is incomplete');
  };
  diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);
  // The global handler gets failed exports, which ExportHealth has reported already.
  setGlobalErrorHandler(ignore);
}

function ignore(): void {}
