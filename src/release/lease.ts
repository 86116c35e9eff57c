// A deploy lock is a lease: its holder renews it, and a holder that has died loses it with no clean-up by hand.
import { NotSent } from '../guard/contract.ts';
import { type Clock, keepTrying, sleep, withDeadline } from './clock.ts';
import { PermanentError, type Progress } from './contract.ts';
import type { HeldLock, Holder, LockAttempt, LockState, LockStore } from './lock-contract.ts';

/** A waiter may take over a lock that has not been renewed for this long. It is part of the lock's stored format. */
export const LEASE_MS = 15_000;
/** A holder starts no write later than this after a renewal was sent. The rest of the lease lets that write land. */
const TRUSTED_MS = 10_000;
const RENEW_MS = 3_000;
const CALL_TIMEOUT_MS = 5_000;
const POLL_MS = 300;
/** A waiter gives up on a cluster that has not answered for this long. Electing a leader takes less. */
const UNREACHABLE_MS = 30_000;

export interface LockRequest {
  readonly store: LockStore;
  readonly name: string;
  readonly holder: Omit<Holder, 'since'>;
  readonly timeoutMs: number;
}

/** Waits for the lock. Rejects with an Error that says why it was not had. */
export async function acquireLease(
  { store, name, holder, timeoutMs }: LockRequest,
  clock: Clock,
  progress: Progress,
  stop: AbortSignal,
): Promise<Lease> {
  const startedAt = clock.monotonicMs();
  let answeredAt = startedAt;
  /** The lock as it was last seen, and when it was first seen at that version. */
  let seen: { readonly state: LockState; readonly at: number } | undefined;
  let obstacle = '';
  while (!stop.aborted) {
    const sentAt = now(clock);
    const candidate = { ...holder, since: new Date(sentAt.wallMs).toISOString() };
    const expired = seen && sentAt.monotonicMs - seen.at >= LEASE_MS ? seen.state : undefined;
    let found: string;
    try {
      // A stop does not cut a try short, because the lock could then be granted with nobody to release it.
      const attempt = await withDeadline(
        clock,
        CALL_TIMEOUT_MS,
        [],
        (signal): Promise<LockAttempt> =>
          expired && store.takeOver
            ? store.takeOver(expired, candidate, signal)
            : store.acquire(name, candidate, signal),
      );
      if (attempt.outcome === 'held') return new Lease(name, attempt.lock, sentAt, clock, progress);
      answeredAt = clock.monotonicMs();
      if (attempt.state.version !== seen?.state.version) seen = { state: attempt.state, at: answeredAt };
      found = `it is held by ${describeHolder(attempt.state.holder)}`;
    } catch (error) {
      if (error instanceof PermanentError || clock.monotonicMs() - answeredAt >= UNREACHABLE_MS) throw error;
      // The lost reply may have been a grant, which only `acquire` recognises.
      seen = undefined;
      found = (error as Error).message;
    }
    if (clock.monotonicMs() - startedAt >= timeoutMs)
      throw new Error(`after ${timeoutMs / 1000} s (--lock-timeout), ${found}`);
    if (found !== obstacle) progress.say(`waiting for the lock ${JSON.stringify(name)}: ${found}`);
    obstacle = found;
    await sleep(clock, POLL_MS * (0.5 + clock.random()), stop);
  }
  throw new Error('stopped while waiting');
}

export function describeHolder(holder: Holder | undefined): string {
  return holder ? `${holder.actor} since ${holder.since.replace(/\.\d+Z$/, 'Z')}` : 'an unknown holder';
}

interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

function now(clock: Clock): Moment {
  return { monotonicMs: clock.monotonicMs(), wallMs: clock.wallMs() };
}

export class Lease {
  readonly #name: string;
  readonly #lock: HeldLock;
  readonly #clock: Clock;
  readonly #progress: Progress;
  readonly #lost = new AbortController();
  readonly #ended = new AbortController();
  /** When the last renewal that succeeded was sent. */
  #renewedAt: Moment;
  #renewing: Promise<void> | undefined;

  constructor(name: string, lock: HeldLock, acquiredAt: Moment, clock: Clock, progress: Progress) {
    this.#name = JSON.stringify(name);
    this.#lock = lock;
    this.#renewedAt = acquiredAt;
    this.#clock = clock;
    this.#progress = progress;
    void this.#keepRenewing();
  }

  /** Fires when the cluster has said that the lock is no longer ours. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** Resolves if the lock is sure to be ours for long enough to send a write. Otherwise it rejects with NotSent. */
  async confirm(): Promise<void> {
    // A renewal that was under way during a suspend proves nothing about now, so a second may be needed.
    for (let tries = 0; tries < 2 && !this.lost.aborted && !this.#isFresh(); tries++) await this.#renew();
    if (this.lost.aborted) throw new NotSent('no-lock', `the deploy lock ${this.#name} was lost`);
    if (!this.#isFresh()) throw new NotSent('no-lock', `the deploy lock ${this.#name} could not be renewed`);
  }

  /** Resolves to whether the lock was ours to the end. */
  async release(): Promise<boolean> {
    // Another may have removed the lock since the last renewal, and the exit code must say so.
    await this.#renew();
    const kept = await this.confirm().then(
      () => true,
      () => false,
    );
    this.#ended.abort();
    await this.#renewing;
    if (!kept) return false;
    const released = await withDeadline(this.#clock, CALL_TIMEOUT_MS, [], (signal) =>
      keepTrying(
        this.#clock,
        signal,
        () => this.#lock.release(signal).then(() => true),
        () => undefined,
      ),
    ).catch(() => false);
    if (!released) this.#progress.say(`could not release the lock ${this.#name}; it expires by itself`);
    return true;
  }

  /** The monotonic clock misses a suspend, and the wall clock can be set back, so both must agree. */
  #isFresh(): boolean {
    const { monotonicMs, wallMs } = now(this.#clock);
    return Math.max(monotonicMs - this.#renewedAt.monotonicMs, wallMs - this.#renewedAt.wallMs) < TRUSTED_MS;
  }

  async #keepRenewing(): Promise<void> {
    for (;;) {
      await sleep(this.#clock, RENEW_MS, this.#ended.signal);
      if (this.#ended.signal.aborted || this.lost.aborted) return;
      await this.#renew();
    }
  }

  #renew(): Promise<void> {
    this.#renewing ??= this.#renewOnce().finally(() => {
      this.#renewing = undefined;
    });
    return this.#renewing;
  }

  async #renewOnce(): Promise<void> {
    if (this.lost.aborted) return;
    const sentAt = now(this.#clock);
    const answer = await withDeadline(this.#clock, CALL_TIMEOUT_MS, [], (signal) => this.#lock.renew(signal)).catch(
      () => 'unanswered',
    );
    if (answer === 'renewed') this.#renewedAt = sentAt;
    if (answer !== 'lost') return;
    this.#progress.say(`lost the lock ${this.#name}; no further write is sent`);
    this.#lost.abort();
  }
}
