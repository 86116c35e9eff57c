// Hands the job that one turn has stored to the next turn, which then needs no side read. If a writer outside has come
// between, Nomad's index check refuses the next write, and that one reads the job after all.
import type { JobSnapshot } from '../../clusters/nomad/job.ts';

interface Handed {
  readonly caller: string;
  readonly snapshot: JobSnapshot;
}

export class JustWritten {
  /** By the object's key. */
  readonly #jobs = new Map<string, Handed>();

  /** The next turn starts before any other I/O, so a job that nobody has taken by then is dropped. */
  put(object: string, caller: string, snapshot: JobSnapshot): void {
    if (this.#jobs.size === 0) setImmediate(() => this.#jobs.clear());
    this.#jobs.set(object, { caller, snapshot });
  }

  /** Only for the same credentials, since a side read also shows that the caller may read the job. */
  take(object: string, caller: string): JobSnapshot | undefined {
    const handed = this.#jobs.get(object);
    this.#jobs.delete(object);
    return handed?.caller === caller ? handed.snapshot : undefined;
  }
}
