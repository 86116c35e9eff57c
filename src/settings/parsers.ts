// Reads the values of settings as people type them. Each error says what to type instead.
import { readFileSync } from 'node:fs';
import { type Endpoint, parseEndpoint } from '../relay/endpoint.ts';

const KIB = 1024;
const BYTES = new Map(
  Object.entries({
    b: 1,
    kib: KIB,
    mib: KIB ** 2,
    gib: KIB ** 3,
    kb: 1e3,
    mb: 1e6,
    gb: 1e9,
    k: KIB,
    m: KIB ** 2,
    g: KIB ** 3,
    '': 1,
  }),
);
const MILLISECONDS = new Map(
  Object.entries({
    1: 'ms msec msecs',
    1000: 's sec secs second seconds',
    60_000: 'm min mins minute minutes',
    3_600_000: 'h hr hrs hour hours',
  }).flatMap(([ms, names]) => names.split(' ').map((name) => [name, Number(ms)] as const)),
);
/** Node fires a timer at once if its delay is longer than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export function oneOf<const T extends string>(choices: readonly T[]): (text: string) => T {
  return (text) => {
    const choice = choices.find((candidate) => candidate === text.toLowerCase());
    if (choice === undefined) throw new Error(`type one of ${choices.join(', ')}`);
    return choice;
  };
}

export function onOff(text: string): boolean {
  if (/^(on|true|yes|1)$/i.test(text)) return true;
  if (/^(off|false|no|0)$/i.test(text)) return false;
  throw new Error('type on or off');
}

export function count(text: string): number {
  if (!/^\d{1,9}$/.test(text) || Number(text) === 0) throw new Error('type a whole number above zero, in digits alone');
  return Number(text);
}

export function countFromZero(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new Error('type a whole number, in digits alone');
  return Number(text);
}

export function bytes(text: string): number {
  return quantity([text], BYTES, Number.MAX_SAFE_INTEGER, 'type a size such as 512KiB or 64MiB');
}

export function duration(text: string): number {
  const parts = text.split(/(?<=[a-z])\s*(?=\d)/i);
  return quantity(parts, MILLISECONDS, MAX_TIMER_MS, 'type a time with its unit, such as 500ms, 30s or 1m30s');
}

export function path(text: string): string {
  if (text === '') throw new Error("type a file's path");
  return text;
}

export function fileMode(text: string): number {
  const digits = /^(?:0o?)?([0-7]{3})$/i.exec(text)?.[1];
  if (digits === undefined) throw new Error('type three octal digits, such as 660');
  return Number.parseInt(digits, 8);
}

export function group(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  const lines = readFileSync('/etc/group', 'utf8').split('\n');
  const gid = lines.map((line) => line.split(':')).find(([name]) => name === text)?.[2];
  if (gid === undefined) throw new Error("/etc/group has no such group; type another name, or the group's number");
  return Number(gid);
}

export function endpoint(schemes: readonly string[], example: string): (text: string) => Endpoint {
  return (text) => {
    try {
      return parseEndpoint(text, schemes);
    } catch (error) {
      const hint = text.startsWith('/') && schemes.includes('unix') ? `type unix://${text}` : `for example, ${example}`;
      throw new Error(`${(error as Error).message}; ${hint}`, { cause: error });
    }
  };
}

/** The sum of the parts, each a number and its unit. */
function quantity(parts: readonly string[], units: ReadonlyMap<string, number>, most: number, hint: string): number {
  const amounts = parts.map((part) => {
    const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/.exec(part.toLowerCase()) ?? [];
    return Number(amount) * Number(units.get(unit));
  });
  const value = Math.round(amounts.reduce((sum, amount) => sum + amount));
  if (!(value > 0 && value <= most)) throw new Error(hint);
  return value;
}
