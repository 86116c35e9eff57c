// Charges data in transit to the budget: what waits for a slow reader, and what has only half arrived. Node reports no
// such buffer as it fills, so they are measured a few times a second.

const SAMPLE_MS = 250;
/** A healthy stream often holds bytes for a moment, so only one that did at this many samples in a row may be cut. */
const SLOW_SAMPLES = 4;
/** So much may be in transit with no room, so that a flood of writes does not end an image push or a log stream. */
const FREE_BYTES = 16 * 1024 * 1024;

/** A request, call or connection whose bytes pass through. */
export interface Transfer {
  heldBytes(): number;
  /** Drops its connection or call, as a failure of the network would. */
  cut(): void;
}

export class Transit {
  /** For each transfer, at how many samples in a row it has held bytes. */
  readonly #transfers = new Map<Transfer, number>();
  readonly #roomBytes: () => number;
  readonly #onCut: (count: number) => void;
  #timer: NodeJS.Timeout | undefined;
  #bytes = 0;

  /** `roomBytes` is what the rest of the budget leaves. */
  constructor(roomBytes: () => number, onCut: (count: number) => void) {
    this.#roomBytes = roomBytes;
    this.#onCut = onCut;
  }

  /** As of the last sample. */
  get bytes(): number {
    return this.#bytes;
  }

  /** Measures the transfer until the returned function is called. */
  add(transfer: Transfer): () => void {
    this.#transfers.set(transfer, 0);
    this.#timer ??= setInterval(() => this.#sample(), SAMPLE_MS).unref();
    return () => void this.#transfers.delete(transfer);
  }

  #sample(): void {
    const slow: { transfer: Transfer; bytes: number; samples: number }[] = [];
    this.#bytes = 0;
    for (const [transfer, before] of this.#transfers) {
      const bytes = transfer.heldBytes();
      const samples = bytes > 0 ? before + 1 : 0;
      this.#transfers.set(transfer, samples);
      this.#bytes += bytes;
      if (samples >= SLOW_SAMPLES) slow.push({ transfer, bytes, samples });
    }
    const allowedBytes = Math.max(FREE_BYTES, this.#roomBytes());
    let count = 0;
    for (const { transfer, bytes } of slow.sort((a, b) => b.samples - a.samples)) {
      if (this.#bytes <= allowedBytes) break;
      this.#transfers.delete(transfer);
      this.#bytes -= bytes;
      count++;
      transfer.cut();
    }
    if (count > 0) this.#onCut(count);
    if (this.#transfers.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}

/** What a stream or socket has read and not passed on, and what it has yet to write. */
export function bufferedIn(stream: { readableLength?: number; writableLength?: number } | null | undefined): number {
  return (stream?.readableLength ?? 0) + (stream?.writableLength ?? 0);
}
