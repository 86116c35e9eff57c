// Tells the agent's own region from others, so that a job has one turn whether or not a request names its region.
import type { Context } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import type { ObjectRef } from '../../guard/contract.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { Subject } from '../../release/record.ts';
import { ask, type Caller, callerFor, type JobRef, type JobRequest } from './api.ts';

const MAX_REGIONS = 256;

export class Regions {
  /**
   * Whether a region is the agent's own. The first answer is kept, even a guess: a second, different one would give a
   * job two turns at once.
   */
  readonly #isOwn = new LRUCache<string, Promise<boolean>>({ max: MAX_REGIONS });
  readonly #client: HttpClient;
  readonly #timeoutMs: number;

  constructor(client: HttpClient, timeoutMs: number) {
    this.#client = client;
    this.#timeoutMs = timeoutMs;
  }

  async object(address: JobRequest, kind: string, context?: Context): Promise<ObjectRef> {
    const { region } = address.job;
    if (region !== '' && !this.#isOwn.has(region)) this.#isOwn.set(region, this.#ask(callerFor(address), context));
    const isOwn = region === '' || (await this.#isOwn.get(region));
    return { cluster: isOwn ? 'nomad' : `nomad@${region}`, kind, id: jobName(address.job) };
  }

  /** Compares lists of servers, which Nomad gives to any token. It shows its region's name only to some. */
  async #ask(caller: Caller, context: Context | undefined): Promise<boolean> {
    const options = { context, signal: AbortSignal.timeout(this.#timeoutMs) };
    const servers = async (region: string): Promise<string[]> => {
      const { body } = await ask(this.#client, { ...caller, region }, { template: '/v1/status/peers' }, options);
      return JSON.parse(body.toString()) as string[];
    };
    try {
      const [own, named] = await Promise.all([servers(''), servers(caller.region)]);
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

export function jobSubject(job: JobRef): Subject {
  return { kind: 'job', name: job.namespace === 'default' ? job.id : jobName(job) };
}
