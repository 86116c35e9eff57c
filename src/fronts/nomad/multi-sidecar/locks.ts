// Extends a job's turn to other sidecars, with a lock on a Nomad variable.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { type Lock, NotSent } from '../../../guard/contract.ts';
import { MAY_BE_APPLIED } from '../../../relay/http/message.ts';
import type { Address } from '../identify-job.ts';
import { digits, pick } from '../../../json/in-place.ts';
import { describeFailure, type Variable, type Variables } from './variables.ts';

/** The shortest TTL that Nomad allows. Nomad frees a crashed holder's lock after twice the TTL, plus LockDelay. */
const TTL_MS = 10_000;
const LEASE = { TTL: `${TTL_MS / 1000}s`, LockDelay: '1ms' };
const RENEW_MS = 3_000;
/** Nomad keeps no queue for a lock, and each try is a Raft write. */
const RETRY_MS = { first: 4, most: 250, growth: 1.1 };

interface LockId {
  readonly ID: string;
}

export class Locks {
  readonly #variables: Variables;
  readonly #waitMs: number;

  constructor(variables: Variables, writeTimeoutMs: number) {
    this.#variables = variables;
    // Half of --write-timeout may go to waiting for the lock, which leaves the other half for the write.
    this.#waitMs = Math.ceil(writeTimeoutMs / 2);
  }

  /** Throws NotSent if the lock cannot be had. */
  async acquire(
    { job, headers }: Address,
    context: Context,
    hangUp: AbortSignal,
    deadline: AbortSignal,
  ): Promise<Lock> {
    const variable = this.#variables.of('locks', job, context, headers);
    // With an id of our own, a lock whose grant was lost on the way can still be released.
    const Lock = { ID: randomUUID() };
    const releaseAndFail = (cause: string): NotSent => {
      release(variable, Lock).catch(() => undefined);
      return noLock(cause);
    };
    // This timeout is checked only between tries: Nomad could grant a request that was cut short after we had released
    // its lock.
    const waited = AbortSignal.timeout(this.#waitMs);
    for (let pauseMs = RETRY_MS.first; ; pauseMs = Math.min(pauseMs * RETRY_MS.growth, RETRY_MS.most)) {
      const sentAt = performance.now();
      const reply = await variable('PUT', deadline, { 'lock-acquire': '' }, { Lock: { ...Lock, ...LEASE } }).catch(
        (error: Error) => {
          // The lock request may have been applied, but the caller's write was not, so the error must not say so.
          throw releaseAndFail(error.message.replace(MAY_BE_APPLIED, ''));
        },
      );
      if (reply.status === 200) return new Lease(variable, Lock, sentAt);
      // After a server error Nomad may have granted the lock all the same. 409 means that another sidecar holds it.
      if (reply.status >= 500) throw releaseAndFail(describeFailure(reply));
      if (reply.status !== 409) throw noLock(describeFailure(reply));
      await sleep(pauseMs * (0.5 + Math.random()));
      if (hangUp.aborted) throw new NotSent('hung-up', "the caller hung up while waiting for the job's lock");
      if (waited.aborted) throw noLock(`another sidecar held it for ${this.#waitMs / 1000} s`);
    }
  }
}

/** A lock that this sidecar holds, and renews until it is released. */
class Lease implements Lock {
  readonly #variable: Variable;
  readonly #id: LockId;
  readonly #renewal: NodeJS.Timeout;
  /** When the last request that Nomad granted was sent. Nomad's own count starts no earlier. */
  #grantedAt: number;
  #isTakenOver = false;

  constructor(variable: Variable, id: LockId, grantedAt: number) {
    this.#variable = variable;
    this.#id = id;
    this.#grantedAt = grantedAt;
    this.#renewal = setInterval(() => void this.#renew(), RENEW_MS);
  }

  get lost(): boolean {
    return this.#isTakenOver || performance.now() - this.#grantedAt > TTL_MS;
  }

  release(): Promise<void> {
    clearInterval(this.#renewal);
    return release(this.#variable, this.#id);
  }

  async #renew(): Promise<void> {
    const sentAt = performance.now();
    const signal = AbortSignal.timeout(RENEW_MS);
    const reply = await this.#variable('PUT', signal, { 'lock-renew': '' }, { Lock: this.#id }).catch(() => undefined);
    if (reply?.status === 200) this.#grantedAt = sentAt;
    // Another sidecar has the lock (409), or has had it and deleted it (404).
    if (reply?.status === 409 || reply?.status === 404) {
      this.#isTakenOver = true;
      clearInterval(this.#renewal);
    }
  }
}

/**
 * Releases the lock and deletes its variable. Deleting leaves nothing behind for a job id that somebody made up, and
 * gives other sidecars a moment to take the lock.
 */
async function release(variable: Variable, Lock: LockId): Promise<void> {
  const signal = AbortSignal.timeout(RENEW_MS);
  const { status, body } = await variable('PUT', signal, { 'lock-release': '' }, { Lock });
  const cas = digits(pick(body, 'modifyindex').modifyindex);
  if (status === 200 && cas) await variable('DELETE', signal, { cas });
}

function noLock(cause: string): NotSent {
  return new NotSent('no-lock', `cannot take the job's lock: ${cause}`);
}
