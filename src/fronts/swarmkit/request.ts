// An update request: what it names, what it asks for, and the same bytes with another version or spec.
import { Version } from '../../generated/swarmkit/common.ts';
import type { Json, JsonObject } from '../../json/value.ts';
import { notSent } from '../../relay/grpc/body.ts';
import { limitFields } from '../../relay/grpc/decode-limit.ts';
import { Status } from '../../relay/grpc/message.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { Kind } from './kinds.ts';
import { decodeLossless, encodeTree } from './spec-codec.ts';
import { embedded, encodeField, type Field, fields, isZero, PastLimit, repeated, StrictReader } from './wire.ts';

// Every Update request has these field numbers. They are used bare, since a rewrite must keep all other bytes exactly.
const ID = 1;
const VERSION = 2;
const SPEC = 3;
/** A service's rollback, a cluster's key rotation or a resource's payload. */
const EXTRA = 4;

/** A real request has at most four fields at its top. */
const MAX_FIELDS = 1024;
/** Swarm's ids have 25 characters. A longer one finds nothing, and need not fill the log. */
const MAX_ID_BYTES = 256;
/** Raft refuses a spec this large, so it is not worth the memory that decoding it would take. */
const MAX_DECODED_BYTES = 2 * 1024 * 1024;

export class UpdateRequest {
  readonly kind: Kind;
  readonly id: string;
  readonly version: string | undefined;
  /** A service is to go back to its previous spec. */
  readonly rollsBack: boolean;
  /** A cluster is to have a new join token or unlock key. */
  readonly rotates: boolean;
  readonly #bytes: Buffer;
  readonly #fields: readonly Field[];
  readonly #spec: Buffer | undefined;
  #decoded: JsonObject | undefined;

  /** Throws a GrpcError if the bytes are no request, or are past a limit. */
  constructor(kind: Kind, bytes: Buffer, maxDepth: number) {
    this.kind = kind;
    this.#bytes = bytes;
    try {
      const limits = { maxDepth, maxFields: MAX_FIELDS };
      const found = fields(bytes, limits);
      const version = embedded(found, VERSION);
      const rotation = kind.name === 'cluster' ? embedded(found, EXTRA) : undefined;
      this.#fields = found;
      this.id = repeated(found, ID).at(-1)?.toString('utf8', 0, MAX_ID_BYTES) ?? '';
      // The generated decoder has no limits, so the version is checked against them first.
      if (version) fields(version, limits);
      this.version = version ? String(Version.decode(version).index) : undefined;
      this.rollsBack = kind.name === 'service' && found.some((field) => field.number === EXTRA && !isZero(field));
      this.rotates = rotation !== undefined && !fields(rotation, limits).every(isZero);
      const spec = kind.name === 'resource' ? this.#join(({ number }) => this.#isSpec(number)) : embedded(found, SPEC);
      this.#spec = spec && spec.length <= MAX_DECODED_BYTES && isReadable(kind, spec, maxDepth) ? spec : undefined;
    } catch (error) {
      if (error instanceof PastLimit) throw notSent(Status.RESOURCE_EXHAUSTED, error.message);
      throw notSent(
        Status.INTERNAL,
        `the message is not a valid Update${kind.title}Request (${(error as Error).message})`,
      );
    }
  }

  /** The spec that the client sent, or undefined if the upstream might read it otherwise than we do. */
  spec(): JsonObject | undefined {
    const { codec, shape } = this.kind;
    this.#decoded ??= unlessThrown(() => this.#spec && decodeLossless(codec, shape, this.#spec));
    return this.#decoded;
  }

  rewrite(version: string, spec?: Json): Buffer {
    const parts = [
      this.#join(({ number }) => number !== VERSION && (spec === undefined || !this.#isSpec(number))),
      encodeField(VERSION, Version.encode({ index: BigInt(version) }).finish()),
    ];
    const encoded = spec === undefined ? undefined : encodeTree(this.kind.codec, spec);
    if (encoded) parts.push(this.kind.name === 'resource' ? encoded : encodeField(SPEC, encoded));
    return Buffer.concat(parts);
  }

  /** What the request holds beyond its object, version and spec. */
  options(): Buffer {
    return this.#join((field) => field.number > SPEC && !isZero(field));
  }

  /** A resource has no spec of its own: its annotations and its payload are fields of the request. */
  #isSpec(number: number): boolean {
    return number === SPEC || (number === EXTRA && this.kind.name === 'resource');
  }

  #join(keeps: (field: Field) => boolean): Buffer {
    return Buffer.concat(this.#fields.filter(keeps).map(({ start, end }) => this.#bytes.subarray(start, end)));
  }
}

/**
 * Throws only for a spec past --max-depth. Any other that we cannot decode is sent as it came, for SwarmKit to judge.
 */
function isReadable({ codec }: Kind, spec: Buffer, maxDepth: number): boolean {
  try {
    codec.decode(limitFields(new StrictReader(spec, maxDepth)));
    return true;
  } catch (error) {
    if (error instanceof PastLimit) throw error;
    return false;
  }
}
