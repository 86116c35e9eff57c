// Node's timers, clock, chance and abort signals, on virtual time. The bundler puts each export in place of the global
// of that name, so that a front's code that takes no Clock runs here unchanged.
import type { Process } from './process.ts';

/** The process whose event is being run. Processes talk only through events, so this owns whatever code is running. */
export const running: { process: Process | undefined } = { process: undefined };

interface Timeout {
  cancel: () => void;
}

export function setTimeout(callback: () => void, delayMs: number): Timeout {
  return { cancel: running.process.timer(delayMs, callback) };
}

export function setInterval(callback: () => void, everyMs: number): Timeout {
  const tick = () => {
    interval.cancel = running.process.timer(everyMs, tick);
    callback();
  };
  const interval = setTimeout(tick, everyMs);
  return interval;
}

export const clearTimeout = (timeout?: Timeout) => timeout?.cancel();
export const clearInterval = clearTimeout;
export const performance = { now: () => running.process.monotonicMs() };
const random = () => running.process.random();
const wallMs = () => Math.floor(running.process.wallMs());
export { random as 'Math.random', wallMs as 'Date.now' };

const ABORTED = Object.assign(new Error('This operation was aborted'), { name: 'AbortError' });

/** Node's own cannot be given a virtual timeout, and making one costs more than the rest of a simulated request. */
export class AbortSignal {
  aborted = false;
  reason: unknown;
  #listeners: Set<() => void> | undefined;

  static timeout(delayMs: number) {
    const signal = new AbortSignal();
    running.process.timer(delayMs, () => signal.fire());
    return signal;
  }

  static any(signals: AbortSignal[]) {
    const signal = new AbortSignal();
    for (const each of signals) {
      if (each.aborted) signal.fire(each.reason);
      else each.addEventListener('abort', () => signal.fire(each.reason), { signal });
    }
    return signal;
  }

  addEventListener(type: 'abort', listener: () => void, options?: { signal?: AbortSignal }) {
    if (this.aborted || options?.signal?.aborted) return;
    (this.#listeners ??= new Set()).add(listener);
    options?.signal?.addEventListener(type, () => this.removeEventListener(type, listener));
  }

  removeEventListener(_type: 'abort', listener: () => void) {
    this.#listeners?.delete(listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.reason;
  }

  /** `events.setMaxListeners` takes any object that has this method. */
  setMaxListeners() {}

  fire(reason: unknown = ABORTED) {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    for (const listener of this.#listeners ?? []) listener();
  }
}

export class AbortController {
  readonly signal = new AbortSignal();

  abort(reason?: unknown) {
    this.signal.fire(reason);
  }
}
