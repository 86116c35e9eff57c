// Tells the agent's own region from others, so that a job has one turn whether or not a request names its region.
import { LRUCache } from 'lru-cache';
import type { ObjectRef } from '../../guard/contract.ts';
import type { JobRef } from './identify-job.ts';
import type { SideReads } from './side-reads.ts';

const MAX_REGIONS = 256;

export class Regions {
  /**
   * Whether a region is the agent's own. The first answer is kept, even a guess: a second, different one would give a
   * job two turns at once.
   */
  readonly #isOwn = new LRUCache<string, Promise<boolean>>({ max: MAX_REGIONS });
  readonly #timeoutMs: number;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  async object(reads: SideReads, kind: string): Promise<ObjectRef> {
    const { region } = reads.job;
    if (region !== '' && !this.#isOwn.has(region)) this.#isOwn.set(region, this.#ask(reads));
    const isOwn = region === '' || (await this.#isOwn.get(region));
    return { cluster: isOwn ? 'nomad' : `nomad@${region}`, kind, id: jobName(reads.job) };
  }

  /** Compares lists of servers, which Nomad gives to any token. It shows its region's name only to some. */
  async #ask(reads: SideReads): Promise<boolean> {
    const deadline = AbortSignal.timeout(this.#timeoutMs);
    try {
      const [own, named] = await Promise.all([reads.servers('', deadline), reads.servers(reads.job.region, deadline)]);
      return own.some((server) => named.includes(server));
    } catch {
      // At worst the job now waits in the same queue as one of its name in another region, which is harmless.
      return true;
    }
  }
}

/**
 * Runs of replacement characters become one, since Go and Node write different numbers of them for bytes that are not
 * UTF-8.
 */
export function jobName({ namespace, id }: JobRef): string {
  return `${namespace}/${id.replace(/\ufffd+/g, '\ufffd')}`;
}
