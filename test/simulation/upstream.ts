// One versioned object in a model of Swarm, which checks and writes in one step, or of Nomad 1.x, which takes two.
import type { History, Read, Via } from '../lab/guarded-cluster/history.ts';
import { LockVariable } from './nomad-variable.ts';
import { job, service } from './specs.ts';
import type { Findings, World } from './world.ts';

export const NOMAD_KEEPS_VERSIONS = 6;

export interface Stored {
  version: number;
  ordinal: number;
  spec: any;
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
  #stalledUntil = 0;
  #committing = 0;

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

  asRead({ version, ordinal, spec }: Stored, start = this.world.now, via?: Via): Read {
    return { version, ordinal, spec: this.kind.fields(spec), start, end: this.world.now, via };
  }

  #store(spec: any) {
    const { version = 0, ordinal = 0 } = this.current ?? {};
    const updatedAt = String(this.world.now);
    const stored = { version: version + 1, ordinal: ordinal + 1, spec: this.kind.stored(spec), updatedAt };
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
    await this.answering();
    if (version !== this.current.version) return 'conflict';
    if (!this.atomic) {
      this.#committing++;
      await this.world.sleep(this.world.between(1, 20));
      await this.answering();
      this.#committing--;
    }
    this.#store(spec);
    return 'applied';
  }

  /** Moves the version as a rollout, another client's spelling or an autoscaler does. */
  touch(scales: boolean) {
    // The server's own writes can race with a commit, which is a stated exception.
    if (this.#committing > 0) return;
    if (scales) this.replicas = 2 + Math.floor(this.world.between(0, 8));
    const spelling = { defaults: this.world.chance(0.5), reversed: this.world.chance(0.5) };
    this.#store(this.kind.build(this.kind.fields(this.current.spec), this.replicas, spelling));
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
