// Extends a job's turn to other sidecars, with a lock on a Nomad variable.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import type { JobRequest } from '../../../clusters/nomad/api.ts';
import { type Lock, NotSent } from '../../../guard/contract.ts';
import { HttpError, MAY_BE_APPLIED, NoReply } from '../../../relay/http/message.ts';
import type { Grant, UnlockRetrier } from './unlock-retrier.ts';
import { describeFailure, type Variables } from './variables.ts';

/** The shortest TTL that Nomad allows. Nomad frees a crashed holder's lock after twice the TTL, plus LockDelay. */
const TTL_MS = 10_000;
const LEASE = { TTL: `${TTL_MS / 1000}s`, LockDelay: '1ms' };
const RENEW_MS = 3_000;
/** Nomad keeps no queue for a lock, and each try is a Raft write. A pause is between half of this and one and a half. */
const RETRY_MS = { first: 4, most: 20, growth: 1.1 };
/**
 * For this long a lock passes from one queued write to the next, which saves each of them three Raft writes. A lock that
 * had to be waited for is likely to be wanted again soon.
 */
const PASS_ON_MS = { free: 1_000, contended: 200 };
/** Then the queue leaves the lock free for the longest pause between two tries, so that a waiting sidecar finds it so. */
const YIELD_MS = 1.5 * RETRY_MS.most;
/** Nomad's words for a region in which nobody can take a lock, although it may well take a job. */
const NO_VARIABLES = /variable error: encrypt|all servers must be running version|No path to region/;

/** No wait would get this write its lock, and none was granted. */
export class LockUnavailable extends NotSent {
  readonly why: 'denied' | 'without-locks';
  readonly detail: string;

  constructor(why: LockUnavailable['why'], detail: string) {
    super('no-lock', `cannot take the job's lock: ${detail}`);
    this.why = why;
    this.detail = detail;
  }
}

export class JobLocks {
  readonly #variables: Variables;
  readonly #unlocks: UnlockRetrier;
  readonly #waitMs: number;

  constructor(variables: Variables, unlocks: UnlockRetrier, writeTimeoutMs: number) {
    this.#variables = variables;
    this.#unlocks = unlocks;
    // Half of --write-timeout may go to waiting for the lock, which leaves the other half for the write.
    this.#waitMs = Math.ceil(writeTimeoutMs / 2);
  }

  /** Throws NotSent if the lock cannot be had, or the HttpError that a write would get if Nomad cannot be reached. */
  async acquire(address: JobRequest, context: Context, hangUp: AbortSignal, deadline: AbortSignal): Promise<Lock> {
    const variable = this.#variables.of('locks', address, context);
    // With an id of our own, a lock whose grant was lost on the way can still be released.
    const grant = { job: address.job, variable, id: randomUUID() };
    const releaseAndFail = (cause: string): NotSent => {
      void this.#unlocks.release(grant);
      return noLock(cause);
    };
    // This timeout is checked only between tries: Nomad could grant a request that was cut short after we had released
    // its lock.
    const waited = AbortSignal.timeout(this.#waitMs);
    for (let pauseMs = RETRY_MS.first; ; pauseMs = Math.min(pauseMs * RETRY_MS.growth, RETRY_MS.most)) {
      const sentAt = performance.now();
      const reply = await variable('PUT', deadline, { 'lock-acquire': '' }, { Lock: { ID: grant.id, ...LEASE } }).catch(
        (error: Error) => {
          // The lock request may have been applied, but the caller's write was not, so the error must not say so.
          const cause = error.message.replace(MAY_BE_APPLIED, '');
          if (error instanceof NoReply) throw releaseAndFail(cause);
          throw error instanceof HttpError && error.status === 502 ? error : noLock(cause);
        },
      );
      const { status, body } = reply;
      if (status === 200)
        return new HeldJobLock(
          grant,
          this.#unlocks,
          sentAt,
          pauseMs === RETRY_MS.first ? PASS_ON_MS.free : PASS_ON_MS.contended,
        );
      if (status === 401 || status === 403) throw new LockUnavailable('denied', describeFailure(reply));
      // Before 1.7 Nomad takes the request for a write that lacks Items, and before 1.4 it has no such route.
      if ([400, 404, 405].includes(status) || (status >= 500 && NO_VARIABLES.test(body.toString())))
        throw new LockUnavailable('without-locks', describeFailure(reply));
      // After a server error Nomad may have granted the lock all the same. 409 means that another sidecar holds it.
      if (status >= 500) throw releaseAndFail(describeFailure(reply));
      if (status !== 409) throw noLock(describeFailure(reply));
      await sleep(pauseMs * (0.5 + Math.random()));
      if (hangUp.aborted) throw new NotSent('hung-up', "the caller hung up while waiting for the job's lock");
      if (waited.aborted) throw noLock(`another sidecar held it for ${this.#waitMs / 1000} s`);
    }
  }
}

/** A lock that this sidecar holds, and renews until it is released. */
class HeldJobLock implements Lock {
  readonly #grant: Grant;
  readonly #unlocks: UnlockRetrier;
  readonly #renewal: NodeJS.Timeout;
  /** When the last request that Nomad granted was sent. Nomad's own count starts no earlier. */
  #grantedAt: number;
  readonly #passesUntil: number;
  #isTakenOver = false;

  constructor(grant: Grant, unlocks: UnlockRetrier, grantedAt: number, passOnMs: number) {
    this.#passesUntil = performance.now() + passOnMs;
    this.#grant = grant;
    this.#unlocks = unlocks;
    this.#grantedAt = grantedAt;
    this.#renewal = setInterval(() => void this.#renew(), RENEW_MS);
  }

  get lost(): boolean {
    return this.#isTakenOver || performance.now() - this.#grantedAt > TTL_MS;
  }

  get mayPassOn(): boolean {
    return !this.lost && performance.now() < this.#passesUntil;
  }

  async release(isWantedNext = false): Promise<void> {
    clearInterval(this.#renewal);
    await this.#unlocks.release(this.#grant);
    if (isWantedNext) await sleep(YIELD_MS);
  }

  async #renew(): Promise<void> {
    const sentAt = performance.now();
    const signal = AbortSignal.timeout(RENEW_MS);
    const { variable, id } = this.#grant;
    const reply = await variable('PUT', signal, { 'lock-renew': '' }, { Lock: { ID: id } }).catch(() => undefined);
    if (reply?.status === 200) this.#grantedAt = sentAt;
    // Another sidecar has the lock (409), or has had it and deleted it (404).
    if (reply?.status === 409 || reply?.status === 404) {
      this.#isTakenOver = true;
      clearInterval(this.#renewal);
    }
  }
}

export function noLock(cause: string): NotSent {
  return new NotSent('no-lock', `cannot take the job's lock: ${cause}`);
}
