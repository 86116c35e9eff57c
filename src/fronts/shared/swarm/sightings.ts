// What a follower sees, turned into records: rollouts, and changes that passed through no front of this sidecar.
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Named, updateVerb } from '../../../clusters/swarm/names.ts';
import { type Json, stringifyJson } from '../../../json/value.ts';
import { editedPaths } from '../../../spec/edited-paths.ts';
import type { Shape } from '../../../spec/shape.ts';
import { logInternalError } from '../../../telemetry/log.ts';
import { recordOutside } from '../../../telemetry/outside.ts';
import type { RolloutRecord } from '../../../telemetry/record.ts';
import { keyOf } from '../../../telemetry/writes.ts';
import type { FrontContext } from '../../front.ts';
import type { ObjectVersion } from './api.ts';
import { holdBase, type SwarmKind, swarmObject, type View } from './objects.ts';

const MAX_OBJECTS = 20_000;
/** A sighting waits for the writes under way to end. Past this many, further ones go unrecorded. */
const MAX_UNDECIDED = 1024;

/** By the names that both APIs give to a service's update status. */
const ROLLOUT_STATES: Readonly<Record<string, RolloutRecord['state']>> = {
  updating: 'running',
  paused: 'paused',
  completed: 'completed',
  rollback_started: 'rolling back',
  rollback_paused: 'failed',
  rollback_completed: 'rolled back',
};

export interface Sighting extends Named, ObjectVersion {
  readonly kind: SwarmKind;
  readonly shape: Shape;
  /** Turns a spec in an entry into the tree that is compared. */
  readonly decode: (spec: Json) => Json;
  readonly update?: { readonly state: string; readonly startedAtMs: number; readonly isAutomatic: boolean };
}

interface Seen extends Named {
  readonly version: string;
  readonly digest: string;
  readonly rollout: RolloutRecord | undefined;
}

export class ExternalChangeDetector {
  readonly #sidecar: FrontContext;
  readonly #front: string;
  readonly #view: View;
  /** `created` stands for a service whose event has come, and which has not been read yet. */
  readonly #seen = new LRUCache<string, Seen | 'created'>({ maxSize: MAX_OBJECTS, sizeCalculation: () => 1 });
  #undecided = 0;

  /** `view` is the one in which the follower puts what it sees into the ledger. */
  constructor(sidecar: FrontContext, front: string, view: View) {
    this.#sidecar = sidecar;
    this.#front = front;
    this.#view = view;
  }

  created(serviceId: string): void {
    if (!this.#seen.has(serviceId)) this.#seen.set(serviceId, 'created');
  }

  removed(serviceId: string): void {
    const last = this.#seen.get(serviceId);
    const { name, stack, rollout } = typeof last === 'object' ? last : ({} as Partial<Seen>);
    this.#seen.delete(serviceId);
    this.#endRollout(rollout);
    void this.#recordUnlessOurs({ kind: 'service', id: serviceId, name, stack }, { verb: 'remove' });
  }

  onObject(sighting: Sighting): void {
    const { id, version, name, stack, entry } = sighting;
    const found = this.#seen.get(id);
    const last = typeof found === 'object' ? found : undefined;
    if (last?.version === version) return;
    const digest = digestOf(entry.Spec);
    this.#seen.set(id, { version, digest, name, stack, rollout: this.#noteRollout(sighting, last) });
    if (found === 'created') void this.#recordUnlessOurs(sighting, { verb: 'create' });
    if (!last || last.digest === digest) return;
    // Most changes are the sidecar's own writes, and comparing those would be in vain.
    if (this.#sidecar.writes.rivals.mayExplain(keyOf(swarmObject(sighting.kind, id)), last.version, version)) return;
    const changed = this.#changedSince(last, sighting);
    if (changed.length === 0) return;
    void this.#recordUnlessOurs(sighting, {
      verb: verbOf(sighting, last, changed),
      changed,
      version: last.version,
      newVersion: version,
    });
  }

  /** Empty if the earlier spec is no longer known. */
  #changedSince(last: Seen, sighting: Sighting): string[] {
    const { entry, decode, shape } = sighting;
    const previous =
      entry.PreviousSpec && digestOf(entry.PreviousSpec) === last.digest ? entry.PreviousSpec : undefined;
    const before = previous ?? holdBase(this.#sidecar.ledger, sighting, last.version, [this.#view])?.entry().Spec;
    return before === undefined ? [] : editedPaths(decode(before), decode(entry.Spec), shape);
  }

  async #recordUnlessOurs(
    { kind, id, name, stack }: Pick<Sighting, 'kind' | 'id' | 'name' | 'stack'>,
    change: { verb: string; changed?: string[]; version?: string; newVersion?: string },
  ): Promise<void> {
    const { writes, telemetry } = this.#sidecar;
    if (this.#undecided >= MAX_UNDECIDED) return;
    const object = swarmObject(kind, id);
    const atMs = Date.now();
    this.#undecided++;
    try {
      // A follower often sees a change before the reply to the write that made it has come back.
      await writes.settled(object);
      const { verb, version, newVersion } = change;
      const isKnown =
        version && newVersion
          ? writes.rivals.mayExplain(keyOf(object), version, newVersion)
          : writes.rivals.mayInclude(keyOf(object), verb);
      if (!isKnown) recordOutside(writes, { front: this.#front, object, atMs, name, stack, ...change });
    } catch (error) {
      logInternalError(telemetry.log, error);
    } finally {
      this.#undecided--;
    }
  }

  #noteRollout({ kind, id, name, stack, update }: Sighting, last: Seen | undefined): RolloutRecord | undefined {
    const state = update && ROLLOUT_STATES[update.state];
    const startedAt = state && new Date(update.startedAtMs).toISOString();
    if (last?.rollout?.startedAt !== startedAt) this.#endRollout(last?.rollout);
    else if (last?.rollout?.state === state) return last?.rollout;
    if (!state || !startedAt) return undefined;
    const endedAt = state === 'running' || state === 'rolling back' ? undefined : new Date().toISOString();
    const rollout = { front: this.#front, kind, id, name, stack, state, startedAt, endedAt };
    // A rollout that had ended before its service was first seen is no news.
    if (last || !endedAt) this.#sidecar.writes.records.history?.addRollout(rollout);
    return rollout;
  }

  #endRollout(rollout: RolloutRecord | undefined): void {
    if (!rollout || rollout.endedAt) return;
    this.#sidecar.writes.records.history?.addRollout({
      ...rollout,
      state: 'replaced',
      endedAt: new Date().toISOString(),
    });
  }
}

function verbOf({ update }: Sighting, last: Seen, changed: readonly string[]): string {
  if (!update?.state.startsWith('rollback_')) return updateVerb(changed, false);
  // Swarm's own rollback carries on the rollout that failed, while one that is asked for starts another.
  const carriesOn = Date.parse(last.rollout?.startedAt ?? '') === update.startedAtMs;
  return update.isAutomatic || carriesOn ? 'auto-rollback' : 'rollback';
}

function digestOf(spec: Json): string {
  return createHash('sha256').update(stringifyJson(spec)).digest('base64');
}
