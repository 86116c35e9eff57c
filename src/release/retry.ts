// Rides out a lost connection to the cluster.
import { type Clock, sleep } from '../abort.ts';
import { PermanentError } from './contract.ts';

export const RETRY_MS = 500;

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
