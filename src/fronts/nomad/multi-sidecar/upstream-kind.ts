// Finds out whether a job's lock is any use on this upstream, which may be a Nomad of any release or another sidecar.
import type { Context } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import { header, type HttpReply, type HttpRequest, withoutHeaders } from '../../../relay/http/message.ts';
import { tokenKey } from '../records/tokens.ts';
import { INDEX_HEADER } from '../replies.ts';
import { lacksLocks, losesUpdates, readServerVersions } from '../server-versions.ts';

/** `on` in a request asks for what `--nomad-shared` does. In the answer to a probe, it says that the sidecar takes locks. */
export const SHARED_HEADER = 'Specgate-Nomad-Shared';
/** Nomad ignores this value of the index header. Every release of specgate refuses it, in its own name. */
const PROBE = 'probe';
const PROBE_ANSWER: HttpReply = {
  status: 400,
  headers: [SHARED_HEADER, 'on'],
  body: Buffer.from('specgate: this sidecar takes the locks of jobs'),
};

/** A Nomad that hides its version from the caller counts as `racy`. */
export type UpstreamKind = 'racy' | 'atomic' | 'without-locks' | 'locking-sidecar' | 'other-sidecar';

/** The answer of a sidecar that takes locks, if this request is another's probe. */
export function answerToProbe({ headers }: HttpRequest): HttpReply | undefined {
  return header(headers, 'specgate-nomad-index') === PROBE ? PROBE_ANSWER : undefined;
}

export class UpstreamKinds {
  readonly #client: HttpClient;
  /** By region and token, since only some tokens may see the servers' version. An upgrade counts within a minute. */
  readonly #known = new LRUCache<string, Promise<UpstreamKind>>({ max: 1024, maxSize: 1024 * 1024, ttl: 60_000 });

  constructor(client: HttpClient) {
    this.#client = client;
  }

  /** Never rejects. */
  of(address: JobRequest, context: Context, signal: AbortSignal): Promise<UpstreamKind> {
    const key = JSON.stringify([address.job.region, tokenKey(address.headers)]);
    let kind = this.#known.get(key);
    if (!kind) this.#known.set(key, (kind = this.#ask(key, address, context, signal)), { size: key.length });
    return kind;
  }

  async #ask(key: string, { job, headers }: JobRequest, context: Context, signal: AbortSignal): Promise<UpstreamKind> {
    const callers = withoutHeaders(headers, new Set([INDEX_HEADER.toLowerCase()]));
    const get = (target: string, template: string, more: string[] = []): Promise<HttpReply> =>
      this.#client.fetch({ method: 'GET', target, headers: [...callers, ...more] }, { context, template, signal });
    const [probed, versions] = await Promise.all([
      get('/v1/job/specgate-probe', '/v1/job/{id}', [INDEX_HEADER, PROBE]).catch(() => undefined),
      readServerVersions((path) => get(path, path), job.region || undefined).catch(() => []),
    ]);
    if (!probed || probed.status >= 500) this.#known.delete(key);
    return kindOf(probed, versions);
  }
}

function kindOf(probed: HttpReply | undefined, versions: readonly string[]): UpstreamKind {
  if (probed?.status === 400 && probed.body.toString().startsWith('specgate: ')) {
    return header(probed.headers, SHARED_HEADER.toLowerCase()) ? 'locking-sidecar' : 'other-sidecar';
  }
  if (versions.some(lacksLocks)) return 'without-locks';
  return versions.length > 0 && !versions.some(losesUpdates) ? 'atomic' : 'racy';
}
