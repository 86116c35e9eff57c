// The settings that the Docker and SwarmKit fronts share, and that no other front has.
import { onOff } from '../../../settings/parsers.ts';
import type { Setting, Values } from '../../../settings/setting.ts';
import type { FrontContext } from '../../front.ts';
import { COALESCE } from '../flags.ts';

const FOLLOW = {
  flag: 'follow',
  placeholder: 'on|off',
  fallback: 'on',
  // Under `run` the command's own reads give its bases, and a daemon that the command never uses must not be called.
  runFallback: 'off',
  parse: onOff,
  help: "record versions from Swarm's events too, for clients that read them elsewhere",
} as const satisfies Setting<boolean>;

const SKIP_UNCHANGED = {
  flag: 'skip-unchanged',
  parse: onOff,
  help: 'acknowledge a service update that changes nothing without applying it, and keep the stored order of lists',
} as const satisfies Setting<boolean>;

const AWAIT_ROLLOUT = {
  flag: 'await-rollout',
  parse: onOff,
  help: 'hold a service update that leaves the task template alone until a running rollout ends, up to --max-wait',
} as const satisfies Setting<boolean>;

export const SWARM_SETTINGS: readonly Setting<unknown>[] = [FOLLOW, SKIP_UNCHANGED, AWAIT_ROLLOUT];

export interface SwarmOptions {
  readonly coalesce: boolean;
  /** Whether the ledger follows the cluster's events. */
  readonly follow: boolean;
  readonly skipUnchanged: boolean;
  readonly awaitRollout: boolean;
}

export type SwarmContext = FrontContext & SwarmOptions;

export function readSwarmOptions(values: Values): SwarmOptions {
  return {
    coalesce: values.get(COALESCE) ?? false,
    skipUnchanged: values.get(SKIP_UNCHANGED) ?? false,
    awaitRollout: values.get(AWAIT_ROLLOUT) ?? false,
    // `doctor` serves no write, so it has no use for the ledger.
    follow: (values.command === 'serve' || values.command === 'run') && values.get(FOLLOW),
  };
}
