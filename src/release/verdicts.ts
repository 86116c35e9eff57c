// When a wait gives its verdict on each object, from the findings so far. It has no timer and reads nothing.
import type { Failure, Finding, Tracked } from './contract.ts';
import type { Subject } from './record.ts';

/** A wait ends when nothing has advanced for this long, plus what the spec asks for. */
export const STALL_MS = 300_000;
/** How long a one-shot may run, and canaries may wait for a person. */
export const LONG_WAIT_MS = 3_600_000;
/** A database with no health check looks ready at once, and may take this long to be so. */
const FIRST_START_MS = 120_000;
/** The time for an object to restart after what it needs has become ready. */
const RECOVERY_MS = 20_000;
/** Findings that were asked for this close together count as one look at the whole release. */
const ONE_LOOK_MS = 300;

export interface Verdict {
  readonly state: 'healthy' | 'timed out' | Failure;
  readonly detail: string;
  readonly more?: string;
}

export type Awaited = Pick<Tracked, 'kind' | 'name' | 'watch' | 'isBystander'> & {
  readonly action?: Tracked['action'];
};

interface Sighting {
  finding?: Finding;
  /** When the latest finding was asked for. */
  askedAt: number;
  /** When the first finding of the present state was asked for. */
  since: number;
  highestProgress: number;
  /** When it was first seen to turn healthy. What depends on it gets time to follow. */
  readyAt: number;
}

export class Verdicts {
  readonly #sightings: Map<Awaited, Sighting>;
  readonly #startedAt: number;
  readonly #capMs: number | undefined;
  #progressAt: number;

  /** `capMs` replaces every other limit. */
  constructor(objects: readonly Awaited[], capMs: number | undefined, now: number) {
    const unseen = { askedAt: now, since: now, highestProgress: 0, readyAt: -Infinity };
    this.#sightings = new Map(objects.map((object) => [object, { ...unseen }]));
    this.#startedAt = this.#progressAt = now;
    this.#capMs = capMs;
  }

  note(object: Awaited, finding: Finding, askedAt: number): void {
    const seen = this.#of(object);
    const isFirstHealth = finding.state === 'healthy' && seen.highestProgress < Infinity;
    const progress = finding.state === 'healthy' ? Infinity : finding.state === 'starting' ? finding.progress : 0;
    // The end of a promotion or a migration lets the rest begin, so their whole time counts as progress.
    if (progress > seen.highestProgress || isLongWait(finding)) this.#progressAt = Math.max(this.#progressAt, askedAt);
    if (isFirstHealth && seen.finding) seen.readyAt = askedAt;
    if (finding.state !== seen.finding?.state) seen.since = askedAt;
    seen.highestProgress = Math.max(seen.highestProgress, progress);
    Object.assign(seen, { finding, askedAt });
  }

  latest(object: Awaited): Finding | undefined {
    return this.#of(object).finding;
  }

  /** Whether its failures are to be overlooked now, because something that it may need is still starting. */
  isExcused(object: Awaited, now: number): boolean {
    const isNew = object.action === 'created';
    for (const [other, { finding, readyAt }] of this.#sightings) {
      if (other === object) continue;
      if (isNew && other.action === 'created' && now - this.#startedAt < FIRST_START_MS) return true;
      if (finding?.state === 'starting' && finding.isDown && !finding.isTroubled && !other.isBystander) return true;
      // Beyond that, an object that ran before can be waiting only for a service that did not exist then.
      const mayNeed = isNew || (other.action === 'created' && finding?.state !== 'running');
      const isStarting =
        !finding || finding.state === 'running' || (finding.state === 'starting' && !finding.isTroubled);
      if (mayNeed && !other.isBystander && (isStarting || now - readyAt < RECOVERY_MS)) return true;
    }
    return false;
  }

  /** Undefined while it is to be waited for. A healthy object may yet fail. */
  of(object: Awaited, now: number): Verdict | undefined {
    const { finding, since } = this.#of(object);
    const { detail = '', more } = finding ?? {};
    if (finding?.state === 'healthy') return { state: 'healthy', detail };
    const isCapped = this.#isCapped(now);
    const timedOut = { state: 'timed out', detail, more } as const;
    if (object.isBystander && finding && isTroubled(finding)) {
      // The release may be its cure, so it gets a moment after the rest are healthy.
      if (!isCapped && now < this.#restHealthyAt() + RECOVERY_MS) return undefined;
      return { state: isFailure(finding) ? finding.state : 'failed', detail, more };
    }
    if (finding && isFailure(finding)) return { state: finding.state, detail, more };
    if (this.#capMs !== undefined) return isCapped ? timedOut : undefined;
    if (finding && isLongWait(finding)) return now - since >= LONG_WAIT_MS ? timedOut : undefined;
    const allowanceMs = finding?.state === 'starting' ? finding.allowanceMs : 0;
    // One that was healthy for long and has just crashed gets the whole time to come back.
    return now - Math.max(this.#progressAt, this.#crashedAt(object)) >= STALL_MS + allowanceMs ? timedOut : undefined;
  }

  /** The healthy objects that have not been looked at since the last of them turned healthy. */
  unconfirmed(): Awaited[] {
    const healthy = [...this.#sightings].filter(([, { finding }]) => finding?.state === 'healthy');
    const lastAt = healthy.reduce((latest, [, { since }]) => Math.max(latest, since), -Infinity);
    return healthy
      .filter(([, { finding, askedAt }]) => !(finding && isFinal(finding)) && askedAt < lastAt - ONE_LOOK_MS)
      .map(([object]) => object);
  }

  /** Whether old tasks of a healthy object still run, and there is time left to wait for their end. */
  isDraining(now: number): boolean {
    const drains = ({ finding }: Sighting): boolean => finding?.state === 'healthy' && finding.isDraining === true;
    return !this.#isCapped(now) && [...this.#sightings.values()].some(drains);
  }

  #isCapped(now: number): boolean {
    return this.#capMs !== undefined && now - this.#startedAt >= this.#capMs;
  }

  #crashedAt(object: Awaited): number {
    const { highestProgress, since } = this.#of(object);
    return highestProgress === Infinity ? since : -Infinity;
  }

  /** When the last object that the command changed turned healthy, or failed. Infinity if one is still starting. */
  #restHealthyAt(): number {
    let latest = -Infinity;
    for (const [{ isBystander, action }, { finding, since }] of this.#sightings) {
      if (isBystander || action === 'unchanged') continue;
      latest = Math.max(latest, finding && (finding.state === 'healthy' || isFailure(finding)) ? since : Infinity);
    }
    // With nothing changed, it gets the same moment to finish a restart.
    return Math.min(Math.max(latest, this.#startedAt), this.#progressAt + STALL_MS);
  }

  #of(object: Awaited): Sighting {
    return this.#sightings.get(object) as Sighting;
  }
}

export function isFinal(finding: Finding): boolean {
  return finding.state === 'healthy' && finding.isFinal === true;
}

export function isTroubled(finding: Finding): boolean {
  return finding.state === 'starting' ? finding.isTroubled : isFailure(finding);
}

export function isFailure(finding: Finding): finding is Finding & { state: Failure } {
  return finding.state !== 'healthy' && finding.state !== 'starting' && !isLongWait(finding);
}

function isLongWait({ state }: Finding): boolean {
  return state === 'running' || state === 'awaiting promotion';
}

export function subjectOf({ kind, name }: Subject): string {
  return `${kind} ${name}`;
}

export function describeVerdict({ state, detail }: Verdict): string {
  return detail ? `${state}: ${detail}` : state;
}
