// `specgate serve`: the sidecar, until a signal stops it.

import type { Values } from '../../settings/setting.ts';
import { createLogger } from '../../telemetry/log.ts';
import { startTelemetry } from '../../telemetry/start.ts';
import { readConfig } from '../flags/config.ts';
import { selectServeFronts } from '../select-fronts.ts';
import { startSidecar } from '../sidecar.ts';
import { VERSION } from '../version.ts';

export async function serve(values: Values): Promise<number> {
  const config = readConfig(values);
  const fronts = await selectServeFronts(values);
  const signalled = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const log = await createLogger(config.logLevel, config.logFormat);
  const telemetry = await startTelemetry(log, VERSION, { scraped: Boolean(config.admin) });
  const sidecar = await startSidecar(config, fronts, telemetry);
  const upstreams = Object.fromEntries(
    fronts.map(({ definition, upstream }) => [definition.name, upstream.endpoint.url]),
  );
  log.info({ version: VERSION, policy: config.policy, listen: sidecar.urls, upstreams }, 'ready');

  const signal = await signalled;
  // Deferred log lines go out first, so that a write logged after "stopping" is one that finished after the signal.
  telemetry.deferred.flush();
  log.info({ signal }, 'stopping');
  await sidecar.stop();
  log.info('stopped');
  return 0;
}
