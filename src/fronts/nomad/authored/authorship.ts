// `--nomad-index authored`: from a live index to the one that clients are shown, and back.
import type { Job } from '../job.ts';
import type { Bases } from '../bases.ts';
import type { SideReads } from '../side-reads.ts';
import type { Notes } from '../multi-sidecar/notes.ts';
import { lastAuthored, mayBeRolledBack, nextChangeOf } from './history.ts';

export class Authorship {
  readonly #notes: Notes | undefined;
  readonly #bases: Bases;

  constructor(notes: Notes | undefined, bases: Bases) {
    this.#notes = notes;
    this.#bases = bases;
  }

  /** The authored index to show in place of a live one. Undefined on any failure, which leaves the reply as it is. */
  async indexFor(live: string | undefined, reads: SideReads, signal: AbortSignal): Promise<string | undefined> {
    if (live === undefined || live === '0') return undefined;
    try {
      return await this.#authored(live, await this.#history(reads, signal), reads, signal);
    } catch {
      return undefined;
    }
  }

  /**
   * The version that a write which enforces `index` counts as having seen. `remembered` gives that version from the
   * ledger, for when Nomad no longer keeps it.
   */
  async baseFor(
    index: string,
    live: Job,
    remembered: () => Job | undefined,
    reads: SideReads,
    signal: AbortSignal,
  ): Promise<Job | undefined> {
    const history = await this.#history(reads, signal);
    if ((await this.#authored(live.index, history, reads, signal)) === index) return live;
    const kept = history.find((job) => job.index === index);
    const base = kept ?? remembered();
    if (!base) return undefined;
    // Version numbers start again after a purge or a restore, so those in history may not continue a recorded job.
    const shown = nextChangeOf(base, history);
    const noted = this.#bases.nextChangeOf(reads.job, base);
    const nextChange = kept ? (shown ?? noted) : (noted ?? shown);
    // After a rollback one authored index has stood for two specs, and there is no telling which this caller saw.
    const isAmbiguous = nextChange === 'rollback' || (nextChange === undefined && mayBeRolledBack(base));
    return isAmbiguous ? undefined : base;
  }

  /** Reads the history and records the change after each version, since queued writes soon push their base out of it. */
  async #history(reads: SideReads, signal: AbortSignal): Promise<Job[]> {
    const history = await reads.history(signal);
    try {
      for (const job of history) {
        const nextChange = nextChangeOf(job, history);
        if (nextChange === 'edit' || nextChange === 'rollback')
          this.#bases.recordNextChange(reads.job, job, nextChange);
      }
    } catch {
      // An old version that is too large to decode must not hide the newer ones.
    }
    return history;
  }

  /**
   * Walks back from the version that has the reply's index. A rival may have written since, and a walk from the newest
   * version could put the rival's index on this older reply.
   */
  async #authored(live: string, history: Job[], reads: SideReads, signal: AbortSignal): Promise<string | undefined> {
    const job = history.find(({ index }) => index === live);
    if (!job) return undefined;
    const authored = lastAuthored(job, history);
    // Dispatched and periodic child jobs get no note: Terraform never manages them, and there can be thousands.
    return this.#notes && !job.isChild ? this.#notes.authoredIndex(job, authored, reads, signal) : authored.job.index;
  }
}
