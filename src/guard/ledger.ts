// The specs that passed through this sidecar, by object, version and view. Bounded in bytes, and never served.
import { LRUCache } from 'lru-cache';
import { type Json, parseJson, stringifyJson } from '../json/value.ts';
import { type ObjectRef, objectKey } from './contract.ts';

/** What the cache and the two string headers cost for each entry. */
const ENTRY_OVERHEAD_BYTES = 160;

export interface LedgerKey extends ObjectRef {
  readonly version: string;
  /** One version can read differently by API or option. Specs compare only within a view. */
  readonly view: string;
}

/**
 * `read` is for objects that a client asked for, `bulk` for the tail of a long list and for what the sidecar follows
 * by itself. Each has half of the bytes, so that a poller cannot push out the base that a deploy is holding.
 */
export type Source = 'read' | 'bulk';

export class Ledger {
  /** Each value is a stamp, a line break and JSON. */
  readonly #halves: Record<Source, LRUCache<string, string>>;
  /** The few views that fronts have used so far. */
  readonly #views = new Set<string>();
  #misses = 0;
  /** Writes that queue together mostly share a base. */
  #lastDecoded: { readonly text: string; readonly entry: Json } | undefined;

  constructor(maxBytes: number) {
    const half = (): LRUCache<string, string> =>
      new LRUCache({
        maxSize: Math.ceil(maxBytes / 2),
        sizeCalculation: (text, key) => heapBytes(text) + key.length + ENTRY_OVERHEAD_BYTES,
      });
    this.#halves = { read: half(), bulk: half() };
  }

  get bytes(): number {
    return this.#halves.read.calculatedSize + this.#halves.bulk.calculatedSize;
  }

  get entries(): number {
    return this.#halves.read.size + this.#halves.bulk.size;
  }

  /** How many writes needed a base that was not here. */
  get misses(): number {
    return this.#misses;
  }

  /** Marks an entry as fresh. If it is there with this stamp, the caller can skip decoding the object. */
  touch(key: LedgerKey, source: Source, stamp = ''): boolean {
    const name = entryName(key);
    const read = this.#halves.read.get(name);
    const text = read ?? this.#halves.bulk.get(name);
    if (text === undefined || !hasStamp(text, stamp)) return false;
    if (read === undefined && source === 'read') this.#halves.read.set(name, text);
    return true;
  }

  /**
   * A cluster that is restored from a backup uses its versions again, so the latest reading of a version replaces an
   * earlier one. `stamp`, such as the time of the write, tells two uses of a version apart in every view.
   */
  remember(key: LedgerKey, entry: Json, source: Source, stamp = ''): void {
    const text = [stamp, stringifyJson(entry)].join('\n');
    this.#views.add(key.view);
    for (const view of this.#views) {
      const name = entryName(key, view);
      for (const half of Object.values(this.#halves)) {
        const old = half.peek(name);
        if (old !== undefined && (view === key.view ? old !== text : !hasStamp(old, stamp))) half.delete(name);
      }
    }
    this.#halves[source].set(entryName(key), text);
  }

  /** Holds on to an entry, so that it outlasts eviction while its write waits. It is decoded only if needed. */
  hold(key: LedgerKey): (() => Json) | undefined {
    const name = entryName(key);
    const text = this.#halves.read.get(name) ?? this.#halves.bulk.get(name);
    if (text === undefined) return undefined;
    let entry: Json | undefined;
    return () => (entry ??= this.#decode(text));
  }

  countMiss(): void {
    this.#misses++;
  }

  #decode(text: string): Json {
    if (this.#lastDecoded?.text !== text) {
      this.#lastDecoded = { text, entry: parseJson(text.slice(text.indexOf('\n') + 1)) };
    }
    return this.#lastDecoded.entry;
  }
}

function hasStamp(text: string, stamp: string): boolean {
  return text[stamp.length] === '\n' && text.startsWith(stamp);
}

function entryName(key: LedgerKey, view = key.view): string {
  // Joined rather than concatenated: the parts may be slices that would keep a whole reply alive.
  return [objectKey(key), key.version, view].join(' ');
}

/** V8 spends two bytes on every character of a string that has one beyond Latin-1. */
function heapBytes(text: string): number {
  return /[\u0100-\uffff]/.test(text) ? 2 * text.length : text.length;
}
