// What each run has done with each lock. Neither backend names its lock when it deletes it or writes the state.
import { LRUCache } from 'lru-cache';
import type { Clock } from '../../../abort.ts';

/** For each of the four kinds of memory. They are apart, so that reads cannot push out the record of a held lock. */
const MAX_BYTES = 8 * 1024 * 1024;
/** Terraform reads the lock straight after a refusal. */
const REFUSAL_MS = 5_000;

function idCache(): LRUCache<string, string> {
  return new LRUCache({ maxSize: MAX_BYTES, sizeCalculation: (id, key) => id.length + key.length });
}

/** A key names one run and one lock. */
export class Runs {
  /** The ID that the run last read or wrote. */
  readonly seen = idCache();
  /** The ID that the run has sent, without proof that it was stored. */
  readonly sent = idCache();
  /** The ID that the run took, until it releases it. */
  readonly taken = idCache();
  readonly #refusals = new LRUCache<string, { readonly lock: Buffer; readonly atMs: number }>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ lock }, key) => lock.length + key.length,
  });
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  holds(key: string, id: string): void {
    this.sent.delete(key);
    this.#refusals.delete(key);
    this.seen.set(key, id);
    this.taken.set(key, id);
  }

  /** A run that removes another's lock has not released its own, and must still be kept from the state. */
  removed(key: string, id: string | undefined): void {
    this.seen.delete(key);
    if (this.taken.peek(key) === id) this.taken.delete(key);
  }

  refused(key: string, lock: Buffer): void {
    this.#refusals.set(key, { lock, atMs: this.#clock.monotonicMs() });
  }

  /** The lock for which the run has just been refused. It is given out once. */
  takeRefusal(key: string): Buffer | undefined {
    const refusal = this.#refusals.get(key);
    this.#refusals.delete(key);
    return refusal && this.#clock.monotonicMs() - refusal.atMs < REFUSAL_MS ? refusal.lock : undefined;
  }
}
