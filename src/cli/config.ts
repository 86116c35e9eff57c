// Turns the settings that belong to no one front into a validated Config, before anything is started.
import type { Policy } from '../guard/decide.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import type { LOG_FORMATS, LOG_LEVELS } from '../telemetry/log.ts';
import { settingsOf, tlsSettingsOf } from './fronts/entry.ts';
import { FRONTS } from './fronts/index.ts';
import type { Setting, Values } from './setting.ts';
import { ACCESS, GENERAL, LIMITS, type Limits } from './settings.ts';

export interface Config {
  readonly admin?: Endpoint;
  readonly policy: Policy;
  readonly coalesce: boolean;
  readonly follow: boolean;
  readonly limits: Limits;
  readonly logLevel: (typeof LOG_LEVELS)[number];
  readonly logFormat: (typeof LOG_FORMATS)[number];
}

/** By their heading in --help. */
export const SETTINGS: Readonly<Record<string, readonly Setting<unknown>[]>> = {
  General: Object.values(GENERAL),
  ...Object.fromEntries(FRONTS.map((entry) => [`The ${entry.name} front`, settingsOf(entry)])),
  'Who may connect': Object.values(ACCESS),
  Limits: Object.values(LIMITS),
};

/** Under `run` the command's own reads give its bases, and an upstream that it never uses should not hear from us. */
export const RUN_FOLLOW = { ...GENERAL.follow, fallback: 'off' } as const;
/** The command reports its own failed writes. Trouble with telemetry would otherwise go unseen. */
export const RUN_LOG_LEVEL = {
  ...GENERAL.logLevel,
  fallback: undefined,
  help: `${GENERAL.logLevel.help}; without it, writes are not logged`,
} as const;

/** The same flags for `run --help`. Few people place its listeners or give it certificates, so those come last. */
export const RUN_SETTINGS: typeof SETTINGS = {
  'How writes are guarded': [GENERAL.policy, GENERAL.coalesce, RUN_FOLLOW],
  'Which cluster, if not the one that your own CLI would use': FRONTS.map(({ upstream }) => upstream.address),
  'For one kind of cluster': FRONTS.flatMap(({ settings }) => settings),
  'Logs and metrics': [RUN_LOG_LEVEL, GENERAL.logFormat, GENERAL.adminListen],
  Limits: Object.values(LIMITS),
  'Listeners, which are private unless you place them': [
    ...FRONTS.map(({ listen }) => listen.address),
    ...Object.values(ACCESS),
  ],
  TLS: FRONTS.flatMap(tlsSettingsOf),
};

export function readConfig(values: Values): Config {
  // A wrong value is named even if nothing comes to use it.
  for (const setting of Object.values(SETTINGS).flat()) values.all(setting);
  const coalesce = values.get(GENERAL.coalesce) ?? false;
  return {
    admin: values.get(GENERAL.adminListen),
    policy: coalesce && !values.has(GENERAL.policy) ? 'merge' : values.get(GENERAL.policy),
    coalesce,
    follow: values.get(GENERAL.follow),
    limits: Object.fromEntries(Object.entries(LIMITS).map(([name, setting]) => [name, values.get(setting)])) as Limits,
    logLevel: values.get(GENERAL.logLevel),
    logFormat: values.get(GENERAL.logFormat),
  };
}
