// A spec as the guard compares it. Every encoding of one spec gives one tree, and the tree gives the spec back.
import type { BinaryReader, BinaryWriter } from '@bufbuild/protobuf/wire';
import { isObject, type Json, type JsonObject } from '../../json/value.ts';
import { emptyIsAbsent, memberShape, type Shape } from '../../spec/shape.ts';
import { isLossless, StrictReader } from './wire.ts';

/** What ts-proto generates for a message. */
export interface Codec {
  decode(reader: BinaryReader): object;
  encode(message: object): BinaryWriter;
}

// A tree has no types, so encoding goes by name: an object under one of these names is a map, or a oneof.
export const MAPS: ReadonlySet<string> = new Set([
  'labels',
  'options',
  'sysctls',
  'segments',
  'driver_attachment_opts',
]);
const ONEOFS: ReadonlySet<string> = new Set(['mode', 'runtime', 'target', 'source', 'resource', 'access_type']);
const COUNTER = 'force_update';
/** Opens a string that stands for bytes. No text that came as UTF-8 can hold half of a surrogate pair. */
const BYTES = '\ud800';
const UNKNOWN = /^field_\d+$/;

/** Throws if the bytes cannot be read exactly. */
export function decodeTree(codec: Codec, shape: Shape, bytes: Uint8Array): JsonObject {
  return toTree(codec.decode(new StrictReader(bytes)), shape) as JsonObject;
}

/** Undefined if decoding would lose some of what the bytes say. Throws as decodeTree does. */
export function decodeLossless(codec: Codec, shape: Shape, bytes: Buffer): JsonObject | undefined {
  // The round trip avoids the tree, because a JavaScript object would reorder a label named `1` to be first.
  const reencoded = Buffer.from(codec.encode(codec.decode(new StrictReader(bytes))).finish());
  return isLossless(bytes, reencoded) ? decodeTree(codec, shape, bytes) : undefined;
}

export function encodeTree(codec: Codec, tree: Json): Buffer {
  return Buffer.from(codec.encode(fromTree(tree, '') as object).finish());
}

function toTree(value: unknown, shape: Shape): Json {
  if (shape.type === 'counter' && (value as bigint) <= Number.MAX_SAFE_INTEGER) return Number(value);
  // NaN does not equal itself, so the tree holds it as text, which the protobuf encoder also accepts.
  if (Number.isNaN(value)) return 'NaN';
  if (typeof value !== 'object') return value as Json;
  if (value instanceof Uint8Array) return BYTES + Buffer.from(value).toString('base64');
  if (value instanceof Map) return Object.fromEntries(value as Map<string, string>);
  if (Array.isArray(value)) return value.map((element) => toTree(element, memberShape(shape, '', undefined)));

  const { $case, _unknownFields = {}, ...members } = value as Record<string, unknown>;
  const tree: JsonObject = {};
  for (const [name, member] of Object.entries(members)) {
    const inner = memberShape(shape, name, undefined);
    // A zero is absent, except as the choice of a oneof. So is an empty list or map, but one that merges by key is
    // kept: to remove its last entry is not to delete it.
    if (member !== undefined && ($case || emptyIsAbsent(inner) || !isZero(member))) tree[name] = toTree(member, inner);
  }
  for (const [tag, values] of Object.entries(_unknownFields as Record<string, Uint8Array[]>)) {
    const name = `field_${Number(tag) >>> 3}`;
    tree[name] = [
      ...((tree[name] as Json[] | undefined) ?? []),
      [Number(tag), ...values.map((bytes) => toTree(bytes, shape))],
    ];
  }
  return tree;
}

function isZero(value: unknown): boolean {
  if (value instanceof Map) return value.size === 0;
  if (value instanceof Uint8Array || Array.isArray(value)) return value.length === 0;
  return !value && !Number.isNaN(value);
}

function fromTree(tree: Json | undefined, name: string): unknown {
  if (typeof tree === 'string' && tree.startsWith(BYTES)) return Buffer.from(tree.slice(1), 'base64');
  if (typeof tree === 'number' && name === COUNTER) return BigInt(tree);
  if (Array.isArray(tree)) return tree.map((element) => fromTree(element, ''));
  if (!isObject(tree)) return tree;
  if (MAPS.has(name)) return new Map(Object.entries(tree));

  const unknown: Record<number, unknown[]> = {};
  const message: Record<string, unknown> = { _unknownFields: unknown };
  for (const [member, value] of Object.entries(tree)) {
    const decoded = fromTree(value, member);
    if (UNKNOWN.test(member)) {
      for (const [tag, ...values] of decoded as [number, ...unknown[]][]) unknown[tag] = values;
    } else {
      message[member] = decoded;
      if (ONEOFS.has(name)) message.$case = member;
    }
  }
  return message;
}
