// Reads and replaces members of a JSON object in place. JSON.parse would not read a body as Nomad does: Go's decoder
// takes every occurrence of a repeated name, and ignores whatever follows the first value. For text that is not JSON
// the results mean nothing, which is safe because Nomad rejects such a body.
import { unlessThrown } from '../unless-thrown.ts';
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  closingQuote,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
} from './scanner.ts';
import { foldName } from './value.ts';

const SPACE = 0x20;
const MAX_ASCII = 0x7f;
const NULL = Buffer.from('null');

/** One member's value, and where it starts. `name` is folded. */
export interface Slice {
  readonly name: string;
  readonly start: number;
  readonly bytes: Buffer;
}

/** The members with these folded names, in order, repeats included. */
export function* slices(json: Buffer, names: readonly string[]): Generator<Slice> {
  let at = skipSpace(json, 0);
  if (json[at] !== OPEN_OBJECT) return;
  do {
    const nameStart = skipSpace(json, at + 1);
    if (json[nameStart] !== QUOTE) return;
    const nameEnd = closingQuote(json, nameStart + 1) + 1;
    const start = skipSpace(json, skipSpace(json, nameEnd) + 1);
    const end = skipValue(json, start);
    if (mayBeAmong(names, json, nameStart + 1, nameEnd - 1)) {
      const name = foldName(unquote(json, nameStart, nameEnd));
      if (names.includes(name)) yield { name, start, bytes: json.subarray(start, end) };
    }
    at = skipSpace(json, end);
  } while (json[at] === COMMA);
}

/** The member that counts for each of these plain fields: the last that is not null. */
export function pick<Name extends string>(json: Buffer, ...names: Name[]): Partial<Record<Name, Slice>> {
  const found: Record<string, Slice> = {};
  for (const slice of slices(json, names)) if (!isNull(slice)) found[slice.name] = slice;
  return found as Partial<Record<Name, Slice>>;
}

export function isNull({ bytes }: Slice): boolean {
  return bytes.equals(NULL);
}

/** A string's value. Anything else is empty. */
export function text(slice: Slice | undefined): string {
  return slice && slice.bytes[0] === QUOTE ? unquote(slice.bytes, 0, slice.bytes.length) : '';
}

/** An unsigned integer, as its digits. */
export function digits(slice: Slice | undefined): string | undefined {
  return slice && /^\d{1,20}$/.exec(slice.bytes.toString('latin1', 0, 21))?.[0];
}

/** A copy with new JSON text for those of the slices that exist, and every other byte as it was. */
export function replace(json: Buffer, ...changes: [Slice | undefined, string | undefined][]): Buffer {
  const parts: Buffer[] = [];
  let at = 0;
  for (const [slice, value] of changes.toSorted(([a], [b]) => (a?.start ?? 0) - (b?.start ?? 0))) {
    if (!slice || value === undefined) continue;
    parts.push(json.subarray(at, slice.start), Buffer.from(value));
    at = slice.start + slice.bytes.length;
  }
  return at === 0 ? json : Buffer.concat([...parts, json.subarray(at)]);
}

/** Decoding a name costs more than skipping its value, and most names are plain and have the wrong length. */
function mayBeAmong(names: readonly string[], json: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (json[at] === BACKSLASH || (json[at] as number) > MAX_ASCII) return true;
  return names.some(({ length }) => length === end - start);
}

function unquote(json: Buffer, start: number, end: number): string {
  const inside = json.toString('utf8', start + 1, end - 1);
  if (!inside.includes('\\')) return inside;
  // The trip through UTF-8 replaces a lone surrogate, as Go does.
  return unlessThrown(() => Buffer.from(JSON.parse(`"${inside}"`) as string).toString()) ?? '';
}

function skipSpace(json: Buffer, from: number): number {
  let at = from;
  while (at < json.length && (json[at] as number) <= SPACE) at++;
  return at;
}

function skipValue(json: Buffer, from: number): number {
  let depth = 0;
  let at = from;
  while (at < json.length) {
    const byte = json[at] as number;
    const closes = byte === CLOSE_OBJECT || byte === CLOSE_ARRAY;
    if (depth === 0 && (closes || byte === COMMA || byte <= SPACE)) break;
    if (closes) depth--;
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
    else if (byte === QUOTE) at = closingQuote(json, at + 1);
    at++;
  }
  return at;
}
