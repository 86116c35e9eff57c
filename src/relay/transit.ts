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

interface Measured {
  readonly transfer: Transfer;
  /** Its place in the list. */
  index: number;
  bytes: number;
  /** At how many samples in a row it has held bytes. */
  samples: number;
}

export class Transit {
  /** Not a Set: the tables that one outgrows keep their entries, so V8 would move every request to the old heap. */
  readonly #all: Measured[] = [];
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
    const measured = { transfer, index: this.#all.length, bytes: 0, samples: 0 };
    this.#all.push(measured);
    this.#timer ??= setInterval(() => this.#sample(), SAMPLE_MS).unref();
    return () => this.#remove(measured);
  }

  #remove(measured: Measured): void {
    if (this.#all[measured.index] !== measured) return;
    const last = this.#all.pop() as Measured;
    if (last === measured) return;
    last.index = measured.index;
    this.#all[last.index] = last;
  }

  #sample(): void {
    this.#bytes = 0;
    for (const measured of this.#all) {
      measured.bytes = measured.transfer.heldBytes();
      measured.samples = measured.bytes > 0 ? measured.samples + 1 : 0;
      this.#bytes += measured.bytes;
    }
    const allowedBytes = Math.max(FREE_BYTES, this.#roomBytes());
    const slow = this.#all.filter(({ samples }) => samples >= SLOW_SAMPLES).sort((a, b) => b.samples - a.samples);
    let count = 0;
    for (const measured of slow) {
      if (this.#bytes <= allowedBytes) break;
      this.#remove(measured);
      this.#bytes -= measured.bytes;
      count++;
      measured.transfer.cut();
    }
    if (count > 0) this.#onCut(count);
    if (this.#all.length > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}

/** What a stream or socket has read and not passed on, and what it has yet to write. */
export function bufferedIn(stream: { readableLength?: number; writableLength?: number } | null | undefined): number {
  return (stream?.readableLength ?? 0) + (stream?.writableLength ?? 0);
}
