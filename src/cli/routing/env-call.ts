// `env A=1 docker stack deploy` is the same deploy as `docker stack deploy` with that variable set.
import { basename } from 'node:path';
import type { Command } from '../../fronts/clients.ts';

/** Undefined unless the command is `env` with nothing but variables to set or unset before another command. */
export function parseEnv(
  { program, args }: Command,
  env: NodeJS.ProcessEnv,
): { command: Command; env: NodeJS.ProcessEnv } | undefined {
  if (basename(program) !== 'env') return undefined;
  const changed = { ...env };
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] ?? '';
    const [, name, value] = /^([^-=][^=]*)=(.*)$/s.exec(arg) ?? [];
    const [, unset] = /^(?:-u|--unset=?)(.*)$/.exec(arg) ?? [];
    if (name !== undefined) changed[name] = value;
    else if (unset !== undefined) delete changed[unset || (args[++at] ?? '')];
    else if (arg !== '--')
      return arg.startsWith('-') ? undefined : { command: { program: arg, args: args.slice(at + 1) }, env: changed };
  }
  return undefined;
}
