// One versioned object in a model of Swarm, which checks and writes in one step, or of Nomad 1.x, which takes two.
import type { History, Read, Spec, Via } from '../lab/guarded-cluster/history.ts';
import { LockVariable } from './nomad-variable.ts';
import { job, service } from './specs.ts';
import type { Findings, World } from './world.ts';

export const NOMAD_KEEPS_VERSIONS = 6;

export interface Stored {
  version: number;
  ordinal: number;
  spec: any;
  /** The spec as the checker sees it. */
  fields: Spec;
  /** Tells two uses of a version apart. */
  updatedAt: string;
}

export class Upstream {
  readonly world: World;
  readonly atomic: boolean;
  readonly kind: typeof service | typeof job;
  history: History;
  /** Newest first. */
  versions: Stored[];
  /** What the autoscaler last set. */
  replicas: number;
  /** Harm to the parts of the spec that are none of the checker's fields. */
  readonly damage: Findings['violations'] = [];
  lockVariable: LockVariable;
  /** A restore does not take it back. */
  #stores = 0;
  #stalledUntil = 0;
  #commit: Promise<void> | undefined;
  /** The writes that have arrived and are not yet answered. */
  pending = 0;

  constructor(world: World, atomic: boolean) {
    this.world = world;
    this.atomic = atomic;
    this.kind = atomic ? service : job;
  }

  get current() {
    return this.versions[0];
  }

  /** Goes back to the first version, as a restore from a backup does, and records into a new history. */
  reset(history: History) {
    this.history = history;
    this.lockVariable = new LockVariable(this.world, history.locks);
    this.versions = [];
    this.replicas = 3;
    this.#store(this.kind.build({}, this.replicas, { defaults: false, reversed: false }));
  }

  asRead({ version, ordinal, fields }: Stored, start = this.world.now, via?: Via): Read {
    return { version, ordinal, spec: fields, start, end: this.world.now, via };
  }

  #store(spec: any) {
    const { version = 0, ordinal = 0 } = this.current ?? {};
    const updatedAt = String(++this.#stores);
    const fields = this.kind.fields(spec);
    const stored = { version: version + 1, ordinal: ordinal + 1, spec: this.kind.stored(spec), fields, updatedAt };
    this.versions = [stored, ...this.versions.slice(0, NOMAD_KEEPS_VERSIONS - 1)];
    if (this.kind.replicas(spec) !== this.replicas) {
      this.damage.push({ kind: 'kept-overwritten', detail: `version ${stored.version} undid the autoscaler's count` });
    }
    if (!this.kind.isWhole(spec)) {
      this.damage.push({ kind: 'damaged-spec', detail: `version ${stored.version} is ${JSON.stringify(spec)}` });
    }
    // The checker is shown every version, also one that no client reads.
    this.history.reads.push(this.asRead(stored));
  }

  async write(version: number, spec: any): Promise<'applied' | 'conflict'> {
    this.pending++;
    if (this.world.now < this.#stalledUntil) await this.answering();
    const passes = version === this.current.version;
    if (passes && !this.atomic) await (this.#commit ??= this.#nextCommit());
    if (passes) this.#store(spec);
    this.pending--;
    return passes ? 'applied' : 'conflict';
  }

  /** Writes that pass the check while one is being committed are stored with it, in turn, as in one batch of Raft's. */
  async #nextCommit() {
    await this.world.sleep(this.world.between(1, 20));
    await this.answering();
    this.#commit = undefined;
  }

  /** Moves the version as a rollout, another client's spelling or an autoscaler does. */
  touch(scales: boolean) {
    // The server's own writes can race with a commit, which is a stated exception.
    if (this.#commit !== undefined) return;
    if (scales) this.replicas = 2 + Math.floor(this.world.between(0, 8));
    const spelling = { defaults: this.world.chance(0.5), reversed: this.world.chance(0.5) };
    this.#store(this.kind.build(this.current.fields, this.replicas, spelling));
  }

  stall(durationMs: number) {
    this.world.fault('stall');
    this.#stalledUntil = Math.max(this.#stalledUntil, this.world.now + durationMs);
  }

  /** What waited for the end of a stall goes on in any order. */
  async answering() {
    const { world } = this;
    while (world.now < this.#stalledUntil) await world.sleep(this.#stalledUntil - world.now + world.between(0, 50));
  }
}
