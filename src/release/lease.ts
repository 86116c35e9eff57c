// A deploy lock is a lease: its holder renews it, and a holder that has died loses it with no clean-up by hand.
import { type Clock, sleep, unlessAborted, withTimeout } from '../abort.ts';
import { NotSent } from '../guard/contract.ts';
import type { Progress } from './contract.ts';
import type { HeldLock } from './lock-contract.ts';
import { keepTrying, RETRY_MS } from './retry.ts';

/** A waiter may take over a lock that has not been renewed for this long. It is part of the lock's stored format. */
export const LEASE_MS = 15_000;
export const RENEW_MS = 3_000;
/** A call may first have to log in over ssh, which itself gives up after 30 s. */
export const CALL_TIMEOUT_MS = 35_000;
/** A holder starts no write later than this after a renewal was sent. The rest of the lease lets that write land. */
const TRUSTED_MS = 10_000;
/** A renewal that takes longer may be on a dead connection, so another is sent beside it. */
const OVERDUE_MS = 4_000;
/** How long a write, or the end of the deploy, waits for a renewal during an outage. */
export const OUTAGE_MS = 25_000;
/** CI kills a job 6 to 10 s after its signal. */
const AFTER_STOP_MS = 3_000;

export interface Moment {
  readonly monotonicMs: number;
  readonly wallMs: number;
}

export function now(clock: Clock): Moment {
  return { monotonicMs: clock.monotonicMs(), wallMs: clock.wallMs() };
}

/** Runs `work` with a signal that fires after `limitMs`, or a few seconds after `stop`. */
export function withPatience<T>(
  clock: Clock,
  limitMs: number,
  stop: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const stopped = new AbortController();
  const patiently = (signal: AbortSignal): Promise<T> => {
    const countDown = (): void => void sleep(clock, AFTER_STOP_MS, signal).then(() => stopped.abort());
    if (stop.aborted) countDown();
    else stop.addEventListener('abort', countDown, { signal });
    return work(signal);
  };
  return withTimeout(limitMs, [stopped.signal], patiently, clock);
}

export class Lease {
  readonly #description: string;
  readonly #lock: HeldLock;
  readonly #clock: Clock;
  readonly #progress: Progress;
  readonly #lost = new AbortController();
  readonly #ended = new AbortController();
  /** When the latest renewal that succeeded was sent. */
  #renewedAt: Moment;
  #renewing: Promise<void> | undefined;

  constructor(description: string, lock: HeldLock, acquiredAt: Moment, clock: Clock, progress: Progress) {
    this.#description = description;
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
    if (!this.#isFresh()) await withTimeout(OUTAGE_MS, [], (signal) => this.#refresh(signal), this.#clock);
    if (this.lost.aborted) throw new NotSent('no-lock', `the deploy lock ${this.#description} was lost`);
    if (!this.#isFresh()) throw new NotSent('no-lock', `the deploy lock ${this.#description} could not be renewed`);
  }

  /** Resolves to whether the lock was ours to the end. */
  async release(stop: AbortSignal): Promise<boolean> {
    const clock = this.#clock;
    // Another may have removed the lock since the last renewal, and the exit code must say so.
    const isShown = this.#lock.releaseShowsLoss === true && this.#isFresh();
    if (!isShown) await withPatience(clock, OUTAGE_MS, stop, (signal) => this.#refresh(signal));
    const kept = !this.lost.aborted && this.#isFresh();
    // On Nomad, a renewal that came after the release would take the lock again.
    if (!isShown) await this.#renewing;
    this.#ended.abort();
    if (!kept) return false;
    let tries = 0;
    // A second try may find the lock gone because the first one, whose reply was lost, removed it.
    const wasOurs = async (signal: AbortSignal): Promise<boolean> => {
      const isFirst = tries++ === 0;
      return (await this.#lock.release(signal)) !== false || !isShown || !isFirst;
    };
    const release = (signal: AbortSignal): Promise<boolean | undefined> =>
      keepTrying(clock, signal, () => wasOurs(signal));
    const released = await withPatience(clock, LEASE_MS, stop, release).catch(() => undefined);
    if (released === undefined)
      this.#progress.say(`could not release the lock ${this.#description}; it expires by itself`);
    return released ?? true;
  }

  /** The monotonic clock misses a suspend, and the wall clock can be set back, so both must agree. */
  #isFresh(): boolean {
    const { monotonicMs, wallMs } = now(this.#clock);
    return Math.max(monotonicMs - this.#renewedAt.monotonicMs, wallMs - this.#renewedAt.wallMs) < TRUSTED_MS;
  }

  /** Renews at least once, and until the lease is fresh or lost. */
  async #refresh(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && !this.#ended.signal.aborted) {
      await unlessAborted(this.#renew(), signal);
      if (this.lost.aborted || this.#isFresh()) return;
      await sleep(this.#clock, RETRY_MS, signal);
    }
  }

  async #keepRenewing(): Promise<void> {
    for (let pauseMs = RENEW_MS; ; ) {
      await sleep(this.#clock, pauseMs, this.#ended.signal);
      if (this.#ended.signal.aborted || this.lost.aborted) return;
      const before = this.#renewedAt;
      await this.#renew();
      pauseMs = this.#renewedAt === before ? RETRY_MS : RENEW_MS;
    }
  }

  /** Resolves when a renewal has ended or is overdue. An overdue one goes on, since it may only be slow. */
  #renew(): Promise<void> {
    const renew = (overdue: AbortSignal): Promise<void> => unlessAborted(this.#renewOnce(), overdue);
    this.#renewing ??= withTimeout(OVERDUE_MS, [], renew, this.#clock).finally(() => {
      this.#renewing = undefined;
    });
    return this.#renewing;
  }

  async #renewOnce(): Promise<void> {
    if (this.lost.aborted) return;
    const sentAt = now(this.#clock);
    const ended = this.#ended.signal;
    const renew = (signal: AbortSignal): Promise<string> => this.#lock.renew(signal);
    const answer = await withTimeout(CALL_TIMEOUT_MS, [ended], renew, this.#clock).catch(() => 'unanswered');
    if (answer === 'renewed' && sentAt.monotonicMs >= this.#renewedAt.monotonicMs) this.#renewedAt = sentAt;
    if (answer !== 'lost' || ended.aborted || this.lost.aborted) return;
    this.#progress.say(`lost the lock ${this.#description}; no further write is sent`);
    this.#lost.abort();
  }
}
