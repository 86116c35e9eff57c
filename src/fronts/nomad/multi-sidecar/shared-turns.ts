// Decides whether a write takes its job's lock, and what becomes of one that cannot.
import type { Context } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import type { Lock } from '../../../guard/contract.ts';
import { header, HttpError } from '../../../relay/http/message.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { tokenKey } from '../records/tokens.ts';
import type { Callers } from './callers.ts';
import { type JobLocks, LockUnavailable, noLock } from './locks.ts';
import { SHARED_HEADER, type UpstreamKinds } from './upstream-kind.ts';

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
  readonly #callers: Callers;
  readonly #upstreams: UpstreamKinds;
  readonly #log: Logger;
  readonly #options: SharedTurnsOptions;
  readonly #warnedTokens = new LRUCache<string, true>({ max: 1024, ttl: 3_600_000 });

  constructor(locks: JobLocks, callers: Callers, upstreams: UpstreamKinds, log: Logger, options: SharedTurnsOptions) {
    this.#locks = locks;
    this.#callers = callers;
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
    const hasNoRights = (): Promise<boolean> => this.#callers.hasNoRights(address, context, deadline);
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
