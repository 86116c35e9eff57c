// Tells the dead from the living without comparing clocks: an owner is dead if we have watched it renew nothing.
import type { Clock } from '../abort.ts';
import type { Renewed } from './lock-contract.ts';

/** Waiters look more often than this. A longer gap is a stall of the cluster or of ours, and nobody else's silence. */
const MAX_GAP_MS = 6_000;

interface Sighting {
  readonly version: string;
  readonly silentMs: number;
  readonly seemsDead: boolean;
}

export class Silence {
  readonly #limitMs: number;
  readonly #clock: Clock;
  #sightings = new Map<string, Sighting>();
  #notedAt = 0;

  constructor(limitMs: number, clock: Clock) {
    this.#limitMs = limitMs;
    this.#clock = clock;
  }

  /** Takes all that one reading has just shown, by owner. */
  note(reading: readonly (readonly [owner: string, Renewed])[]): void {
    const now = this.#clock.monotonicMs();
    const gapMs = Math.min(now - this.#notedAt, MAX_GAP_MS);
    this.#notedAt = now;
    const sightings = reading.map(([owner, { version, idleMs = 0 }]): [string, Sighting] => {
      const last = this.#sightings.get(owner);
      const silentMs = last?.version === version ? last.silentMs + gapMs : 0;
      return [owner, { version, silentMs, seemsDead: idleMs >= this.#limitMs && (!last || last.version === version) }];
    });
    this.#sightings = new Map(sightings);
  }

  /** After a failed reading, since the owners may have been unable to renew too. */
  forget(): void {
    this.#sightings.clear();
  }

  /** How much longer the owner must be silent to count as dead. Zero if it is dead. */
  remainingMs(owner: string): number {
    return Math.max(0, this.#limitMs - (this.#sightings.get(owner)?.silentMs ?? 0));
  }

  /** The cluster's clocks say that the owner is dead, so it is worth watching until that is sure. */
  seemsDead(owner: string): boolean {
    return this.#sightings.get(owner)?.seemsDead ?? false;
  }
}
