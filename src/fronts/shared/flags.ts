// The settings that the fronts of more than one cluster read.
import { onOff } from '../../settings/parsers.ts';
import type { Setting } from '../../settings/setting.ts';

export const COALESCE = {
  flag: 'coalesce',
  parse: onOff,
  help: 'fold queued, disjoint edits of a Swarm service or a Nomad job into one write; makes merge the default policy',
} as const satisfies Setting<boolean>;
