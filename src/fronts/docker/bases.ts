// The Engine API's side of the ledger: records objects as their replies stream past, and finds a write's base.
import { LRUCache } from 'lru-cache';
import { olderThan } from '../../clusters/swarm/predict-stored.ts';
import type { Ledger, Source } from '../../guard/ledger.ts';
import { JsonScanner } from '../../json/scanner.ts';
import { parseJson } from '../../json/value.ts';
import { DeferredTasks } from '../../relay/deferred.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { isTrue, queryValue } from '../../relay/http/target.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { ObjectVersion } from '../shared/swarm/api.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { Names } from '../shared/swarm/names.ts';
import { type Base, holdBase, ledgerKey, READ_BYTES_PER_REPLY, type View } from '../shared/swarm/objects.ts';
import { type Kind, versionedObjects, versionOf } from './kinds.ts';
import { type Opening, openingOf, skippingElements } from './openings.ts';
import { Rereads } from './rereads.ts';
import type { Call } from './routes.ts';
import { namedOf } from './sightings.ts';

/** Twice the size of a service whose spec and previous spec are both at Swarm's limit. */
export const MAX_OBJECT_BYTES = 8 * 1024 * 1024;
const MAX_NAME_BYTES = 2 * 1024 * 1024;

export const PLAIN: View = { name: 'engine', defaults: false };
const WITH_DEFAULTS: View = { name: 'engine+defaults', defaults: true };

/** The ways in which one version of a service can read differently. Other kinds have only the plain view. */
export const VIEWS: readonly [View, ...View[]] = [PLAIN, WITH_DEFAULTS];

/** The daemon ignores insertDefaults on a list. */
export function viewOf({ role, target }: Call): View {
  const isOfService = role.is === 'inspect' && role.kind.name === 'service';
  return isOfService && isTrue(queryValue(target, 'insertDefaults')) ? WITH_DEFAULTS : PLAIN;
}

/** Before API 1.25, recent daemons show a service's networks twice, so what such a call reads is not recorded. */
export function isComparable(call: Call): boolean {
  return !olderThan(call, 25);
}

export interface ReadOptions {
  /** How the request named the object, if it did. */
  readonly ref?: string;
  /** Set for docker-py, whose reads are also recorded in order (see rereads.ts). */
  readonly rereads?: boolean;
}

/** Takes the chunks of one reply, and keeps those of the object that has not all arrived. */
export interface Recorder {
  readonly push: (chunk: Buffer) => void;
  readonly keptBytes: () => number;
}

export class Bases {
  readonly rereads = new Rereads();
  readonly names = new Names();
  readonly #ledger: Ledger;
  readonly #unreadLists = new DeferredTasks();
  /** Which id a name or prefix stood for when a version was last read under it. */
  readonly #ids = new LRUCache<string, string>({
    maxSize: MAX_NAME_BYTES,
    sizeCalculation: (id, key) => id.length + key.length + 100,
  });

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  recorder(kind: Kind, view: View, source: Source, { ref, rereads }: ReadOptions = {}): Recorder {
    let bytes = 0;
    const sourceOf = (objectBytes: number): Source => {
      const from = bytes < READ_BYTES_PER_REPLY ? source : 'bulk';
      bytes += objectBytes;
      return from;
    };
    const isKnown = ({ id, version, updatedAt }: Opening, from: Source): boolean =>
      this.#ledger.touch(ledgerKey(kind.name, id, version, view), from, updatedAt);
    const scanner = new JsonScanner(MAX_OBJECT_BYTES, (object) => {
      const from = sourceOf(object.length);
      const opening = openingOf(object);
      const versions = opening && isKnown(opening, from) ? [opening] : this.record(kind, view, from, object);
      for (const recorded of versions) {
        if (ref !== undefined && ref !== recorded.id) this.#ids.set(nameKey(kind, ref, recorded.version), recorded.id);
        if (rereads) this.rereads.add(recorded.id, { version: recorded.version, view });
      }
    });
    const keptBytes = (): number => scanner.keptBytes;
    if (ref !== undefined || rereads) return { push: (chunk) => scanner.push(chunk), keptBytes };
    // Most of a polled list is as it was, and need not even be scanned.
    const skips = (opening: Opening, length: number): boolean => {
      const known = isKnown(opening, sourceOf(0));
      if (known) bytes += length;
      return known;
    };
    return { push: (chunk) => skippingElements(chunk, skips, (rest) => scanner.push(rest)), keptBytes };
  }

  /** A list is recorded a moment after it has passed, so that its caller does not wait, or as soon as a write needs it. */
  listRecorder(kind: Kind, view: View): Recorder {
    const { push, keptBytes } = this.recorder(kind, view, 'read');
    return { push: (chunk) => this.#unreadLists.add(() => push(chunk)), keptBytes };
  }

  flush(): void {
    this.#unreadLists.flush();
  }

  /** Records the objects in one JSON document, and returns them. What cannot be read is left out. */
  record(kind: Kind, view: View, source: Source, document: Buffer): ObjectVersion[] {
    const objects = unlessThrown(() => versionedObjects(kind, parseJson(document.toString()))) ?? [];
    return objects.flatMap((object) => {
      const recorded = object.Spec && versionOf(kind, object);
      if (!recorded) return [];
      const key = ledgerKey(kind.name, recorded.id, recorded.version, view);
      const stamp = typeof object.UpdatedAt === 'string' ? object.UpdatedAt : undefined;
      if (!stamp || !this.#ledger.touch(key, source, stamp)) this.#ledger.remember(key, recorded.entry, source, stamp);
      this.names.note(kind.name, recorded.id, namedOf(object));
      return [recorded];
    });
  }

  /** The id of the object that a client read under this name at this version, if it read it through us. */
  idOf(kind: Kind, ref: string, version: string): string | undefined {
    return this.base(kind, ref, version) ? ref : this.#ids.get(nameKey(kind, ref, version));
  }

  base(kind: Kind, id: string, version: string): Base | undefined {
    const find = (): Base | undefined => holdBase(this.#ledger, { kind: kind.name, id }, version, VIEWS);
    const known = find();
    if (known) return known;
    // The version may be in a list that has passed through but is not recorded yet.
    this.flush();
    return find();
  }
}

function nameKey(kind: Kind, ref: string, version: string): string {
  return [kind.name, version, ref].join(' ');
}

export interface Engine {
  readonly sidecar: SwarmContext;
  readonly client: HttpClient;
  readonly bases: Bases;
}
