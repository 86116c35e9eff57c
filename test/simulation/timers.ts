// Stands in for node:timers/promises.
import { running } from './platform.ts';

export const setTimeout = (delayMs: number, _value?: undefined, { signal }: { signal?: AbortSignal } = {}) =>
  new Promise<void>((resolve, reject) => {
    if (signal?.aborted) return reject(signal.reason);
    const abort = () => {
      cancel();
      reject(signal.reason);
    };
    const cancel = running.process.timer(delayMs, () => {
      signal?.removeEventListener('abort', abort);
      resolve();
    });
    signal?.addEventListener('abort', abort);
  });
export const setImmediate = () => setTimeout(0);
