// Signals that combine others, in ways that hold on Node 20.
import { setMaxListeners } from 'node:events';

const sourcesOf = new WeakMap<AbortSignal, readonly AbortSignal[]>();

/**
 * AbortSignal.any() that keeps its sources alive. Node 20 collects an AbortSignal.timeout() that nothing else refers to,
 * and the timeout then never fires.
 */
export function anySignal(...sources: AbortSignal[]): AbortSignal {
  // oxlint-disable-next-line no-restricted-properties
  const signal = AbortSignal.any(sources);
  sourcesOf.set(signal, sources);
  return signal;
}

/**
 * Runs `work` with a signal that fires when `signal` does, or after `limitMs`. It leaves nothing on `signal`, whereas
 * Node 20 keeps an entry there for each `anySignal`, so this is the one to use with a signal that lives long.
 */
export async function withTimeout<T>(
  limitMs: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limited = new AbortController();
  const passOn = (): void => limited.abort(signal.reason);
  const timer = setTimeout(() => limited.abort(new DOMException('The operation timed out', 'TimeoutError')), limitMs);
  // Any number of calls may share the signal, and each removes its listener.
  setMaxListeners(0, signal);
  if (signal.aborted) passOn();
  else signal.addEventListener('abort', passOn);
  try {
    return await work(limited.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', passOn);
  }
}
