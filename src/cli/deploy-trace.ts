// The telemetry of a command that lives for one deploy.
import type { Span } from '@opentelemetry/api';
import type { Values } from '../settings/setting.ts';
import { createLogger } from '../telemetry/log.ts';
import { deployContext, traceHeaders } from '../telemetry/propagation.ts';
import { startTelemetry, type Telemetry } from '../telemetry/start.ts';
import type { Config } from './flags/config.ts';
import { GENERAL } from './flags/table.ts';
import { VERSION } from './version.ts';

interface DeployTrace {
  readonly span: Span;
  readonly telemetry: Telemetry;
  /** With these, a tool that traces itself joins the deploy's trace too. */
  readonly traceEnv?: NodeJS.ProcessEnv;
}

export function startDeployTrace(started: Telemetry, name: string): DeployTrace {
  const span = started.tracer.startSpan(name, {}, started.parent);
  const parent = deployContext(span, started.parent);
  const headers = traceHeaders(span, parent);
  return { span, telemetry: { ...started, parent }, traceEnv: headers && { TRACEPARENT: headers.traceparent } };
}

export async function startRunTelemetry(values: Values, config: Config): Promise<Telemetry> {
  const exportersLog = await createLogger(config.logLevel, config.logFormat);
  // The command reports its own failed writes, so by default only the exporters' warnings are logged.
  const log = values.has(GENERAL.logLevel) ? exportersLog : exportersLog.child({}, { level: 'error' });
  return { ...(await startTelemetry(exportersLog, VERSION, { scraped: Boolean(config.admin), inherit: true })), log };
}
