// Tells the agent's own region from others, so that a job has one turn whether or not a request names its region.
import { LRUCache } from 'lru-cache';
import type { ObjectRef } from '../../guard/contract.ts';
import type { JobRef } from './identify-job.ts';
import type { Reader } from './side-reads.ts';

const MAX_REGIONS = 256;

export class Regions {
  /** The first answer stands, even a guess: a second, different one would give a job two turns at once. */
  readonly #isOwn = new LRUCache<string, Promise<boolean>>({ max: MAX_REGIONS });
  readonly #timeoutMs: number;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  async object(reader: Reader, kind: string): Promise<ObjectRef> {
    const { region } = reader.job;
    if (region !== '' && !this.#isOwn.has(region)) this.#isOwn.set(region, this.#ask(reader));
    const isOwn = region === '' || (await this.#isOwn.get(region));
    return { cluster: isOwn ? 'nomad' : `nomad@${region}`, kind, id: jobName(reader.job) };
  }

  /** The agent shows its region's name only to some tokens, but the servers of any region to all. */
  async #ask(reader: Reader): Promise<boolean> {
    const deadline = AbortSignal.timeout(this.#timeoutMs);
    try {
      const [own, named] = await Promise.all([
        reader.servers('', deadline),
        reader.servers(reader.job.region, deadline),
      ]);
      return own.some((server) => named.includes(server));
    } catch {
      // Sharing a turn with a namesake is harmless.
      return true;
    }
  }
}

/** Go and Node put different numbers of replacement characters for bytes that are not UTF-8. */
export function jobName({ namespace, id }: JobRef): string {
  return `${namespace}/${id.replace(/\ufffd+/g, '\ufffd')}`;
}
