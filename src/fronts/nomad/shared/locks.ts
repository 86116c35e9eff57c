// Extends a job's turn to other sidecars, with a lock on a Nomad variable.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { type Lock, Refusal } from '../../../guard/write.ts';
import type { JobRef } from '../address.ts';
import { digits, pick } from '../slices.ts';
import { failure, type Variable, type Variables } from './variables.ts';

/** The shortest that Nomad allows. It frees a crashed holder's lock after twice the TTL, plus the delay. */
const LEASE = { TTL: '10s', LockDelay: '1ms' };
const RENEW_MS = 3_000;
/** Nomad keeps no queue for a lock, and each try is a Raft write. */
const RETRY_MS = { first: 4, most: 250, growth: 1.1 };

export class Locks {
  readonly #variables: Variables;
  readonly #waitMs: number;

  constructor(variables: Variables, writeTimeoutMs: number) {
    this.#variables = variables;
    // The other half is for the write.
    this.#waitMs = Math.ceil(writeTimeoutMs / 2);
  }

  /** Throws a Refusal if it cannot be had. */
  async acquire(job: JobRef, context: Context, hangUp: AbortSignal, deadline: AbortSignal): Promise<Lock> {
    const variable = this.#variables.of('locks', job, context);
    // With an id of our own, a lock whose grant was lost on the way can still be released.
    const Lock = { ID: randomUUID() };
    const giveUp = (cause: string): Refusal => {
      release(variable, Lock).catch(() => undefined);
      return refusal(cause);
    };
    // It ends the wait only between tries. One that was cut short could be granted after its release.
    const patience = AbortSignal.timeout(this.#waitMs);
    for (let pauseMs = RETRY_MS.first; ; pauseMs = Math.min(pauseMs * RETRY_MS.growth, RETRY_MS.most)) {
      const reply = await variable('PUT', deadline, { 'lock-acquire': '' }, { Lock: { ...Lock, ...LEASE } }).catch(
        (error: Error) => {
          throw giveUp(error.message.replace(/; the request may.*/, ''));
        },
      );
      if (reply.status === 200) break;
      if (reply.status !== 409) throw (reply.status < 500 ? refusal : giveUp)(failure(reply));
      await sleep(pauseMs * (0.5 + Math.random()));
      if (hangUp.aborted) throw new Refusal('hung-up', "the caller hung up while waiting for the job's lock");
      if (patience.aborted) throw refusal(`another sidecar held it for ${this.#waitMs / 1000} s`);
    }
    const renewal = setInterval(() => {
      variable('PUT', AbortSignal.timeout(RENEW_MS), { 'lock-renew': '' }, { Lock }).catch(() => undefined);
    }, RENEW_MS);
    return {
      lost: false,
      release() {
        clearInterval(renewal);
        return release(variable, Lock);
      },
    };
  }
}

/** Deleting leaves nothing behind for an id that somebody made up, and gives other sidecars a moment to get in. */
async function release(variable: Variable, Lock: object): Promise<void> {
  const signal = AbortSignal.timeout(RENEW_MS);
  const { status, body } = await variable('PUT', signal, { 'lock-release': '' }, { Lock });
  const cas = digits(pick(body, 'modifyindex').modifyindex);
  if (status === 200 && cas) await variable('DELETE', signal, { cas });
}

function refusal(cause: string): Refusal {
  return new Refusal('no-lock', `cannot take the job's lock: ${cause}`);
}
