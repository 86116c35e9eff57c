// Rides out a lost connection to the cluster.
import { type Clock, sleep } from '../abort.ts';
import { PermanentError } from './contract.ts';

export const RETRY_MS = 500;
/** Enough for a lost reply or a change of leader, and little delay if the cluster refuses for good. */
const BRIEF_TRIES = 5;

/** Resolves to undefined once the signal has fired, and rejects with a PermanentError. */
export async function keepTrying<T>(
  clock: Clock,
  signal: AbortSignal,
  work: () => Promise<T>,
  onError?: (error: Error) => void,
): Promise<T | undefined> {
  while (!signal.aborted) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof PermanentError) throw error;
      if (!signal.aborted) onError?.(error as Error);
    }
    await sleep(clock, RETRY_MS, signal);
  }
  return undefined;
}

/** For a step that holds up a write or the exit. Rejects with the last failure after a few tries. */
export async function tryBriefly<T>(clock: Clock, stop: AbortSignal, work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof PermanentError || stop.aborted || tries === BRIEF_TRIES) throw error;
    }
    await sleep(clock, RETRY_MS, stop);
  }
}
