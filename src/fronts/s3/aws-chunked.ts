// Decodes a body in aws-chunked framing, which SDKs use over TLS to send a checksum after the data:
// each chunk is `SIZE CRLF DATA CRLF`, and the empty chunk is followed by `NAME:VALUE` lines.
import { S3Error } from './replies.ts';

/** Far above a size or a checksum line. */
const MAX_LINE_BYTES = 1024;
const MAX_TRAILERS = 8;
const LINE_FEED = 0x0a;

type State =
  { readonly expects: 'size' | 'chunk end' | 'trailer' } | { readonly expects: 'data'; readonly bytes: number };

export class AwsChunkedDecoder {
  readonly #trailers = new Map<string, string>();
  #state: State = { expects: 'size' };
  #line = '';

  /** The data within the next piece of the body. */
  write(piece: Buffer): Buffer[] {
    const data: Buffer[] = [];
    let rest = piece;
    while (rest.length > 0) {
      if (this.#state.expects === 'data') {
        const part = rest.subarray(0, this.#state.bytes);
        const bytes = this.#state.bytes - part.length;
        data.push(part);
        this.#state = bytes > 0 ? { expects: 'data', bytes } : { expects: 'chunk end' };
        rest = rest.subarray(part.length);
      } else {
        rest = this.#readLine(rest);
      }
    }
    return data;
  }

  /** The trailers, by their names in lower case. */
  end(): ReadonlyMap<string, string> {
    if (this.#state.expects !== 'trailer' || this.#line !== '') throw malformed('it ends early');
    return this.#trailers;
  }

  #readLine(piece: Buffer): Buffer {
    const end = piece.indexOf(LINE_FEED);
    const length = end < 0 ? piece.length : end + 1;
    if (this.#line.length + length > MAX_LINE_BYTES) throw malformed('a line is too long');
    this.#line += piece.toString('latin1', 0, length);
    if (end >= 0) {
      this.#state = this.#afterLine(this.#line.trim());
      this.#line = '';
    }
    return piece.subarray(length);
  }

  #afterLine(line: string): State {
    if (this.#state.expects === 'chunk end') {
      if (line !== '') throw malformed('a chunk is longer than its size');
      return { expects: 'size' };
    }
    if (this.#state.expects === 'size') {
      if (!/^[\da-f]{1,12}$/i.test(line)) throw malformed('a chunk has no size');
      const bytes = Number.parseInt(line, 16);
      return bytes > 0 ? { expects: 'data', bytes } : { expects: 'trailer' };
    }
    if (line !== '') {
      const colon = line.indexOf(':');
      if (colon < 0 || this.#trailers.size >= MAX_TRAILERS) throw malformed('its trailers cannot be read');
      this.#trailers.set(line.slice(0, colon).toLowerCase(), line.slice(colon + 1).trim());
    }
    return this.#state;
  }
}

function malformed(cause: string): S3Error {
  return new S3Error(400, 'IncompleteBody', `the aws-chunked body is malformed: ${cause}; it was not stored`);
}
