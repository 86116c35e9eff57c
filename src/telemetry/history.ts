// The recent records and rollouts that `--history` keeps, bounded in bytes. The oldest make room for the newest.
import type { ChangeRecord, RolloutRecord } from './record.ts';

/** What the entry, its string's header and its place in the map cost. */
const ENTRY_OVERHEAD_BYTES = 128;

/** Held as JSON, whose size is known and which is served as it is. */
export interface HistoryEntry {
  readonly position: number;
  readonly list: 'records' | 'rollouts';
  readonly json: string;
}

export class History {
  readonly startedAt = new Date().toISOString();
  readonly #maxBytes: number;
  /** By position, which counts up without gaps. */
  readonly #entries = new Map<number, HistoryEntry>();
  #bytes = 0;
  #newest = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** The position of the newest entry. */
  get newest(): number {
    return this.#newest;
  }

  get dropped(): number {
    return this.#newest - this.#entries.size;
  }

  addRecord(record: ChangeRecord): void {
    this.#add('records', JSON.stringify(record));
  }

  addRollout(rollout: RolloutRecord): void {
    this.#add('rollouts', JSON.stringify(rollout));
  }

  /** Oldest first. */
  after(position: number): HistoryEntry[] {
    const found: HistoryEntry[] = [];
    for (let next = Math.max(position, this.dropped) + 1; next <= this.#newest; next++) {
      const entry = this.#entries.get(next);
      if (entry) found.push(entry);
    }
    return found;
  }

  #add(list: HistoryEntry['list'], json: string): void {
    const entry = { position: ++this.#newest, list, json };
    this.#entries.set(entry.position, entry);
    this.#bytes += bytesOf(entry);
    while (this.#bytes > this.#maxBytes) {
      const oldest = this.#entries.get(this.dropped + 1) ?? entry;
      this.#entries.delete(oldest.position);
      this.#bytes -= bytesOf(oldest);
    }
  }
}

/** V8 spends two bytes on every character of a string that has one beyond Latin-1. */
function bytesOf({ json }: HistoryEntry): number {
  return ENTRY_OVERHEAD_BYTES + (/[\u0100-\uffff]/.test(json) ? 2 : 1) * json.length;
}
