// gRPC's framing: a flag for compression and a length before each message.
import { gunzipSync, inflateSync, type ZlibOptions } from 'node:zlib';
import { NO_BYTES } from '../sockets.ts';

export const PREFIX_BYTES = 5;
/** Far above a list of thousands of objects. It bounds what a broken upstream can make us hold. */
export const MAX_REPLY_BYTES = 64 * 1024 * 1024;

const DECOMPRESSORS = new Map<string | undefined, (bytes: Buffer, options: ZlibOptions) => Buffer>([
  ['gzip', gunzipSync],
  ['deflate', inflateSync],
]);

export function frame(message: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed[0] = 0;
  framed.writeUInt32BE(message.length, 1);
  framed.set(message, PREFIX_BYTES);
  return framed;
}

export function canDecompress(encoding: string | undefined): boolean {
  return DECOMPRESSORS.has(encoding);
}

/** The message in one whole frame. Throws if it cannot be decompressed: a RangeError if it grows past `maxBytes`. */
export function unframe(framed: Buffer, encoding: string | undefined, maxBytes: number): Buffer {
  const message = framed.subarray(PREFIX_BYTES);
  if (framed[0] === 0) return message;
  const decompress = framed[0] === 1 && DECOMPRESSORS.get(encoding);
  if (!decompress) throw new Error('its frame names no known compression');
  return decompress(message, { maxOutputLength: maxBytes });
}

/** Finds the frames in a stream of bytes, and calls back as soon as the last byte of one is pushed. */
export class FrameScanner {
  readonly #maxBytes: number;
  readonly #onFrame: (framed: Buffer) => void;
  readonly #hasRoom: (bytes: number) => boolean;
  /** A prefix that is not yet whole. */
  #prefix: Buffer = NO_BYTES;
  /** The frame being filled, unless it is passed over. */
  #framed: Buffer | undefined;
  #missing = 0;

  /** A message larger than `maxBytes` is passed over, and so is one that spans chunks and has no room. */
  constructor(maxBytes: number, onFrame: (framed: Buffer) => void, hasRoom = (_bytes: number) => true) {
    this.#hasRoom = hasRoom;
    this.#maxBytes = maxBytes;
    this.#onFrame = onFrame;
  }

  push(chunk: Buffer): void {
    const bytes = this.#prefix.length > 0 ? Buffer.concat([this.#prefix, chunk]) : chunk;
    let at = this.#missing > 0 ? this.#fill(bytes, 0) : 0;
    while (bytes.length - at >= PREFIX_BYTES) {
      const size = PREFIX_BYTES + bytes.readUInt32BE(at + 1);
      const fits = size - PREFIX_BYTES <= this.#maxBytes;
      if (at + size <= bytes.length) {
        if (fits) this.#onFrame(bytes.subarray(at, at + size));
        at += size;
      } else {
        this.#framed = fits && this.#hasRoom(size) ? Buffer.allocUnsafe(size) : undefined;
        this.#missing = size;
        at = this.#fill(bytes, at);
      }
    }
    this.#prefix = at < bytes.length ? bytes.subarray(at) : NO_BYTES;
  }

  #fill(bytes: Buffer, from: number): number {
    const to = Math.min(bytes.length, from + this.#missing);
    const framed = this.#framed;
    if (framed) bytes.copy(framed, framed.length - this.#missing, from, to);
    this.#missing -= to - from;
    if (framed && this.#missing === 0) {
      this.#framed = undefined;
      this.#onFrame(framed);
    }
    return to;
  }
}
