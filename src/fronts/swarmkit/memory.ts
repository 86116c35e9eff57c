// The Control API's side of the ledger: learns from replies and watch events, and finds a write's base.
import { Meta } from '../../generated/swarmkit/common.ts';
import type { Ledger, Source } from '../../guard/ledger.ts';
import { ledgerKey, READ_BYTES_PER_REPLY } from '../swarm.ts';
import { type Entry, KINDS, type Kind } from './kinds.ts';
import { all, type Field, fields, message } from './wire.ts';

/** One version of a service reads differently with `insert_defaults`. Other kinds have only the plain view. */
export type View = (typeof VIEWS)[number];
const VIEWS = ['swarmkit', 'swarmkit+defaults'] as const;
export const [PLAIN, WITH_DEFAULTS] = VIEWS;

const BY_WATCH_FIELD = new Map(Object.values(KINDS).map((kind) => [kind.watchField, kind]));

export interface Seen {
  readonly version: string;
  readonly object: readonly Field[];
}

export interface Base {
  readonly view: View;
  readonly entry: () => Entry;
}

export class Memory {
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Takes the reply to a get, list, create or update: all hold their objects in field 1. Returns the last one. */
  learn(kind: Kind, view: View, source: Source, reply: Buffer): Seen | undefined {
    let seen: Seen | undefined;
    quietly(() => {
      for (const { number, start, value } of fields(reply)) {
        if (number === 1)
          seen = quietly(() => this.#remember(kind, view, start < READ_BYTES_PER_REPLY ? source : 'bulk', value));
      }
    });
    return seen;
  }

  /** Takes a message of a watch. An event has an object in field 2, and may have its old version in field 3. */
  learnEvents(watched: Buffer): void {
    quietly(() => {
      const events = all(fields(watched), 1).map((event) => fields(event));
      for (const subject of events.flatMap((event) => [...all(event, 3), ...all(event, 2)])) {
        for (const { number, value } of fields(subject)) {
          const kind = BY_WATCH_FIELD.get(number);
          if (kind) quietly(() => this.#remember(kind, PLAIN, 'bulk', value));
        }
      }
    });
  }

  base(kind: Kind, id: string, version: string): Base | undefined {
    for (const view of VIEWS) {
      const entry = this.#ledger.hold(ledgerKey(kind.name, id, version, view));
      if (entry) return { view, entry: entry as () => Entry };
    }
    return undefined;
  }

  #remember(kind: Kind, view: View, source: Source, bytes: Buffer): Seen | undefined {
    const object = fields(bytes);
    const [id, meta] = [message(object, 1), message(object, 2)];
    const index = meta && Meta.decode(meta).version?.index;
    if (!id || index === undefined) return undefined;
    const at = ledgerKey(kind.name, id.toString(), String(index), view);
    if (!this.#ledger.touch(at, source)) this.#ledger.remember(at, kind.entry(object), source);
    return { version: at.version, object };
  }
}

/** What cannot be read teaches nothing. */
function quietly<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
