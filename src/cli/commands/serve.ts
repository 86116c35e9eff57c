// `specgate serve`: the sidecar, until a signal stops it.

import { statSync } from 'node:fs';
import { unlessAborted } from '../../abort.ts';
import { isUnderNohup } from '../../node-workarounds/inherited.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { activatedDescriptors, descriptorFor } from '../../relay/socket-activation.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { createLogger } from '../../telemetry/log.ts';
import { startTelemetry } from '../../telemetry/start.ts';
import { type Config, readConfig } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { ACCESS, RECOVERY } from '../flags/table.ts';
import { selectServeFronts } from '../select-fronts.ts';
import { type Handover, startSidecar } from '../sidecar.ts';
import { VERSION } from '../version.ts';

/** A recovery that is cut short is taken up by the next sidecar. */
const RECOVERY_STOP_MS = 7_000;

export async function serve(values: Values): Promise<number> {
  const config = readConfig(values);
  const fronts = await selectServeFronts(values);
  const recovers = values.get(RECOVERY.recover);
  const handover = readHandover(values, config, fronts);
  const signalled = new Promise<string>((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
    process.on('SIGHUP', isUnderNohup(values.env) ? () => undefined : resolve);
  });
  const log = await createLogger(config.logLevel, config.logFormat);
  const telemetry = await startTelemetry(log, VERSION, { scraped: Boolean(config.admin) });
  const stopping = new AbortController();
  const present = config.history
    ? (await import('./serve-present.ts')).presentOf(fronts, values, stopping.signal)
    : undefined;
  const sidecar = await startSidecar(config, fronts, telemetry, handover, present);
  const upstreams = Object.fromEntries(
    fronts.map(({ definition, upstream }) => [definition.name, upstream.endpoint.url]),
  );
  log.info({ version: VERSION, policy: config.policy, listen: sidecar.urls, upstreams }, 'ready');
  const recovering =
    recovers && (await import('./serve-recovery.ts')).keepRecovering(fronts, values, sidecar.core, stopping.signal);

  const signal = await signalled;
  stopping.abort(signal);
  // Deferred log lines go out first, so that a write logged after "stopping" is one that finished after the signal.
  telemetry.deferred.flush();
  log.info({ signal }, 'stopping');
  await Promise.all([sidecar.stop(), recovering && unlessAborted(recovering, AbortSignal.timeout(RECOVERY_STOP_MS))]);
  log.info('stopped');
  return 0;
}

function readHandover(values: Values, { admin }: Config, fronts: readonly FrontConfig[]): Handover {
  const descriptors = activatedDescriptors(values.env);
  const endpoints = [...fronts.map(({ listen }) => listen), ...(admin ? [admin] : [])];
  const used = endpoints.map((endpoint) => descriptorFor(endpoint, descriptors));
  if (!descriptors.every((fd) => used.includes(fd))) {
    const urls = endpoints.map(({ url }) => url).join(', ');
    throw new UsageError(
      `systemd passed a socket on which nothing would answer; each ListenStream must be one of ${urls}`,
    );
  }
  const takeOver = values.get(ACCESS.takeOver) ?? false;
  const ownUpstream = takeOver && fronts.find(({ listen, upstream }) => isSameSocket(listen, upstream.endpoint));
  if (ownUpstream) throw new UsageError(`--take-over would take ${ownUpstream.listen.url} from the upstream itself`);
  return { descriptors, takeOver };
}

/** In a container, one socket is often mounted under two paths. */
function isSameSocket(...endpoints: [Endpoint, Endpoint]): boolean {
  const [one, other] = endpoints.map((endpoint) =>
    endpoint.transport === 'unix' ? statSync(endpoint.path, { throwIfNoEntry: false }) : undefined,
  );
  return one !== undefined && one.dev === other?.dev && one.ino === other.ino;
}
