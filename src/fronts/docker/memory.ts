// The Engine API's side of the ledger: learns from replies as they stream past, and finds a write's base.
import { LRUCache } from 'lru-cache';
import { field, type JsonObject, parseJson } from '../../guard/json.ts';
import type { Ledger, Source } from '../../guard/ledger.ts';
import { Backlog } from '../../relay/backlog.ts';
import { JsonScanner } from '../../relay/json-scanner.ts';
import { ledgerKey, READ_BYTES_PER_REPLY } from '../swarm.ts';
import { type Entry, type Kind, versionedObjects } from './kinds.ts';
import { VIEWS, type View } from './views.ts';

/** Twice a service at Swarm's limit with its previous spec. */
const MAX_OBJECT_BYTES = 8 * 1024 * 1024;
const MAX_NAME_BYTES = 2 * 1024 * 1024;
/** How the daemon opens an object. One that is already in the ledger need not be decoded. */
const OPENING = /^\{"ID":"(\w+)","Version":\{"Index":(\d+)\}/;

export interface Seen {
  readonly id: string;
  readonly version: string;
  readonly entry: Entry;
}

export interface Base {
  readonly view: View;
  readonly entry: () => Entry;
}

export class Memory {
  readonly #ledger: Ledger;
  readonly #unread = new Backlog();
  /** Which id a name or prefix stood for at a version. That is a fact about the past, so it never goes stale. */
  readonly #ids = new LRUCache<string, string>({
    maxSize: MAX_NAME_BYTES,
    sizeCalculation: (id, key) => id.length + key.length + 100,
  });

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Returns the function that takes a reply's chunks. `ref` is how the request named the object, if it did. */
  learner(kind: Kind, view: View, source: Source, ref?: string): (chunk: Buffer) => void {
    let bytes = 0;
    const scanner = new JsonScanner(MAX_OBJECT_BYTES, (object) => {
      const from = bytes < READ_BYTES_PER_REPLY ? source : 'bulk';
      bytes += object.length;
      const [, id, version] = OPENING.exec(object.toString('latin1', 0, 96)) ?? [];
      const known = id && version && this.#ledger.touch(ledgerKey(kind.name, id, version, view.name), from);
      for (const seen of known ? [{ id, version }] : this.learn(kind, view, from, object)) {
        if (ref !== undefined && ref !== seen.id) this.#ids.set(nameKey(kind, ref, seen.version), seen.id);
      }
    });
    return (chunk) => scanner.push(chunk);
  }

  /** A list is read a moment after it has passed, or as soon as a write misses its base. */
  listLearner(kind: Kind, view: View): (chunk: Buffer) => void {
    const learn = this.learner(kind, view, 'read');
    return (chunk) => this.#unread.add(() => learn(chunk));
  }

  /** Remembers the objects in one JSON document, and returns them. What cannot be read teaches nothing. */
  learn(kind: Kind, view: View, source: Source, document: Buffer): Seen[] {
    let objects: JsonObject[];
    try {
      objects = versionedObjects(kind, parseJson(document.toString()));
    } catch {
      return [];
    }
    return objects.flatMap((object) => {
      const [id, index] = [object.ID, field(object, 'Version', 'Index')];
      if (typeof id !== 'string' || !object.Spec || (typeof index !== 'number' && typeof index !== 'bigint')) return [];
      const seen = { id, version: String(index), entry: kind.entry(object) };
      const at = ledgerKey(kind.name, id, seen.version, view.name);
      if (!this.#ledger.touch(at, source)) this.#ledger.remember(at, seen.entry, source);
      return [seen];
    });
  }

  /** The id of the object that a client read under this name at this version, if it read it through us. */
  idOf(kind: Kind, ref: string, version: string): string | undefined {
    return this.base(kind, ref, version) ? ref : this.#ids.get(nameKey(kind, ref, version));
  }

  base(kind: Kind, id: string, version: string): Base | undefined {
    const known = this.#find(kind, id, version);
    if (known) return known;
    this.#unread.clear();
    return this.#find(kind, id, version);
  }

  #find(kind: Kind, id: string, version: string): Base | undefined {
    for (const view of VIEWS) {
      const entry = this.#ledger.hold(ledgerKey(kind.name, id, version, view.name));
      if (entry) return { view, entry: entry as () => Entry };
    }
    return undefined;
  }
}

function nameKey(kind: Kind, ref: string, version: string): string {
  return [kind.name, version, ref].join(' ');
}
