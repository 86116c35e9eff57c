// Turns the settings that belong to no one front into a validated Config, before anything is started.
import { COALESCE } from '../../fronts/shared/flags.ts';
import type { Policy } from '../../guard/decide.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { readToken } from '../../settings/token-file.ts';
import type { LOG_FORMATS, LOG_LEVELS } from '../../telemetry/log.ts';
import { defaultActor } from '../actor.ts';
import { GENERAL, LIMITS, type Limits, RECOVERY, SETTINGS } from './table.ts';

export interface Config {
  readonly admin?: Endpoint;
  readonly history: boolean;
  readonly actor?: string;
  readonly policy: Policy;
  readonly keep: readonly string[];
  readonly limits: Limits;
  readonly logLevel: (typeof LOG_LEVELS)[number];
  readonly logFormat: (typeof LOG_FORMATS)[number];
}

export function readConfig(values: Values): Config {
  // Every setting is parsed here, so that a wrong value is reported even if no running front uses it.
  for (const setting of Object.values(SETTINGS).flat()) values.all(setting);
  if (values.command === 'serve') checkRecovery(values);
  const limits = Object.entries(LIMITS).map(([name, setting]) => [name, values.get(setting)]);
  return {
    admin: values.get(GENERAL.adminListen),
    history: readHistory(values),
    actor: ['run', 'rollback', 'recover'].includes(values.command) ? runActor(values) : values.get(GENERAL.actor),
    policy: readPolicy(values),
    keep: values.all(GENERAL.keep).flat(),
    limits: Object.fromEntries(limits) as Limits,
    logLevel: values.get(GENERAL.logLevel),
    logFormat: values.get(GENERAL.logFormat),
  };
}

/** Who `run` says it is, in its writes and on its lock. */
export function runActor(values: Values): string {
  return values.get(GENERAL.actor) ?? defaultActor(values.env);
}

/** Throws a UsageError if the file holds no token. It is read at each call, since tokens are rotated. */
export function readRecoverToken(values: Values): string | undefined {
  const file = values.get(RECOVERY.tokenFile);
  return file === undefined ? undefined : readToken(file, RECOVERY.tokenFile);
}

/** A recovery that cannot work would otherwise show only when a deploy is killed. */
function checkRecovery(values: Values): void {
  if (values.get(RECOVERY.recover)) readRecoverToken(values);
  else if (values.hasFlag(RECOVERY.tokenFile))
    throw new UsageError(`--${RECOVERY.tokenFile.flag} does nothing by itself; add --${RECOVERY.recover.flag}`);
}

function readHistory(values: Values): boolean {
  if (!values.get(GENERAL.history)) return false;
  if (values.has(GENERAL.adminListen)) return true;
  throw new UsageError('--history is served by the admin listener; add --admin-listen http://127.0.0.1:9470');
}

/** Only writes under `merge` can be coalesced, so --coalesce makes that the default policy, on every front. */
function readPolicy(values: Values): Policy {
  if (values.get(COALESCE) && !values.has(GENERAL.policy)) return 'merge';
  return values.get(GENERAL.policy);
}
