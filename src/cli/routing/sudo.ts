// A command line that starts with sudo, which gives its program root's variables and a PATH without the shims.
import { basename } from 'node:path';
import type { Command } from '../../fronts/clients.ts';

export const SUDO_NAMES = ['sudo', 'doas'];

const SHORT_WITH_VALUE = /^-[^-CDRTUghprtu]*([CDRTUghprtu])(.*)$/s;
const LONG_WITH_VALUE = /^--(chdir|chroot|close-from|command-timeout|group|host|other-user|prompt|role|type|user)$/;

export interface Sudo {
  /** The arguments before the program. */
  readonly options: readonly string[];
  readonly command: Command;
  /** The variables that the command line sets for the program. */
  readonly assigned: NodeJS.ProcessEnv;
  /** Whether the command line asks to keep this variable. The sudoers file may keep others. */
  keeps(name: string): boolean;
  readonly user: string;
}

/** Undefined if the command is not sudo, or if it runs no program. */
export function parseSudo({ program, args, cwd }: Command): Sudo | undefined {
  if (!SUDO_NAMES.includes(basename(program))) return undefined;
  const words = [...args];
  const assigned: NodeJS.ProcessEnv = {};
  const kept: string[] = [];
  let keepsAll = false;
  let user = 'root';
  while (/^-|^\w+=|^(\/usr\/bin\/)?env$/.test(words[0] ?? '')) {
    const word = words.shift() ?? '';
    const [name = '', joined] = word.split(/=(.*)/s);
    const [, letter, attached] = SHORT_WITH_VALUE.exec(word) ?? [];
    const value = letter ? attached || words.shift() : (joined ?? (LONG_WITH_VALUE.test(name) ? words.shift() : ''));
    if (letter === 'u' || name === '--user') user = value ?? '';
    if (name === '--preserve-env') kept.push(...(value ?? '').split(','));
    keepsAll ||= word === '--preserve-env' || /^-[^-CDRTUghprtu]*E/.test(word);
    if (/^\w+=/.test(word)) assigned[name] = value;
  }
  const [inner, ...rest] = words;
  if (inner === undefined) return undefined;
  return {
    options: args.slice(0, -words.length),
    command: { program: inner, args: rest, cwd },
    assigned,
    keeps: (name) => keepsAll || kept.includes(name),
    user,
  };
}
