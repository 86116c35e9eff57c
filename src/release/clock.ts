// Time and chance are given to a release, so that a test can drive both.
import { setMaxListeners } from 'node:events';
import type { Timer } from '../guard/turns.ts';
import { PermanentError } from './contract.ts';

const RETRY_MS = 500;

export interface Clock {
  readonly timer: Timer;
  /** Never goes back, but may stand still while the machine is suspended. */
  monotonicMs(): number;
  wallMs(): number;
  /** From 0 up to 1. */
  random(): number;
}

/** Resolves after the delay, or as soon as the signal fires. */
export function sleep({ timer }: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const wake = (): void => {
      cancel();
      signal.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = timer(delayMs, wake);
    signal.addEventListener('abort', wake);
  });
}

/** Runs `work` with a signal that fires after `limitMs`, when one of `others` fires, and when the work has ended. */
export async function withDeadline<T>(
  { timer }: Clock,
  limitMs: number,
  others: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = anyOf(others);
  const cancel = timer(limitMs, () => deadline.abort());
  try {
    return await work(deadline.signal);
  } finally {
    cancel();
    deadline.abort();
  }
}

/** A controller that also fires when one of the signals does. Abort it when done, so that the signals let go of it. */
export function anyOf(signals: readonly AbortSignal[]): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const abort = (): void => controller.abort();
  if (signals.some(({ aborted }) => aborted)) abort();
  for (const signal of signals) signal.addEventListener('abort', abort, { signal: controller.signal });
  return controller;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())));
}

/** Rides out a lost connection. Resolves to undefined once the signal has fired, and rejects with a PermanentError. */
export async function keepTrying<T>(
  clock: Clock,
  signal: AbortSignal,
  work: () => Promise<T>,
  onError: (error: Error) => void,
): Promise<T | undefined> {
  while (!signal.aborted) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof PermanentError) throw error;
      if (!signal.aborted) onError(error as Error);
    }
    await sleep(clock, RETRY_MS, signal);
  }
  return undefined;
}
