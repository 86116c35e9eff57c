// The flags with which one docker call names its daemon and its certificates.
import { isTrue } from '../../../relay/http/target.ts';
import type { Command } from '../../clients.ts';
import type { DaemonFlags } from './find-daemon.ts';
import { isDockerCli } from './routing.ts';

/** A flag before the subcommand: its name, and the value if that is in the same word. */
const FLAG = /^(?:(--[^=]+)(?:=(.*))?|-D*([Hcl])(?:=(?=.))?(.+)?)$/s;
const TAKES_VALUE = /^(c|l|--(host|context|log-level|config|tlscacert|tlscert|tlskey))$/;
const NAMES_DAEMON = /^--(host|tls|tlsverify|tlscacert|tlscert|tlskey)$/;
const SWITCH_VALUE = /^([01tfTF]|true|True|TRUE|false|False|FALSE)$/;

/**
 * The flags, and the arguments without them. Undefined if the command has none, or if it is not certain what the CLI
 * makes of them. Then they are left for the CLI to follow or to refuse.
 */
export function takeDaemonFlags(
  { program, args }: Command,
  env: NodeJS.ProcessEnv,
): { flags: DaemonFlags; rest: string[] } | undefined {
  if (!isDockerCli(program) || /-(compose|buildx)$/.test(program)) return undefined;
  const given = new Map<string, string>();
  const kept: string[] = [];
  const words = [...args];
  while (words[0]?.startsWith('-')) {
    const word = words.shift() ?? '';
    const [, long, longValue, short, shortValue] = FLAG.exec(word) ?? [];
    const name = (long ?? short ?? '').replace(/^H$/, '--host');
    const joined = longValue ?? shortValue;
    const next = TAKES_VALUE.test(name) && joined === undefined ? words.splice(0, 1) : [];
    const value = joined ?? next[0] ?? 'true';
    if (name === 'c' || name === '--context' || (name === '--host' && given.has(name))) return undefined;
    given.set(name, value);
    if (!NAMES_DAEMON.test(name)) kept.push(word, ...next);
    else if (!(TAKES_VALUE.test(name) ? /\S/ : SWITCH_VALUE).test(value)) return undefined;
    else if (word.startsWith('-D')) kept.push('-D');
  }
  // `docker context` reaches no daemon, and may store the flags.
  if (![...given.keys()].some((name) => NAMES_DAEMON.test(name)) || (words[0] ?? 'context') === 'context')
    return undefined;
  const host = given.get('--host');
  const mayChangeContext = given.has('--config') || env.DOCKER_HOST === '' || env.DOCKER_CONTEXT === '';
  if (!host && !env.DOCKER_HOST && mayChangeContext) return undefined;
  const isOn = (name: string): boolean | undefined => (given.has(name) ? isTrue(given.get(name)) : undefined);
  const files = { ca: given.get('--tlscacert'), cert: given.get('--tlscert'), key: given.get('--tlskey') };
  return { flags: { host, tls: isOn('--tls'), verify: isOn('--tlsverify'), ...files }, rest: [...kept, ...words] };
}
