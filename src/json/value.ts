// The tree that specs are compared in: JSON, with integers past 2^53 held as bigint so that none is rounded.
import { randomUUID } from 'node:crypto';
import { countColons } from './scanner.ts';

export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [name: string]: Json | undefined;
}

// Long integers cross the native parser as marked strings. lossless-json would do this in one call, but it builds
// strings a character at a time: a body with one 16 MB string cost it 7 s and 600 MB.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
const MAY_HOLD_LONG_INTEGER = /\d{16}/;
const LONG_INTEGER = /^-?\d{16,}$/;
const STRING_OR_LONG_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\d.eE+-])-?\d{16}[\d.eE+-]*/g;

export function parseJson(text: string): Json {
  // The text is parsed unchanged first, because the pattern above could take quadratic time on text that is not JSON.
  const rounded = JSON.parse(text) as Json;
  if (!MAY_HOLD_LONG_INTEGER.test(text)) return rounded;
  const marked = markLongIntegers(text);
  return marked === undefined ? rounded : unmark(JSON.parse(marked) as Json);
}

/** Undefined if every long run of digits is text, a fraction or a safe integer. */
function markLongIntegers(text: string): string | undefined {
  const tokens = STRING_OR_LONG_NUMBER;
  let [marked, copied] = ['', 0];
  tokens.lastIndex = 0;
  // Unlike `replace` and `exec`, `test` builds nothing for the many tokens that are strings.
  while (tokens.test(text)) {
    const end = tokens.lastIndex;
    if (text[end - 1] === '"') continue;
    let start = end - 1;
    while (start > 0 && '0123456789.eE+-'.includes(text[start - 1] as string)) start--;
    const number = text.slice(start, end);
    if (!LONG_INTEGER.test(number) || Number.isSafeInteger(Number(number))) continue;
    marked += `${text.slice(copied, start)}"${MARK}${number}"`;
    copied = end;
  }
  return copied === 0 ? undefined : marked + text.slice(copied);
}

/** Changes the tree in place. A reviver would do the same at several times the cost. */
function unmark(value: Json): Json {
  if (typeof value === 'string') return value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value;
  if (typeof value !== 'object' || value === null) return value;
  const parent = value as Record<string, Json>;
  for (const name of Object.keys(parent)) {
    const child = parent[name] as Json;
    const exact = unmark(child);
    if (exact !== child) parent[name] = exact;
  }
  return value;
}

export function stringifyJson(value: Json): string {
  if (!holdsBigint(value)) return JSON.stringify(value);
  const marked = JSON.stringify(value, (_name, item: Json) => (typeof item === 'bigint' ? `${MARK}${item}` : item));
  return marked.replace(MARKED, '$1');
}

/**
 * A body that may be rewritten, or undefined if the upstream might read it otherwise than we do. Go combines the
 * objects under a repeated name, where JSON.parse keeps only the last.
 */
export function parseUnambiguous(body: Uint8Array): JsonObject | undefined {
  try {
    const value = parseJson(UTF8.decode(body));
    return isObject(value) && countColons(body) === countNames(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A member by its exact name. Users choose map keys, so `constructor` must not find Object's. */
export function own(object: JsonObject, name: string): Json | undefined {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

/** A field name as Go's decoder matches it: in any case, with the long s and the Kelvin sign as s and k. */
export function foldName(name: string): string {
  const lower = name.toLowerCase();
  return lower.includes('ſ') ? lower.replaceAll('ſ', 's') : lower;
}

/** How an object spells a field's name, if it has that field. */
export function spellingIn(object: JsonObject, name: string): string | undefined {
  if (Object.hasOwn(object, name)) return name;
  return Object.keys(object).find((key) => key.length === name.length && foldName(key) === foldName(name));
}

/** The value at a path of field names, each in any letter case. */
export function field(value: Json | undefined, ...path: string[]): Json | undefined {
  let at = value;
  for (const name of path) {
    if (!isObject(at)) return undefined;
    const spelled = spellingIn(at, name);
    at = spelled === undefined ? undefined : at[spelled];
  }
  return at;
}

/** The string at a path, which is empty if there is none. */
export function word(value: Json | undefined, ...path: string[]): string {
  const found = field(value, ...path);
  return typeof found === 'string' ? found : '';
}

/** The list at a path, which is empty if there is none. */
export function listAt(value: Json | undefined, ...path: string[]): Json[] {
  const found = field(value, ...path);
  return Array.isArray(found) ? found : [];
}

/** Exact equality, but for the order of an object's members. A null member is an absent one. */
export function equal(a: Json | undefined, b: Json | undefined): boolean {
  if ((a ?? null) === (b ?? null)) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  // Comparisons are most of a merge, and `for in` builds no list of names.
  for (const name in a) if (!equal(a[name], own(b, name))) return false;
  for (const name in b) if (!Object.hasOwn(a, name) && (b[name] ?? null) !== null) return false;
  return true;
}

function holdsBigint(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint';
  if (Array.isArray(value)) return value.some(holdsBigint);
  for (const name in value) if (holdsBigint(value[name])) return true;
  return false;
}

function countNames(value: Json | undefined): number {
  if (typeof value !== 'object' || value === null) return 0;
  const children = Object.values(value);
  return children.reduce<number>((sum, child) => sum + countNames(child), Array.isArray(value) ? 0 : children.length);
}
