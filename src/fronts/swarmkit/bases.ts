// The Control API's side of the ledger: records the objects in replies and in watch events.
import type { Timestamp } from '../../generated/swarmkit/common.ts';
import { ObjectEnvelope, ObjectsEnvelope, WatchEnvelope } from '../../generated/swarmkit/envelopes.ts';
import type { Ledger, Source } from '../../guard/ledger.ts';
import type { GrpcClient } from '../../relay/grpc/client.ts';
import { unlessThrown } from '../../unless-thrown.ts';
import type { SwarmContext } from '../shared/swarm/flags.ts';
import { Names } from '../shared/swarm/names.ts';
import { ledgerKey, READ_BYTES_PER_REPLY, type View } from '../shared/swarm/objects.ts';
import { type Kind, KINDS } from './kinds.ts';

export const PLAIN: View = { name: 'swarmkit', defaults: false };
export const WITH_DEFAULTS: View = { name: 'swarmkit+defaults', defaults: true };

export interface Recorded {
  readonly id: string;
  readonly version: string;
  readonly object: Uint8Array;
}

/** What cannot be decoded is left out of the ledger, and still reaches the caller. */
export class Bases {
  readonly names = new Names();
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Takes the reply to a get, list, create or update, and returns its last object. */
  record(kind: Kind, view: View, source: Source, reply: Uint8Array): Recorded | undefined {
    let recorded: Recorded | undefined;
    let bytes = 0;
    for (const object of unlessThrown(() => ObjectsEnvelope.decode(reply).objects) ?? []) {
      recorded = unlessThrown(() =>
        this.#recordObject(kind, view, bytes < READ_BYTES_PER_REPLY ? source : 'bulk', object),
      );
      bytes += object.length;
    }
    return recorded;
  }

  /** Takes one message of a watch. */
  recordEvents(message: Uint8Array): void {
    const events = unlessThrown(() => WatchEnvelope.decode(message).events) ?? [];
    for (const subject of events.flatMap((event) => [event.old_object, event.object])) {
      for (const kind of Object.values(KINDS)) {
        const object = subject?.[kind.name];
        if (object) unlessThrown(() => this.#recordObject(kind, PLAIN, 'bulk', object));
      }
    }
  }

  #recordObject(kind: Kind, view: View, source: Source, object: Uint8Array): Recorded | undefined {
    const { id, meta } = ObjectEnvelope.decode(object);
    if (!id || meta?.version?.index === undefined) return undefined;
    const key = ledgerKey(kind.name, id, String(meta.version.index), view);
    const stamp = meta.updated_at && asEngineTime(meta.updated_at);
    if (!stamp || !this.#ledger.touch(key, source, stamp))
      this.#ledger.remember(key, kind.entry(object), source, stamp);
    return { id, version: key.version, object };
  }
}

/** The time as the Engine API prints it, so that both Swarm fronts give one version the same stamp in the ledger. */
function asEngineTime({ seconds = 0n, nanos = 0 }: Timestamp): string {
  const wholeSeconds = new Date(Number(seconds) * 1000).toISOString().slice(0, -'.000Z'.length);
  const fraction = `.${String(nanos).padStart(9, '0')}`.replace(/\.?0*$/, '');
  return `${wholeSeconds}${fraction}Z`;
}

export interface Control {
  readonly sidecar: SwarmContext;
  readonly client: GrpcClient;
  readonly bases: Bases;
}
