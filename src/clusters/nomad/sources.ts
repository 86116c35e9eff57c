// What the stored sources of a job's versions say about who wrote them. A scale copies the source of the version before.
import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { LRUCache } from 'lru-cache';
import { pick } from '../../json/in-place.ts';
import type { JobReads } from './job-reads.ts';
import type { Job } from './job.ts';
import { undoneIndex } from './undo-mark.ts';

export interface Source {
  /** Equal for the same file and variables. Absent if Nomad has no source. */
  readonly digest?: string;
  /** The JobModifyIndex of the version that specgate undid by registering this source. */
  readonly undid?: string;
}

/** By the number of the version. */
export type Sources = ReadonlyMap<number, Source>;

export class SourceCache {
  readonly #known = new LRUCache<string, Source>({ max: 4096 });

  /** Reads each version's source only once. Rejects if Nomad does not give one that it has. */
  async of(history: readonly Job[], reads: Pick<JobReads, 'submission'>, signal: AbortSignal): Promise<Sources> {
    const read = async ({ version, region, index, submitTime }: Job): Promise<[number, Source]> => {
      // An index names one write in its region, and SubmitTime tells apart those before and after a restore.
      const key = `${region} ${index} ${submitTime}`;
      const source = this.#known.get(key) ?? summaryOf(await reads.submission(version, signal));
      this.#known.set(key, source);
      return [version, source];
    };
    // A source is of use only beside that of the version before or after it.
    const paired = history.filter((job) => history.some(({ version }) => Math.abs(version - job.version) === 1));
    // Each read listens to the signal, and Node takes more than ten listeners for a leak.
    setMaxListeners(0, signal);
    return new Map(await Promise.all(paired.map(read)));
  }
}

function summaryOf(submission: Buffer | undefined): Source {
  if (!submission) return {};
  const { source, variables, variableflags } = pick(submission, 'source', 'variables', 'variableflags');
  // Nomad writes the keys of a map in any order.
  const flags = Object.entries((JSON.parse(variableflags?.bytes.toString() ?? 'null') as object | null) ?? {});
  const hash = createHash('sha256').update(JSON.stringify(flags.sort(([a], [b]) => (a < b ? -1 : 1))));
  for (const part of [source, variables]) hash.update(part?.bytes ?? '');
  return { digest: hash.digest('base64'), undid: undoneIndex(submission) };
}
