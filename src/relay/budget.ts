// A cap on the bytes of request bodies held in memory at once, over all fronts.

export class Budget {
  readonly maxBytes: number;
  #heldBytes = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** An account for one request. It must be closed when the request ends. */
  open(): Account {
    let mine = 0;
    return {
      take: (bytes) => {
        // Large bodies may not use the last eighth, so that ordinary writes carry on beside them.
        const limit = mine + bytes > this.maxBytes / 256 ? (this.maxBytes * 7) / 8 : this.maxBytes;
        if (this.#heldBytes + bytes > limit) return false;
        this.#heldBytes += bytes;
        mine += bytes;
        return true;
      },
      close: () => {
        this.#heldBytes -= mine;
        mine = 0;
      },
    };
  }
}

export interface Account {
  /** False if there is no room. */
  take(bytes: number): boolean;
  close(): void;
}
