// `--nomad-index authored`: from a live index to the one that clients are shown, and back.
import type { Job } from '../job.ts';
import type { Reader } from '../reader.ts';
import type { Notes } from '../shared/notes.ts';
import { withCountsOf } from './counts.ts';
import { lastAuthored, standsAlone } from './history.ts';

export class Authorship {
  readonly #notes: Notes | undefined;

  constructor(notes: Notes | undefined) {
    this.#notes = notes;
  }

  /** What to show for the index in a reply. Undefined, whatever the cause, leaves the reply alone. */
  async indexFor(live: string | undefined, reader: Reader, signal: AbortSignal): Promise<string | undefined> {
    if (live === undefined || live === '0') return undefined;
    try {
      return await this.#authored(live, await reader.history(signal), reader, signal);
    } catch {
      return undefined;
    }
  }

  /** The version that a write which enforces `index` counts as having seen. */
  async baseFor(index: string, live: Job, reader: Reader, signal: AbortSignal): Promise<Job | undefined> {
    const history = await reader.history(signal);
    if ((await this.#authored(live.index, history, reader, signal)) === index) return live;
    const base = history.find((job) => job.index === index);
    return base && standsAlone(base, history) ? { ...base, spec: withCountsOf(live, base.spec) } : undefined;
  }

  /** Starts at the entry with that very index. From the newest, a rival's index could end up on an older body. */
  async #authored(live: string, history: Job[], reader: Reader, signal: AbortSignal): Promise<string | undefined> {
    const job = history.find(({ index }) => index === live);
    if (!job) return undefined;
    const authored = lastAuthored(job, history);
    // No file describes a child, and a parent may launch thousands.
    return this.#notes && !job.isChild ? this.#notes.settle(job, authored, reader, signal) : authored.job.index;
  }
}
