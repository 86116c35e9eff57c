// The flags with which one docker call names its daemon and its certificates.
import { basename } from 'node:path';
import { isTrue } from '../../../relay/http/target.ts';
import type { DaemonFlags } from './find-daemon.ts';

/** A flag before the subcommand: its name, and the value if that is in the same word. */
const FLAG = /^(?:(--[^=]+)(?:=(.*))?|-D*([Hcl])(?:=(?=.))?(.+)?)$/s;
const LONG_NAMES: Record<string, string> = { H: '--host', c: '--context', l: '--log-level' };
const TAKES_VALUE = /^--(host|context|log-level|config|tlscacert|tlscert|tlskey)$/;
const NAMES_DAEMON = /^--(host|context|tls|tlsverify|tlscacert|tlscert|tlskey)$/;
const SWITCH_VALUE = /^([01tfTF]|true|True|TRUE|false|False|FALSE)$/;

export interface DockerCall {
  readonly flags: DaemonFlags;
  readonly context?: string;
  readonly config?: string;
  /** The flags before the subcommand that name no daemon. */
  readonly otherFlags: readonly string[];
  /** The subcommand, and all that follows it. */
  readonly command: readonly string[];
  /** A flag of which it is not certain what the CLI makes. The call is left for the CLI to follow or to refuse. */
  readonly unclear?: string;
}

/** The CLI, also under a name such as docker-29, and those of its plugins that people run by themselves. */
export function isDockerCli(program: string): boolean {
  return /^docker(-compose|-buildx|[-.]?\d[\d.]*)?$/.test(basename(program));
}

export function parseCall(args: readonly string[]): DockerCall {
  const given = new Map<string, string>();
  const otherFlags: string[] = [];
  const command = [...args];
  let unclear: string | undefined;
  while (command[0]?.startsWith('-')) {
    const word = command.shift() ?? '';
    const [, long, longValue, short = '', shortValue] = FLAG.exec(word) ?? [];
    const name = long ?? LONG_NAMES[short] ?? '';
    const joined = longValue ?? shortValue;
    const next = TAKES_VALUE.test(name) && joined === undefined ? command.splice(0, 1) : [];
    const value = joined ?? next[0] ?? 'true';
    if (name === '--host' && given.has(name)) unclear = name;
    given.set(name, value);
    if (!NAMES_DAEMON.test(name)) otherFlags.push(word, ...next);
    else if (!(TAKES_VALUE.test(name) ? /\S/ : SWITCH_VALUE).test(value)) unclear = name;
    else if (word.startsWith('-D')) otherFlags.push('-D');
  }
  if (given.has('--host') && given.has('--context')) unclear = '--context';
  const isOn = (name: string): boolean | undefined => (given.has(name) ? isTrue(given.get(name)) : undefined);
  const files = { ca: given.get('--tlscacert'), cert: given.get('--tlscert'), key: given.get('--tlskey') };
  const flags = { host: given.get('--host'), tls: isOn('--tls'), verify: isOn('--tlsverify'), ...files };
  return { flags, context: given.get('--context'), config: given.get('--config'), otherFlags, command, unclear };
}
