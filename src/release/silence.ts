// Tells the dead from the living without comparing clocks: an owner is dead if we have watched it renew nothing.
import type { Clock } from '../abort.ts';
import type { Renewed } from './lock-contract.ts';

/** Waiters look more often than this. A longer gap is a stall of the cluster or of ours, and nobody else's silence. */
const MAX_GAP_MS = 6_000;
/** Enough for one failed reading and the pause after it. Through a longer outage the owners could not renew either. */
const FAILED_GAP_MS = 2_000;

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
  #maxGapMs = MAX_GAP_MS;

  constructor(limitMs: number, clock: Clock) {
    this.#limitMs = limitMs;
    this.#clock = clock;
  }

  /** Takes all that one reading has just shown, by owner. */
  note(reading: readonly (readonly [owner: string, Renewed])[]): void {
    const now = this.#clock.monotonicMs();
    const gapMs = Math.min(now - this.#notedAt, this.#maxGapMs);
    this.#notedAt = now;
    this.#maxGapMs = MAX_GAP_MS;
    const sightings = reading.map(([owner, { version, idleMs = 0 }]): [string, Sighting] => {
      const last = this.#sightings.get(owner);
      const silentMs = last?.version === version ? last.silentMs + gapMs : 0;
      return [owner, { version, silentMs, seemsDead: idleMs >= this.#limitMs && (!last || last.version === version) }];
    });
    this.#sightings = new Map(sightings);
  }

  /** What was seen still counts, since any renewal in between will show as a new version. */
  noteFailure(): void {
    this.#maxGapMs = FAILED_GAP_MS;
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
