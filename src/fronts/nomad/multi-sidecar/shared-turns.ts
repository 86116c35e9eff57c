// Decides whether a write takes its job's lock, and what becomes of one that cannot.
import type { Context } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { ask, callerFor, type JobRequest } from '../../../clusters/nomad/api.ts';
import type { Lock } from '../../../guard/contract.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import { header, HttpError } from '../../../relay/http/message.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { tokenKey } from '../records/tokens.ts';
import { type JobLocks, LockUnavailable, noLock } from './locks.ts';
import { SHARED_HEADER, type UpstreamKinds } from './upstream-kind.ts';

/** Nomad's own words. A gateway's 403 says nothing about what Nomad would do with a write. */
const REFUSAL = /^(rpc error: )*(Permission denied|ACL token (not found|expired))$/;

/**
 * Why a write goes without the lock: Nomad needs none, has none, or is going to refuse the write; the token may not
 * take it; the next sidecar on the way to Nomad sees to it; or `--no-nomad-shared` is given.
 */
export type NoLockReason = 'atomic' | 'without-locks' | 'no-rights' | 'denied' | 'next-sidecar' | 'off';

export interface JobLock extends Lock {
  readonly absent?: NoLockReason;
}

export interface SharedTurnsOptions {
  /** `--nomad-shared`: a write that cannot take the lock is not sent. */
  readonly isRequired: boolean;
  readonly hasOwnToken: boolean;
  /** `run` checks a write that had no lock and fails if an edit was lost, so it need not warn. */
  readonly isRun: boolean;
}

export class SharedTurns {
  readonly #locks: JobLocks;
  readonly #client: HttpClient;
  readonly #upstreams: UpstreamKinds;
  readonly #log: Logger;
  readonly #options: SharedTurnsOptions;
  readonly #warnedTokens = new LRUCache<string, true>({ max: 1024, ttl: 3_600_000 });
  /** Refusals are never remembered, since a caller that has gained a right must not write without a lock. */
  readonly #admitted = new LRUCache<string, true>({ max: 1024, maxSize: 1024 * 1024, ttl: 60_000 });

  constructor(locks: JobLocks, client: HttpClient, upstreams: UpstreamKinds, log: Logger, options: SharedTurnsOptions) {
    this.#locks = locks;
    this.#client = client;
    this.#upstreams = upstreams;
    this.#log = log;
    this.#options = options;
  }

  isRequiredFor({ headers }: JobRequest): boolean {
    return this.#options.isRequired || header(headers, SHARED_HEADER.toLowerCase()) === 'on';
  }

  /** Throws if the write must not be sent. */
  async acquire(address: JobRequest, context: Context, hangUp: AbortSignal, deadline: AbortSignal): Promise<JobLock> {
    const isRequired = this.isRequiredFor(address);
    const upstream = await this.#upstreams.of(address, context, deadline);
    // In a chain only the sidecar nearest to Nomad locks. Otherwise it would wait for the lock that this one holds.
    if (upstream === 'locking-sidecar' || (upstream === 'other-sidecar' && !isRequired)) return without('next-sidecar');
    if ((upstream === 'atomic' || upstream === 'without-locks') && !isRequired) return without(upstream);

    // A caller without rights gets Nomad's own refusal, and the sidecar's token spends no Raft writes on it.
    const hasNoRights = (): Promise<boolean> => this.#hasNoRights(address, context, deadline);
    if (this.#options.hasOwnToken && (await hasNoRights())) return without('no-rights');
    try {
      return await this.#locks.acquire(address, context, hangUp, deadline);
    } catch (error) {
      if (error instanceof HttpError && isRequired) throw noLock(error.message);
      if (!(error instanceof LockUnavailable)) throw error;
      if (error.why === 'denied' && (await hasNoRights())) return without('no-rights');
      if (isRequired) throw error;
      if (error.why === 'denied') this.#warnOnce(address, error.detail);
      return without(error.why);
    }
  }

  /** Nomad shows a namespace to any caller with any right in it, the anonymous one included. False when in doubt. */
  async #hasNoRights(address: JobRequest, context: Context, signal: AbortSignal): Promise<boolean> {
    const caller = callerFor(address);
    const key = JSON.stringify([caller.region, caller.namespace, tokenKey(caller.headers)]);
    if (this.#admitted.has(key)) return false;
    const call = { template: '/v1/namespace/{id}', id: caller.namespace };
    const reply = await ask(this.#client, caller, call, { context, signal }).catch(() => undefined);
    if (reply?.status === 403 && REFUSAL.test(reply.body.toString())) return true;
    if (reply) this.#admitted.set(key, true, { size: key.length });
    return false;
  }

  #warnOnce({ headers }: JobRequest, cause: string): void {
    const token = this.#options.hasOwnToken ? '' : (tokenKey(headers) ?? '');
    if (this.#warnedTokens.has(token)) return;
    this.#warnedTokens.set(token, true);
    this.#log[this.#options.isRun ? 'info' : 'warn']({ front: 'nomad', cause }, "writes go without the job's lock");
  }
}

function without(absent: NoLockReason): JobLock {
  return { absent, lost: false, release: () => Promise.resolve() };
}
