// A cap on the bytes of bodies, large headers, replies and streams in memory at once, over all fronts. The limits on
// connections and queues are for one listener or object and would add up, so a crowd of callers counts here too.
import { collectReleasedBuffers } from '../node-workarounds/force-gc.ts';
import { Transit } from './transit.ts';

/** One request's part of the budget. It grows as bytes arrive, and must be released when the request ends. */
export interface Reservation {
  /** False if there is no room. */
  take(bytes: number): boolean;
  /** Takes whatever is missing to make this total. False if there is no room. */
  growTo(bytes: number): boolean;
  /** For bytes that must be kept even with no room, such as the reply to a write. Newer requests are refused instead. */
  force(bytes: number): void;
  /** After this it counts nothing, since work that outlives its request would never give the bytes back. */
  release(): void;
}

/** A body is large if it holds more than this share of the budget. */
const LARGE_SHARE = 1 / 256;
/** Large bodies may fill only this share, so that ordinary writes carry on beside them. */
const SHARE_FOR_LARGE = 7 / 8;
/** Headers up to this size are bounded by the number of connections, so a full budget never refuses an ordinary read. */
const FREE_HEADER_BYTES = 16 * 1024;
/** Headers are held as they came, as parsed, and as they are sent on. */
const HEADER_COPIES = 3;
/** What one name or value costs beyond its text. */
export const HEADER_STRING_BYTES = 16;
/** About what a connection or a gRPC call costs while its write waits. */
const CALLER_BYTES = 24 * 1024;
const MIN_FREE_CALLERS = 4096;

export class BufferBudget {
  readonly maxBytes: number;
  readonly transit: Transit;
  readonly #freeCallers: number;
  #heldBytes = 0;
  #callers = 0;

  /** As many callers as one listener may have are not charged for. `onCut` hears of streams that had to end. */
  constructor(maxBytes: number, maxConnections = 0, onCut: (count: number) => void = () => undefined) {
    this.maxBytes = maxBytes;
    this.transit = new Transit(() => maxBytes * SHARE_FOR_LARGE - this.#heldBytes, onCut);
    this.#freeCallers = Math.max(maxConnections, MIN_FREE_CALLERS);
  }

  get heldBytes(): number {
    return this.#heldBytes + this.transit.bytes;
  }

  /** Whether a buffer of this size would fit now. */
  hasRoom(bytes: number, isLarge = this.#isLarge(bytes)): boolean {
    // Streams give way a moment after they have outgrown their share, and ordinary writes need not wait for that.
    if (!isLarge) return this.#heldBytes + bytes <= this.maxBytes;
    return this.heldBytes + bytes <= this.maxBytes * SHARE_FOR_LARGE;
  }

  #isLarge(bytes: number): boolean {
    return bytes > this.maxBytes * LARGE_SHARE;
  }

  /** Counts a connection, or one more call on it, until `removeCaller`. False if there is no room. */
  addCaller(): boolean {
    if (this.#callers >= this.#freeCallers) {
      if (!this.hasRoom(CALLER_BYTES, true)) return false;
      this.#heldBytes += CALLER_BYTES;
    }
    this.#callers++;
    return true;
  }

  removeCaller(): void {
    if (--this.#callers >= this.#freeCallers) this.#heldBytes -= CALLER_BYTES;
  }

  /** What may be held for hours is `lasting`, and stays out of the share that is kept for ordinary writes. */
  reserve({ lasting = false } = {}): Reservation {
    let reserved = 0;
    let isReleased = false;
    const force = (bytes: number): void => {
      if (isReleased) return;
      this.#heldBytes += bytes;
      reserved += bytes;
    };
    const take = (bytes: number): boolean => {
      if (!this.hasRoom(bytes, lasting || this.#isLarge(reserved + bytes))) return false;
      force(bytes);
      return true;
    };
    return {
      take,
      force,
      growTo: (bytes) => bytes <= reserved || take(bytes - reserved),
      release: () => {
        collectReleasedBuffers(reserved);
        this.#heldBytes -= reserved;
        reserved = 0;
        isReleased = true;
      },
    };
  }
}

/** The size of a flat list of names and values. */
export function headerBytes(raw: readonly string[]): number {
  return raw.reduce((sum, text) => sum + text.length + HEADER_STRING_BYTES, 0);
}

/** What headers of this size take from the budget. */
export function headerCharge(bytes: number): number {
  return HEADER_COPIES * Math.max(0, bytes - FREE_HEADER_BYTES);
}
