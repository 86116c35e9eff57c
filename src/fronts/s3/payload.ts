// Checks that a body is the one that its caller signed, and takes off the aws-chunked framing that Swift refuses.
import { createHash } from 'node:crypto';
import { Transform, type TransformCallback } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { Crc32, Crc32c, Crc64Nvme } from '@aws-sdk/checksums/crc';
import { header, type RawHeaders, withoutHeaders } from '../../relay/http/message.ts';
import { AwsChunkedDecoder } from './aws-chunked.ts';
import { S3Error } from './replies.ts';
import { PAYLOAD_HASH } from './signature.ts';

const UNSIGNED = 'UNSIGNED-PAYLOAD';
const CHUNKED = 'STREAMING-UNSIGNED-PAYLOAD-TRAILER';
const DECODED_LENGTH = 'x-amz-decoded-content-length';
const CHUNKED_HEADERS: ReadonlySet<string> = new Set([
  PAYLOAD_HASH,
  DECODED_LENGTH,
  'content-encoding',
  'x-amz-trailer',
  'x-amz-sdk-checksum-algorithm',
]);

interface Digest {
  update(data: Buffer): unknown;
  digest(): Uint8Array | Promise<Uint8Array>;
}

const CHECKSUMS = new Map<string, () => Digest>([
  ['x-amz-checksum-crc32', () => new Crc32()],
  ['x-amz-checksum-crc32c', () => new Crc32c()],
  ['x-amz-checksum-crc64nvme', () => new Crc64Nvme()],
  ['x-amz-checksum-sha1', () => createHash('sha1')],
  ['x-amz-checksum-sha256', () => createHash('sha256')],
]);

/** What a request's signed headers promise about its body. */
export type Payload =
  | { readonly kind: 'unsigned' }
  | { readonly kind: 'hashed'; readonly sha256: string }
  | { readonly kind: 'chunked'; readonly length: number; readonly trailer: string; readonly digest: () => Digest };

export function sha256(body: Buffer | string): string {
  return createHash('sha256').update(body).digest('hex');
}

export function readPayload(headers: RawHeaders): Payload {
  const claim = header(headers, PAYLOAD_HASH) ?? '';
  if (claim === UNSIGNED) return { kind: 'unsigned' };
  if (/^[\da-f]{64}$/i.test(claim)) return readHashed(headers, claim.toLowerCase());
  if (claim !== CHUNKED) {
    throw new S3Error(501, 'NotImplemented', `${PAYLOAD_HASH} must be a SHA-256, ${UNSIGNED} or ${CHUNKED}`);
  }
  const length = header(headers, DECODED_LENGTH) ?? '';
  if (!/^\d{1,15}$/.test(length)) {
    throw new S3Error(411, 'MissingContentLength', `an aws-chunked body needs ${DECODED_LENGTH}`);
  }
  const trailer = header(headers, 'x-amz-trailer')?.toLowerCase() ?? '';
  const digest = CHECKSUMS.get(trailer);
  if (!digest)
    throw new S3Error(501, 'NotImplemented', `x-amz-trailer must be one of ${[...CHECKSUMS.keys()].join(', ')}`);
  return { kind: 'chunked', length: Number(length), trailer, digest };
}

/** A request with no body is whole once its headers are sent, so it cannot be checked on its way. */
function readHashed(headers: RawHeaders, hash: string): Payload {
  if (!hasBody(headers) && hash !== sha256('')) throw hashMismatch();
  return { kind: 'hashed', sha256: hash };
}

/** The length of the body once it is decoded, if the headers give it. */
export function declaredLength(headers: RawHeaders): number | undefined {
  const length = header(headers, DECODED_LENGTH) ?? header(headers, 'content-length');
  return length === undefined ? undefined : Number(length);
}

export function hasBody(headers: RawHeaders): boolean {
  return header(headers, 'transfer-encoding') !== undefined || Number(header(headers, 'content-length')) > 0;
}

/** The headers that describe the body once it is decoded. */
export function decodedHeaders(headers: RawHeaders, payload: Payload): RawHeaders {
  if (payload.kind !== 'chunked') return headers;
  const encodings = (header(headers, 'content-encoding') ?? '').split(',').map((name) => name.trim());
  const others = encodings.filter((name) => name !== '' && name !== 'aws-chunked');
  const encoding = others.length > 0 ? ['Content-Encoding', others.join(', ')] : [];
  return [...withoutHeaders(headers, CHUNKED_HEADERS), ...encoding, PAYLOAD_HASH, UNSIGNED];
}

export function decodeWhole(body: Buffer, payload: Payload): Promise<Buffer> {
  return buffer(new CheckedBody(payload).end(body));
}

/**
 * Passes a body on, decoded, but keeps its last piece until all of it has been checked. So an upstream never gets the
 * whole of a wrong body, and stores none of it.
 */
export class CheckedBody extends Transform {
  readonly #payload: Payload;
  readonly #decoder: AwsChunkedDecoder | undefined;
  readonly #digest: Digest | undefined;
  #held: Buffer | undefined;
  #bytes = 0;

  constructor(payload: Payload) {
    super();
    this.#payload = payload;
    if (payload.kind === 'hashed') this.#digest = createHash('sha256');
    if (payload.kind === 'chunked') {
      this.#digest = payload.digest();
      this.#decoder = new AwsChunkedDecoder();
    }
  }

  override _transform(piece: Buffer, _encoding: string, done: TransformCallback): void {
    try {
      for (const data of this.#decoder?.write(piece) ?? [piece]) this.#take(data);
    } catch (error) {
      return done(error as Error);
    }
    done();
  }

  override _flush(done: TransformCallback): void {
    this.#check().then(() => done(null, this.#held), done);
  }

  #take(data: Buffer): void {
    this.#bytes += data.length;
    if (this.#payload.kind === 'chunked' && this.#bytes > this.#payload.length) throw wrongLength();
    this.#digest?.update(data);
    if (this.#held) this.push(this.#held);
    this.#held = data;
  }

  async #check(): Promise<void> {
    const payload = this.#payload;
    const digest = Buffer.from((await this.#digest?.digest()) ?? []);
    if (payload.kind === 'hashed' && digest.toString('hex') !== payload.sha256) throw hashMismatch();
    if (payload.kind !== 'chunked') return;
    const checksum = this.#decoder?.end().get(payload.trailer);
    if (this.#bytes !== payload.length) throw wrongLength();
    if (checksum !== digest.toString('base64')) {
      throw new S3Error(400, 'BadDigest', `the body does not match its ${payload.trailer}; it was not stored`);
    }
  }
}

function hashMismatch(): S3Error {
  return new S3Error(400, 'XAmzContentSHA256Mismatch', 'the body is not the one that was signed; it was not stored');
}

function wrongLength(): S3Error {
  return new S3Error(400, 'IncompleteBody', `the body's length is not its ${DECODED_LENGTH}; it was not stored`);
}
