// Finds the callers that Nomad is sure to refuse, so that no Raft writes are spent on locks for them.
import type { Context } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { ask, type JobRequest } from '../../../clusters/nomad/api.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import { tokenKey } from '../records/tokens.ts';

/** Nomad's own words. A gateway's 403 says nothing about what Nomad would do with a write. */
const REFUSAL = /^(rpc error: )*(Permission denied|ACL token (not found|expired))$/;

export class Callers {
  readonly #client: HttpClient;
  /** Refusals are never remembered, since a caller that has gained a right must not write without a lock. */
  readonly #admitted = new LRUCache<string, true>({ max: 1024, maxSize: 1024 * 1024, ttl: 60_000 });

  constructor(client: HttpClient) {
    this.#client = client;
  }

  /** Nomad shows a namespace to any caller with any right in it, the anonymous one included. False when in doubt. */
  async hasNoRights({ job, headers }: JobRequest, context: Context, signal: AbortSignal): Promise<boolean> {
    const { region, namespace } = job;
    const key = JSON.stringify([region, namespace, tokenKey(headers)]);
    if (this.#admitted.has(key)) return false;
    const reply = await ask(
      this.#client,
      { region, namespace, headers },
      { template: '/v1/namespace/{id}', id: namespace },
      { context, signal },
    ).catch(() => undefined);
    if (reply?.status === 403 && REFUSAL.test(reply.body.toString())) return true;
    if (reply) this.#admitted.set(key, true, { size: key.length });
    return false;
  }
}
