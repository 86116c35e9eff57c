// Starts the parts of the OpenTelemetry SDK that the settings call for, and loads no others.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { DiagLogLevel, diag } from '@opentelemetry/api';
import { setGlobalErrorHandler } from '@opentelemetry/core';
import { defaultResource, type Resource, resourceFromAttributes } from '@opentelemetry/resources';
import { seldom } from './delivery.ts';
import type { Logger } from './log.ts';
import type { Metrics } from './metrics.ts';
import type { TelemetrySettings } from './settings.ts';
import type { Traces } from './traces.ts';

export interface Origin {
  readonly resource: Resource;
  readonly version: string;
  readonly log: Logger;
}

export async function startSdk(
  settings: TelemetrySettings,
  scraped: boolean,
  log: Logger,
  version: string,
): Promise<{ traces?: Traces; metrics?: Metrics }> {
  // One sidecar runs on each manager. Without an id of its own, a collector would mix up their counters.
  const own = { 'service.version': version, 'service.instance.id': randomUUID(), 'host.name': hostname() };
  const resource = defaultResource().merge(resourceFromAttributes({ ...own, ...settings.resource }));
  const origin = { resource, version, log };
  const traces = settings.traces && (await (await import('./traces.ts')).startTraces(origin, settings.traces));
  const metered = scraped || settings.metrics;
  const metrics = metered && (await (await import('./metrics.ts')).startMetrics(origin, scraped, settings.metrics));
  // Only now: while starting, the exporters would complain again of bad variables, and quote them.
  listenToSdk(log);
  return { traces, metrics };
}

/** This is how the SDK says that it dropped spans from a full queue, or that the collector took only some. */
function listenToSdk(log: Logger): void {
  const due = seldom();
  const warn = (cause: unknown): void => {
    if (due()) log.warn({ cause: String(cause) }, 'telemetry is incomplete');
  };
  diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);
  // It gets failed exports, which a Delivery has reported already.
  setGlobalErrorHandler(ignore);
}

function ignore(): void {}
