// The calls on config objects of which a deploy lock, its queue and its records are made.
import { createHash } from 'node:crypto';
import type { HttpClient } from '../../relay/http/client.ts';
import { header } from '../../relay/http/message.ts';
import { idleSince, OWN_CALL_HEADER } from '../../release/lock-contract.ts';
import { classify } from './answers.ts';
import { Daemon, decode, refusal } from './daemon.ts';

const HASH_CHARS = 24;

export interface Config {
  readonly ID: string;
  readonly Version: { readonly Index: number };
  readonly UpdatedAt: string;
  readonly Spec: { readonly Name: string; readonly Labels?: Record<string, string>; readonly Data?: string };
  /** Ours: the time since `UpdatedAt`, by the daemon's clock. */
  readonly idleMs?: number;
}

export class LockConfigs {
  readonly #client: HttpClient;

  constructor(client: HttpClient) {
    this.#client = client;
  }

  /** The filter `name` matches a prefix. */
  async list(filters: Record<string, string[]>, signal: AbortSignal): Promise<Config[]> {
    const query = { filters: JSON.stringify(filters) };
    const reply = await this.#daemon(signal).call({ route: 'GET /configs', query });
    const date = header(reply.headers, 'date');
    return decode<Config[]>(reply).map((config) => ({
      ...config,
      idleMs: idleSince(Date.parse(config.UpdatedAt), date),
    }));
  }

  /** Resolves to the id, or to undefined if the name is taken. Swarm refuses a config with no data. */
  async create(
    name: string,
    labels: Record<string, string>,
    data: string | Buffer,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const body = {
      Name: name,
      Labels: labels,
      Data: (typeof data === 'string' ? Buffer.from(`${data}\n`) : data).toString('base64'),
    };
    const reply = await this.#daemon(signal).call({ route: 'POST /configs/create', body });
    return reply.status === 409 ? undefined : decode<{ ID: string }>(reply).ID;
  }

  /** False if the config has changed or gone since it was read. The version moves even if the labels stay the same. */
  async relabel({ ID, Version, Spec }: Config, labels: Record<string, string>, signal: AbortSignal): Promise<boolean> {
    const reply = await this.#daemon(signal).call({
      route: 'POST /configs/{id}/update',
      id: ID,
      query: { version: String(Version.Index) },
      body: { Name: Spec.Name, Labels: labels },
    });
    const { status } = classify(reply);
    if (status !== 'applied' && status !== 'stale' && reply.status !== 404) throw refusal(reply);
    return status === 'applied';
  }

  /** False if the config had gone. */
  async remove(id: string, signal: AbortSignal): Promise<boolean> {
    const reply = await this.#daemon(signal).call({ route: 'DELETE /configs/{id}', id });
    if (reply.status >= 300 && reply.status !== 404) throw refusal(reply);
    return reply.status !== 404;
  }

  #daemon(signal: AbortSignal): Daemon {
    return new Daemon(this.#client, { signal, headers: [OWN_CALL_HEADER, '1'] });
  }
}

export function hashOf(name: string): string {
  return createHash('sha256').update(name).digest('hex').slice(0, HASH_CHARS);
}
