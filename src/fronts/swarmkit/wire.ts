// Protobuf without a schema: enough to find a field, or to replace one and leave every other byte as it was.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { groupBy } from '../../group-by.ts';

export interface Field {
  readonly number: number;
  readonly type: WireType;
  /** Without its tag and length. */
  readonly value: Buffer;
  /** Where it starts and ends in its message, tag included. */
  readonly start: number;
  readonly end: number;
}

/** A message is past a limit, which the error's text names. */
export class PastLimit extends Error {}

const STRICT_UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/**
 * Throws on text that is not UTF-8, where two different strings would otherwise compare equal. None of our messages
 * is recursive, so only groups in unknown fields can nest without end.
 */
export class StrictReader extends BinaryReader {
  readonly #maxDepth: number;
  #depth = 0;

  constructor(bytes: Uint8Array, maxDepth = Number.POSITIVE_INFINITY) {
    super(bytes, (text) => STRICT_UTF8.decode(text));
    this.#maxDepth = maxDepth;
  }

  override skip(type: WireType, number?: number): Uint8Array {
    if (type !== WireType.StartGroup) return super.skip(type, number);
    this.#depth++;
    if (this.#depth > this.#maxDepth)
      throw new PastLimit(`the message is nested more than ${this.#maxDepth} levels deep (--max-depth)`);
    const skipped = super.skip(type, number, Number.POSITIVE_INFINITY);
    this.#depth--;
    return skipped;
  }
}

/** Throws if the bytes are not a message. */
export function fields(
  message: Buffer,
  { maxDepth, maxFields }: { maxDepth?: number; maxFields?: number } = {},
): Field[] {
  const reader = new StrictReader(message, maxDepth);
  const found: Field[] = [];
  while (reader.pos < reader.len) {
    if (found.length === maxFields) throw new PastLimit(`the message has more than ${maxFields} fields at its top`);
    const start = reader.pos;
    const [number, type] = reader.tag();
    const value = (type === WireType.LengthDelimited ? reader.bytes() : reader.skip(type, number)) as Buffer;
    found.push({ number, type, value, start, end: reader.pos });
  }
  return found;
}

/** The elements of a repeated message or string. */
export function repeated(among: readonly Field[], number: number): Buffer[] {
  return among
    .filter((field) => field.number === number && field.type === WireType.LengthDelimited)
    .map(({ value }) => value);
}

/**
 * An embedded message. Protobuf merges one that is given in several parts, which is the same as joining their bytes.
 */
export function embedded(among: readonly Field[], number: number): Buffer | undefined {
  const parts = repeated(among, number);
  return parts.length > 1 ? Buffer.concat(parts) : parts[0];
}

export function encodeField(number: number, value: Uint8Array | undefined): Uint8Array {
  const writer = new BinaryWriter();
  if (value) writer.tag(number, WireType.LengthDelimited).bytes(value);
  return writer.finish();
}

export function isZero({ type, value }: Field): boolean {
  if (type === WireType.LengthDelimited) return value.length === 0;
  return value.every((byte) => (type === WireType.Varint ? byte & 0x7f : byte) === 0);
}

/**
 * Whether a message that was decoded and encoded again lost nothing but zeros. Our decoder keeps only the last of a
 * field that is given twice, where the upstream's joins them.
 */
export function isLossless(original: Buffer, reencoded: Buffer): boolean {
  if (original.equals(reencoded)) return true;
  // Each list is in reverse, so that pop() yields the fields of one number in their order.
  const kept = groupBy(fields(reencoded).reverse(), ({ number }) => number);
  return fields(original).every((field) => {
    if (!kept.has(field.number)) return isZero(field);
    const counterpart = kept.get(field.number)?.pop();
    if (counterpart?.type !== field.type) return false;
    return field.type === WireType.LengthDelimited
      ? isLossless(field.value, counterpart.value)
      : field.value.equals(counterpart.value);
  });
}
