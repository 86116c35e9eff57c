// `--nomad-index authored`: from a live index to the one that clients are shown, and back.
import type { Job } from '../job.ts';
import type { Memory } from '../bases.ts';
import type { Reader } from '../side-reads.ts';
import type { Notes } from '../multi-sidecar/notes.ts';
import { lastAuthored, mayBeRolledBack, sequelOf } from './history.ts';

export class Authorship {
  readonly #notes: Notes | undefined;
  readonly #memory: Memory;

  constructor(notes: Notes | undefined, memory: Memory) {
    this.#notes = notes;
    this.#memory = memory;
  }

  /** What to show for the index in a reply. Undefined, whatever the cause, leaves the reply alone. */
  async indexFor(live: string | undefined, reader: Reader, signal: AbortSignal): Promise<string | undefined> {
    if (live === undefined || live === '0') return undefined;
    try {
      return await this.#authored(live, await this.#history(reader, signal), reader, signal);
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
    reader: Reader,
    signal: AbortSignal,
  ): Promise<Job | undefined> {
    const history = await this.#history(reader, signal);
    if ((await this.#authored(live.index, history, reader, signal)) === index) return live;
    const kept = history.find((job) => job.index === index);
    const base = kept ?? remembered();
    if (!base) return undefined;
    // Version numbers start again after a purge or a restore, so those in history may not follow a remembered job.
    const [shown, noted] = [sequelOf(base, history), this.#memory.sequelOf(reader.job, base)];
    const sequel = kept ? (shown ?? noted) : (noted ?? shown);
    // After a rollback there is no telling which of the two specs this caller saw.
    const isAmbiguous = sequel === 'rollback' || (sequel === undefined && mayBeRolledBack(base));
    return isAmbiguous ? undefined : base;
  }

  /** Reads the history, and remembers what followed each version: a queue of writes soon pushes their base out. */
  async #history(reader: Reader, signal: AbortSignal): Promise<Job[]> {
    const history = await reader.history(signal);
    try {
      for (const job of history) {
        const sequel = sequelOf(job, history);
        if (sequel === 'edit' || sequel === 'rollback') this.#memory.markSequel(reader.job, job, sequel);
      }
    } catch {
      // An old version that is too large to decode must not hide the newer ones.
    }
    return history;
  }

  /** Starts at the entry with that very index. From the newest, a rival's index could end up on an older body. */
  async #authored(live: string, history: Job[], reader: Reader, signal: AbortSignal): Promise<string | undefined> {
    const job = history.find(({ index }) => index === live);
    if (!job) return undefined;
    const authored = lastAuthored(job, history);
    // Dispatched and periodic child jobs get no note: Terraform never manages them, and there can be thousands.
    return this.#notes && !job.isChild ? this.#notes.settle(job, authored, reader, signal) : authored.job.index;
  }
}
