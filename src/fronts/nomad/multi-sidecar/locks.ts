// Extends a job's turn to other sidecars, with a lock on a Nomad variable.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { type Lock, NotSent } from '../../../guard/contract.ts';
import { MAY_BE_APPLIED, NoReply } from '../../../relay/http/message.ts';
import type { Address } from '../identify-job.ts';
import type { Callers } from './callers.ts';
import type { Grant, Releases } from './releases.ts';
import { describeFailure, type Variables } from './variables.ts';

/** The shortest TTL that Nomad allows. Nomad frees a crashed holder's lock after twice the TTL, plus LockDelay. */
const TTL_MS = 10_000;
const LEASE = { TTL: `${TTL_MS / 1000}s`, LockDelay: '1ms' };
const RENEW_MS = 3_000;
/** Nomad keeps no queue for a lock, and each try is a Raft write. */
const RETRY_MS = { first: 4, most: 250, growth: 1.1 };

const NOT_NEEDED: Lock = { lost: false, release: () => Promise.resolve() };

export class Locks {
  readonly #variables: Variables;
  readonly #callers: Callers;
  readonly #releases: Releases;
  readonly #waitMs: number;

  constructor(variables: Variables, callers: Callers, releases: Releases, writeTimeoutMs: number) {
    this.#variables = variables;
    this.#callers = callers;
    this.#releases = releases;
    // Half of --write-timeout may go to waiting for the lock, which leaves the other half for the write.
    this.#waitMs = Math.ceil(writeTimeoutMs / 2);
  }

  /** Throws NotSent if the lock cannot be had. */
  async acquire(address: Address, context: Context, hangUp: AbortSignal, deadline: AbortSignal): Promise<Lock> {
    // Such a write still goes to Nomad, so that its caller gets Nomad's own refusal.
    if (await this.#callers.hasNoRights(address, context, deadline)) return NOT_NEEDED;
    const { job, headers } = address;
    const variable = this.#variables.of('locks', job, context, headers);
    // With an id of our own, a lock whose grant was lost on the way can still be released.
    const grant = { job, variable, id: randomUUID() };
    const releaseAndFail = (cause: string): NotSent => {
      void this.#releases.release(grant);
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
          throw error instanceof NoReply ? releaseAndFail(cause) : noLock(cause);
        },
      );
      if (reply.status === 200) return new Lease(grant, this.#releases, sentAt);
      // After a server error Nomad may have granted the lock all the same. 409 means that another sidecar holds it.
      if (reply.status >= 500) throw releaseAndFail(describeFailure(reply));
      if (reply.status !== 409) throw noLock(describeFailure(reply));
      await sleep(pauseMs * (0.5 + Math.random()));
      if (hangUp.aborted) throw new NotSent('hung-up', "the caller hung up while waiting for the job's lock");
      if (waited.aborted) throw noLock(`another sidecar held it for ${this.#waitMs / 1000} s`);
    }
  }

  /** Gives the unfinished releases a last moment, and logs those that remain. */
  drain(): Promise<void> {
    return this.#releases.drain();
  }
}

/** A lock that this sidecar holds, and renews until it is released. */
class Lease implements Lock {
  readonly #grant: Grant;
  readonly #releases: Releases;
  readonly #renewal: NodeJS.Timeout;
  /** When the last request that Nomad granted was sent. Nomad's own count starts no earlier. */
  #grantedAt: number;
  #isTakenOver = false;

  constructor(grant: Grant, releases: Releases, grantedAt: number) {
    this.#grant = grant;
    this.#releases = releases;
    this.#grantedAt = grantedAt;
    this.#renewal = setInterval(() => void this.#renew(), RENEW_MS);
  }

  get lost(): boolean {
    return this.#isTakenOver || performance.now() - this.#grantedAt > TTL_MS;
  }

  release(): Promise<void> {
    clearInterval(this.#renewal);
    return this.#releases.release(this.#grant);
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

function noLock(cause: string): NotSent {
  return new NotSent('no-lock', `cannot take the job's lock: ${cause}`);
}
