// Finds the structure of JSON in a stream of bytes, without building any of it.

export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
export const OPEN_ARRAY = 0x5b;
export const CLOSE_ARRAY = 0x5d;
export const BACKSLASH = 0x5c;
const COLON = 0x3a;

/**
 * The position of the quote that closes a string, given a position inside it. If the bytes end first, it is their
 * length, or one more if the last of them is a backslash that escapes the next.
 */
export function closingQuote(json: Uint8Array, from: number): number {
  const end = json.length;
  let at = from;
  while (at < end) {
    const byte = json[at];
    if (byte === QUOTE) break;
    at += byte === BACKSLASH ? 2 : 1;
  }
  return at;
}

/**
 * Calls back with each outermost object as soon as its last byte is pushed: the reply itself, each element of a
 * list, or each event of a stream. An object larger than `maxBytes` is passed over.
 */
export class JsonScanner {
  /** The deepest nesting so far, counted from an outermost object. */
  deepest = 0;
  readonly #maxBytes: number;
  readonly #onObject: (bytes: Buffer) => void;
  #depth = 0;
  #inString = false;
  #escaped = false;
  #parts: Buffer[] = [];
  #partBytes = 0;

  constructor(maxBytes: number, onObject: (bytes: Buffer) => void) {
    this.#maxBytes = maxBytes;
    this.#onObject = onObject;
  }

  /** What it holds of an object that has not ended. */
  get keptBytes(): number {
    return Math.min(this.#partBytes, this.#maxBytes);
  }

  push(chunk: Buffer): void {
    const end = chunk.length;
    let depth = this.#depth;
    let start = 0;
    let at = this.#inString ? this.#skipString(chunk, this.#escaped ? 1 : 0) : 0;
    while (at < end) {
      const byte = chunk[at++];
      if (byte === QUOTE) {
        at = this.#skipString(chunk, at);
      } else if (byte === OPEN_OBJECT || (byte === OPEN_ARRAY && depth > 0)) {
        if (depth === 0) start = at - 1;
        depth++;
        if (depth > this.deepest) this.deepest = depth;
      } else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && depth > 0) {
        depth--;
        if (depth === 0) this.#emit(chunk.subarray(start, at));
      }
    }
    this.#depth = depth;
    if (depth === 0) return;
    this.#partBytes += end - start;
    if (this.#partBytes <= this.#maxBytes) this.#parts.push(chunk.subarray(start));
  }

  /** Returns the position after the closing quote, or the chunk's end if the string goes on. */
  #skipString(chunk: Buffer, from: number): number {
    const quote = closingQuote(chunk, from);
    if (quote < chunk.length) {
      this.#inString = false;
      return quote + 1;
    }
    this.#inString = true;
    this.#escaped = quote > chunk.length;
    return chunk.length;
  }

  #emit(last: Buffer): void {
    const fits = this.#partBytes + last.length <= this.#maxBytes;
    const parts = this.#parts;
    if (this.#partBytes > 0) {
      this.#parts = [];
      this.#partBytes = 0;
    }
    if (fits) this.#onObject(parts.length === 0 ? last : Buffer.concat([...parts, last]));
  }
}

/** An upper bound on the number of values in a document, at any depth. Decoded, each costs far more than its bytes. */
export function countValues(json: Buffer): number {
  let values = 1;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) at = closingQuote(json, at + 1);
    else if (byte === COMMA || byte === OPEN_OBJECT || byte === OPEN_ARRAY) values++;
  }
  return values;
}

/** The colons outside strings. A valid document has one for each name, repeated or not. */
export function countColons(json: Uint8Array): number {
  let colons = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) at = closingQuote(json, at + 1);
    else if (byte === COLON) colons++;
  }
  return colons;
}

export function nestingDepth(json: Buffer): number {
  const scanner = new JsonScanner(0, () => undefined);
  scanner.push(json);
  return scanner.deepest;
}

/**
 * The most JSON values in a body. A Nomad job with one task has under 200, while ten million empty objects would fit
 * the size limit and exhaust the heap.
 */
export const MAX_VALUES = 250_000;
