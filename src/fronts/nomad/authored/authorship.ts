// `--nomad-index authored`: from a live index to the one that clients are shown, and back.
import type { Job } from '../../../clusters/nomad/job.ts';
import type { Bases } from '../bases.ts';
import type { SideReads } from '../side-reads.ts';
import type { Notes } from '../multi-sidecar/notes.ts';
import { equal, type Json } from '../../../json/value.ts';
import { withCountsOf } from './counts.ts';
import { versionRead } from './earlier-counts.ts';
import { authoredSpec, beforeCountEdit, lastAuthored, nextChangeOf } from '../../../clusters/nomad/authored.ts';
import { SourceCache, type Sources } from '../../../clusters/nomad/sources.ts';

interface History {
  readonly jobs: readonly Job[];
  readonly sources: Sources;
}

export class Authorship {
  readonly sources = new SourceCache();
  readonly #notes: Notes | undefined;
  readonly #bases: Bases;

  constructor(notes: Notes | undefined, bases: Bases) {
    this.#notes = notes;
    this.#bases = bases;
  }

  /** The authored index to show in place of a live one. Undefined on any failure, which leaves the reply as it is. */
  async indexFor(live: string | undefined, reads: SideReads, signal: AbortSignal): Promise<string | undefined> {
    if (live === undefined || live === '0') return undefined;
    return this.#history(reads, signal)
      .then((history) => this.#authored(live, history, reads, signal))
      .catch(() => undefined);
  }

  /**
   * The version that a register which enforces `index` counts as having seen. A register keeps the counts that an
   * autoscaler has set since, so it counts as having seen those too. `remembered` gives the version from the ledger, for
   * when Nomad no longer keeps it.
   */
  async baseFor(
    { index, sent }: { index: string; sent: Json | undefined },
    live: Job,
    remembered: () => Job | undefined,
    reads: SideReads,
    signal: AbortSignal,
  ): Promise<Job | undefined> {
    const history = await this.#history(reads, signal);
    const { jobs, sources } = history;
    if ((await this.#authored(live.index, history, reads, signal)) === index) return live;
    const kept = jobs.find((job) => job.index === index);
    const base = kept ?? remembered();
    if (!base) return undefined;
    // Version numbers start again after a purge or a restore, so those in history may not continue a recorded job.
    const shown = nextChangeOf(base, jobs, sources);
    const noted = this.#bases.nextChangeOf(reads.job, base);
    const nextChange = kept ? (shown ?? noted) : (noted ?? shown);
    // After a rollback one authored index has stood for two specs, and there is no telling which this caller saw.
    if (nextChange === 'rollback' || nextChange === undefined) return undefined;
    // An edit that has left the history, and no trace in the rest of the spec, may have been of any count.
    if (!kept && nextChange === 'edit' && equal(authoredSpec(base), authoredSpec(live))) return base;
    const read = versionRead(sent, jobs);
    const countsFrom = (group: Json | undefined): Job => {
      const beforeEdit = beforeCountEdit(group, base, jobs, sources);
      return beforeEdit ? (read ?? beforeEdit) : live;
    };
    return { ...base, spec: withCountsOf(base.spec, countsFrom) };
  }

  /** Reads the history and records the change after each version, since queued writes soon push their base out of it. */
  async #history(reads: SideReads, signal: AbortSignal): Promise<History> {
    const jobs = await reads.history(signal);
    const sources = await this.sources.of(jobs, reads, signal);
    try {
      for (const job of jobs) {
        const nextChange = nextChangeOf(job, jobs, sources);
        if (nextChange === 'edit' || nextChange === 'rollback')
          this.#bases.recordNextChange(reads.job, job, nextChange);
      }
    } catch {
      // An old version that is too large to decode must not hide the newer ones.
    }
    return { jobs, sources };
  }

  /**
   * Walks back from the version that has the reply's index. A rival may have written since, and a walk from the newest
   * version could put the rival's index on this older reply.
   */
  async #authored(
    live: string,
    { jobs, sources }: History,
    reads: SideReads,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const job = jobs.find(({ index }) => index === live);
    if (!job) return undefined;
    const authored = lastAuthored(job, jobs, sources);
    // Dispatched and periodic child jobs get no note: Terraform never manages them, and there can be thousands.
    return this.#notes && !job.isChild ? this.#notes.authoredIndex(job, authored, reads, signal) : authored.job.index;
  }
}
