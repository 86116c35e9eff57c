// Timeouts and aborts. Code that must be tested on virtual time is given a Clock.
import { setMaxListeners } from 'node:events';

/** Calls back after a delay, unless the returned function is called first. */
export type Timer = (delayMs: number, callback: () => void) => () => void;

export interface Clock {
  readonly timer: Timer;
  /** Never goes back, but may stand still while the machine is suspended. */
  monotonicMs(): number;
  wallMs(): number;
  /** From 0 up to 1. */
  random(): number;
}

export const systemClock: Clock = {
  timer(delayMs, callback) {
    const handle = setTimeout(callback, delayMs);
    return () => clearTimeout(handle);
  },
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),
  random: () => Math.random(),
};

/** Resolves after the delay, or as soon as the signal fires. */
export async function sleep(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  await withTimeout(delayMs, [signal], whenAborted, clock);
}

/**
 * A controller that also fires when one of the signals does. Abort it when done, so that signals which live long let go
 * of it. AbortSignal.any() will not do: Node 20 may collect a timeout among its sources, which then never fires.
 */
export function anyOf(signals: readonly (AbortSignal | undefined)[]): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  for (const signal of signals) {
    if (!signal) continue;
    const abort = (): void => controller.abort(signal.reason);
    // Any number of calls may share a signal.
    setMaxListeners(0, signal);
    if (signal.aborted) abort();
    if (controller.signal.aborted) break;
    signal.addEventListener('abort', abort);
    controller.signal.addEventListener('abort', () => signal.removeEventListener('abort', abort));
  }
  return controller;
}

/** Runs `work` with a signal that fires after `limitMs`, when one of `stops` fires, and when the work has ended. */
export async function withTimeout<T>(
  limitMs: number,
  stops: readonly (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
  { timer }: Clock = systemClock,
): Promise<T> {
  const limited = anyOf(stops);
  const cancel = timer(limitMs, () => limited.abort(TIMED_OUT));
  try {
    return await work(limited.signal);
  } finally {
    cancel();
    limited.abort(TIMED_OUT);
  }
}

/** Made once, since an error costs a stack trace. */
const TIMED_OUT = new DOMException('The operation timed out', 'TimeoutError');

export function whenAborted(signal: AbortSignal): Promise<undefined> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(undefined);
    else signal.addEventListener('abort', () => resolve(undefined));
  });
}

/** Undefined if the signal fires first. The work goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  return Promise.race([work, whenAborted(signal)]);
}
