// A cap on the bytes of request bodies, large headers and Nomad's side reads that are held in memory at once, over all fronts.

/** One request's part of the budget. It grows as the body arrives, and must be released when the request ends. */
export interface Reservation {
  /** False if there is no room. */
  take(bytes: number): boolean;
  release(): void;
}

/** A body is large if it holds more than this share of the budget. */
const LARGE_SHARE = 1 / 256;
/** Large bodies may fill only this share, so that ordinary writes carry on beside them. */
const SHARE_FOR_LARGE = 7 / 8;

export class BufferBudget {
  readonly maxBytes: number;
  #heldBytes = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  get heldBytes(): number {
    return this.#heldBytes;
  }

  reserve(): Reservation {
    let reserved = 0;
    return {
      take: (bytes) => {
        const isLarge = reserved + bytes > this.maxBytes * LARGE_SHARE;
        const limit = isLarge ? this.maxBytes * SHARE_FOR_LARGE : this.maxBytes;
        if (this.#heldBytes + bytes > limit) return false;
        this.#heldBytes += bytes;
        reserved += bytes;
        return true;
      },
      release: () => {
        this.#heldBytes -= reserved;
        reserved = 0;
      },
    };
  }
}
