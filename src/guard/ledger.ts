// The specs that passed through this sidecar, by object, version and view. Bounded in bytes, and never served.
import { LRUCache } from 'lru-cache';
import { type Json, parseJson, stringifyJson } from '../json/value.ts';
import { type ObjectRef, objectKey } from './contract.ts';

/** What the cache, the objects and the string headers cost for each entry. */
const ENTRY_OVERHEAD_BYTES = 256;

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

/** One version as it reads in one view. */
interface ViewText {
  readonly view: string;
  /** A stamp, a line break and JSON. */
  readonly text: string;
}

/** The views of a version are stored and evicted together, so nothing is left of a view when its versions have gone. */
type Half = LRUCache<string, readonly ViewText[]>;

export class Ledger {
  /** How many writes needed a base that was not here. */
  misses = 0;
  readonly #halves: Record<Source, Half>;
  /** Writes that queue together mostly share a base. */
  #lastDecoded: { readonly text: string; readonly entry: Json } | undefined;

  constructor(maxBytes: number) {
    const half = (): Half =>
      new LRUCache({
        maxSize: Math.ceil(maxBytes / 2),
        sizeCalculation: (readings, name) => readings.reduce((sum, reading) => sum + bytesOf(reading), name.length),
      });
    this.#halves = { read: half(), bulk: half() };
  }

  get bytes(): number {
    return this.#halves.read.calculatedSize + this.#halves.bulk.calculatedSize;
  }

  get entries(): number {
    return this.#halves.read.size + this.#halves.bulk.size;
  }

  /** Marks an entry as fresh. If it is there with this stamp, the caller can skip decoding the object. */
  touch(key: LedgerKey, source: Source, stamp = ''): boolean {
    const name = entryName(key);
    const read = find(this.#halves.read, name, key.view);
    const reading = read ?? find(this.#halves.bulk, name, key.view);
    if (!reading || !hasStamp(reading.text, stamp)) return false;
    if (!read && source === 'read') add(this.#halves.read, name, reading);
    return true;
  }

  /**
   * A cluster that is restored from a backup uses its versions again, so the latest reading of a version replaces an
   * earlier one. `stamp`, such as the time of the write, tells two uses of a version apart in every view.
   */
  remember(key: LedgerKey, entry: Json, source: Source, stamp = ''): void {
    const text = [stamp, stringifyJson(entry)].join('\n');
    const name = entryName(key);
    const stillHolds = (old: ViewText): boolean =>
      old.view === key.view ? old.text === text : hasStamp(old.text, stamp);
    for (const half of Object.values(this.#halves)) {
      const readings = half.peek(name);
      if (!readings || readings.every(stillHolds)) continue;
      const left = readings.filter(stillHolds);
      if (left.length > 0) half.set(name, left);
      else half.delete(name);
    }
    add(this.#halves[source], name, { view: key.view, text });
  }

  /** Holds on to an entry, so that it outlasts eviction while its write waits. It is decoded only if needed. */
  hold(key: LedgerKey): (() => Json) | undefined {
    const name = entryName(key);
    const text = (find(this.#halves.read, name, key.view) ?? find(this.#halves.bulk, name, key.view))?.text;
    if (text === undefined) return undefined;
    let entry: Json | undefined;
    return () => (entry ??= this.#decode(text));
  }

  #decode(text: string): Json {
    if (this.#lastDecoded?.text !== text) {
      this.#lastDecoded = { text, entry: parseJson(text.slice(text.indexOf('\n') + 1)) };
    }
    return this.#lastDecoded.entry;
  }
}

function find(half: Half, name: string, view: string): ViewText | undefined {
  return half.get(name)?.find((reading) => reading.view === view);
}

function add(half: Half, name: string, reading: ViewText): void {
  const others = half.peek(name)?.filter(({ view }) => view !== reading.view) ?? [];
  // Unlike a spread, concat leaves no spare room in the array.
  half.set(name, others.concat(reading));
}

function hasStamp(text: string, stamp: string): boolean {
  return text[stamp.length] === '\n' && text.startsWith(stamp);
}

function entryName(key: LedgerKey): string {
  // Joined rather than concatenated: the parts may be slices that would keep a whole reply alive.
  return [objectKey(key), key.version].join(' ');
}

/** V8 spends two bytes on every character of a string that has one beyond Latin-1. */
function bytesOf({ view, text }: ViewText): number {
  return ENTRY_OVERHEAD_BYTES + view.length + (/[\u0100-\uffff]/.test(text) ? 2 : 1) * text.length;
}
