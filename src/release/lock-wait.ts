// Waits for a deploy lock, in the order of arrival.
import { type Clock, sleep } from '../abort.ts';
import { PermanentError, type Progress } from './contract.ts';
import { CALL_TIMEOUT_MS, Lease, LEASE_MS, now, withPatience } from './lease.ts';
import type { Holder, LockState, LockStore } from './lock-contract.ts';
import { LockQueue } from './lock-queue.ts';
import { Silence } from './silence.ts';

const POLL_MS = 300;
const RETRY_MS = 1_000;
/** A cluster that has never answered is given up after this long, since its address may be wrong. */
const UNREACHABLE_MS = 30_000;
/** Past its timeout, a waiter may take this long to make sure that the waiters ahead and then the holder are dead. */
const OVERTIME_MS = 2 * LEASE_MS;
const TICKET_ID_CHARS = 13;
const NOT_A_CLUSTER = "the server at the cluster's address does not answer in JSON, so it may be another kind";
const CHECK_ADDRESS = "check the cluster's address with `specgate doctor`";

export interface LockRequest {
  readonly store: LockStore;
  readonly name: string;
  readonly holder: Omit<Holder, 'since'>;
  readonly timeoutMs: number;
}

/** The time was up, and `obstacle` was in the way. */
export class LockTimeout extends Error {
  readonly obstacle: string;

  constructor(timeoutMs: number, obstacle: string) {
    super(`after ${timeoutMs / 1000} s (--lock-timeout), ${obstacle}`);
    this.obstacle = obstacle;
  }
}

export function describeLock({ name, store: { namespace } }: Pick<LockRequest, 'name' | 'store'>): string {
  return `${JSON.stringify(name)}${describeNamespace(namespace?.name)}`;
}

export function describeNamespace(namespace = 'default'): string {
  return namespace === 'default' ? '' : ` in namespace ${JSON.stringify(namespace)}`;
}

export function describeHolder(holder: Holder | undefined): string {
  return holder ? `${holder.actor} since ${holder.since.replace(/\.\d+Z$/, 'Z')}` : 'an unknown holder';
}

export class LockWait {
  readonly #request: LockRequest;
  readonly #clock: Clock;
  readonly #progress: Progress;
  readonly #stop: AbortSignal;
  readonly #queue: LockQueue;
  readonly #silence: Silence;
  /** The lock as we last found it, while we were first in line. */
  #busy: LockState | undefined;
  /** A try got no answer, and may have been granted. */
  #mayHold = false;
  #lastSaid = '';

  constructor(request: LockRequest, clock: Clock, progress: Progress, stop: AbortSignal) {
    const { store, name, holder } = request;
    this.#request = request;
    this.#clock = clock;
    this.#progress = progress;
    this.#stop = stop;
    const ticket = { id: holder.id.slice(0, TICKET_ID_CHARS), actor: holder.actor };
    this.#queue = new LockQueue(store.tickets, name, ticket, clock);
    this.#silence = new Silence(LEASE_MS, clock);
  }

  /** Rejects with an Error that says why the lock was not had. `onQueued` is awaited when we first have to wait. */
  async acquire(onQueued?: () => Promise<void>): Promise<Lease> {
    try {
      return await this.#wait(onQueued);
    } finally {
      // A ticket that stays behind expires.
      await this.#call((signal) => this.#queue.leave(signal), LEASE_MS).catch(() => undefined);
    }
  }

  async #wait(onQueued: (() => Promise<void>) | undefined): Promise<Lease> {
    const clock = this.#clock;
    const { timeoutMs } = this.#request;
    const deadline = clock.monotonicMs() + timeoutMs;
    let unreachableAt = clock.monotonicMs() + UNREACHABLE_MS;
    let seemsDead = false;
    while (!this.#stop.aborted) {
      let failure: string | undefined;
      try {
        const lease = await this.#try();
        if (lease) return lease;
        seemsDead = this.#seemsDead();
        // From now on an outage is sat out, since a waiter that gave up would lose its place.
        unreachableAt = Number.POSITIVE_INFINITY;
      } catch (error) {
        if (error instanceof PermanentError) throw error;
        failure = error instanceof SyntaxError ? NOT_A_CLUSTER : (error as Error).message;
        if (clock.monotonicMs() >= unreachableAt) throw new Error(`${failure}; ${CHECK_ADDRESS}`, { cause: error });
        this.#silence.noteFailure();
      }
      const leftMs = deadline - clock.monotonicMs();
      if (leftMs <= 0 && (!seemsDead || -leftMs >= OVERTIME_MS))
        throw new LockTimeout(timeoutMs, failure ?? (await this.#obstacle(true)));
      if (failure === undefined && !this.#queue.isJoined) {
        this.#queue.isJoined = true;
        continue;
      }
      const overtime = leftMs <= 0 ? '; that deploy seems to have died, and making sure takes a few seconds' : '';
      // Until the cluster has answered, nothing says that anyone has the lock.
      if (failure !== undefined && Number.isFinite(unreachableAt)) {
        const seconds = Math.min(UNREACHABLE_MS, timeoutMs) / 1000;
        this.#say('', `${failure}; trying again for up to ${seconds} s`);
      } else {
        const waiting = `waiting for the lock ${describeLock(this.#request)}: `;
        this.#say(waiting, failure ?? `${await this.#obstacle(this.#lastSaid === '')}${overtime}`);
      }
      if (failure === undefined) {
        await onQueued?.();
        onQueued = undefined;
      }
      const pauseMs = this.#pauseMs(failure !== undefined);
      await sleep(clock, leftMs > 0 ? Math.min(pauseMs, leftMs) : pauseMs, this.#stop);
    }
    throw new Error('stopped while waiting');
  }

  async #try(): Promise<Lease | undefined> {
    const { store, name, holder } = this.#request;
    const expired = this.#busy && this.#silence.remainingMs(ownerOf(this.#busy)) === 0 ? this.#busy : undefined;
    this.#busy = undefined;
    if (!this.#mayHold) await this.#call((signal) => this.#queue.look(signal));
    if (this.#queue.place > 1) return undefined;
    const sentAt = now(this.#clock);
    const candidate = { ...holder, since: new Date(sentAt.wallMs).toISOString() };
    this.#mayHold = true;
    const attempt = await this.#call((signal) =>
      expired && store.takeOver ? store.takeOver(expired, candidate, signal) : store.acquire(name, candidate, signal),
    );
    this.#mayHold = false;
    if (attempt.outcome === 'held')
      return new Lease(describeLock(this.#request), attempt.lock, sentAt, this.#clock, this.#progress);
    this.#busy = attempt.state;
    this.#silence.note([[ownerOf(attempt.state), attempt.state]]);
    return undefined;
  }

  #seemsDead(): boolean {
    return this.#busy ? this.#silence.seemsDead(ownerOf(this.#busy)) : this.#queue.seemsAbandoned;
  }

  #pauseMs(hasFailed: boolean): number {
    if (!hasFailed && this.#queue.place > 1) return this.#queue.pauseMs;
    return (hasFailed ? RETRY_MS : POLL_MS) * (0.5 + this.#clock.random());
  }

  /** Only the first in line learns the holder for free, so the others ask only if `withHolder`. */
  async #obstacle(withHolder: boolean): Promise<string> {
    const { store, name } = this.#request;
    const place = `place ${this.#queue.place} in the queue`;
    if (this.#busy) return `it is held by ${describeHolder(this.#busy.holder)}; ${place}`;
    if (!withHolder) return place;
    const holder = await this.#call((signal) => store.holder(name, signal)).catch(() => undefined);
    return holder ? `it is held by ${describeHolder(holder)}; ${place}` : place;
  }

  #say(opening: string, text: string): void {
    if (!this.#lastSaid.endsWith(text)) this.#progress.say(`${opening}${text}`);
    this.#lastSaid = text;
  }

  /** A stop does not cut a call short at once, because the lock could then be granted with nobody to release it. */
  #call<T>(work: (signal: AbortSignal) => Promise<T>, limitMs = CALL_TIMEOUT_MS): Promise<T> {
    return withPatience(this.#clock, limitMs, this.#stop, work);
  }
}

function ownerOf({ holder }: LockState): string {
  return holder?.id ?? '';
}
