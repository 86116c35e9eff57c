// How long the sidecar may work on a membership change, if its reply is to reach the caller before the caller's deadline.
import { setTimeout as sleep } from 'node:timers/promises';
import { anyOf } from '../../../abort.ts';
import { notSent } from '../../../relay/grpc/body.ts';
import { Status } from '../../../relay/grpc/message.ts';

/** A tenth of the deadline is kept for the reply's way back, and no more than this. */
const MAX_MARGIN_MS = 1_000;

export class CallerDeadline {
  readonly #expired: AbortController;
  readonly #timer: NodeJS.Timeout;
  readonly #startedAt = performance.now();
  readonly #limitMs: number;

  /** Fires when it is time to answer. */
  readonly signal: AbortSignal;

  constructor(timeoutMs: number, stopping: AbortSignal) {
    this.#expired = anyOf([stopping]);
    this.signal = this.#expired.signal;
    this.#limitMs = timeoutMs - Math.min(timeoutMs / 10, MAX_MARGIN_MS);
    const late = notSent(Status.DEADLINE_EXCEEDED, 'earlier membership changes held the turn until the deadline');
    this.#timer = setTimeout(() => this.#expired.abort(late), this.#limitMs);
  }

  get spentMs(): number {
    return performance.now() - this.#startedAt;
  }

  get leftMs(): number {
    return this.#limitMs - this.spentMs;
  }

  end(): void {
    clearTimeout(this.#timer);
    // `stopping` lives as long as the process, and must let go of this deadline.
    this.#expired.abort();
  }
}

/** Resolves to false, and at once, if the signal fires. */
export function pause(delayMs: number, signal: AbortSignal): Promise<boolean> {
  return sleep(delayMs, true, { signal }).catch(() => false);
}
