// The last few changes to each object, so that a conflict can name its rival and link to that one's span.
import type { SpanContext } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { isWithin } from './description.ts';
import type { Rival } from './record.ts';

const MAX_BYTES = 4 * 1024 * 1024;
/** What a change costs besides its text. */
const CHANGE_BYTES = 400;
const CHANGES_PER_OBJECT = 8;
const MAX_NAMED = 3;

/** The fields that are not read-only are filled in a moment after the write has been answered. */
export interface PastChange {
  readonly seq: number;
  readonly atMs: number;
  readonly front: string;
  /** The newest version that this change came after. */
  readonly after: bigint;
  readonly newVersion?: string;
  /** False if no reply said so, and it only may have been. */
  readonly isApplied: boolean;
  readonly span?: SpanContext;
  verb?: string;
  by?: string;
  changed?: readonly string[];
}

/** Unlike the guard, this takes versions to rise. Where they do not, the worst result is a missing or a spare rival. */
export class Rivals {
  readonly #changes = new LRUCache<string, PastChange[]>({
    maxSize: MAX_BYTES,
    sizeCalculation: (changes, object) => changes.reduce((sum, change) => sum + bytesOf(change), object.length),
  });

  /** Given the same change again, it counts that one's size anew. */
  record(object: string, change: PastChange): void {
    const earlier = this.of(object);
    this.#changes.set(
      object,
      earlier.includes(change) ? [...earlier] : [...earlier, change].slice(-CHANGES_PER_OBJECT),
    );
  }

  /** Oldest first. */
  of(object: string): readonly PastChange[] {
    return this.#changes.get(object) ?? [];
  }

  /** The changes that a client which read `version` has not seen, newest first. */
  since(object: string, version: string | undefined): PastChange[] {
    const read = toNumber(version);
    if (read === undefined) return [];
    return this.of(object)
      .filter(({ after, isApplied }) => isApplied && after >= read)
      .reverse();
  }

  /** Whether an object's create or removal may be among the known changes. */
  mayInclude(object: string, verb: string): boolean {
    const changes = this.of(object);
    return (
      changes.some((change) => change.verb === verb) || (verb === 'create' && changes.length === CHANGES_PER_OBJECT)
    );
  }

  /** Whether a known change may have come between two versions. */
  mayExplain(object: string, from: string, to: string): boolean {
    const [low = 0n, high = 0n] = [from, to].map(toNumber);
    const changes = this.of(object);
    const hasForgotten = changes.length === CHANGES_PER_OBJECT && changes.every(({ after }) => after >= low);
    return hasForgotten || changes.some(({ after }) => after >= low && after < high);
  }
}

/** `sentWith` is the precondition of the applied attempt, and `produced` the version in its reply. */
export function versionBefore(sentWith: string | undefined, produced: string | undefined): bigint | undefined {
  const next = toNumber(produced);
  return next === undefined ? toNumber(sentWith) : next - 1n;
}

export interface Collision {
  readonly front: string;
  readonly paths: readonly string[];
  readonly currentVersion: string | undefined;
}

/** Those of the unseen changes that are known to have caused a collision. To name nobody is better than to guess. */
export function blame(unseen: readonly PastChange[], { front, paths, currentVersion }: Collision): PastChange[] {
  return unseen.filter(({ changed, newVersion, front: theirs }) => {
    if (!changed) return newVersion !== undefined && newVersion === currentVersion;
    // The two Swarm fronts spell one field differently, so their paths cannot be matched.
    if (theirs !== front || paths.length === 0) return changed.length > 0;
    return changed.some((their) => paths.some((path) => isWithin(their, path) || isWithin(path, their)));
  });
}

export function asRival({ seq, atMs, by }: PastChange): Rival {
  return { seq, time: new Date(atMs).toISOString(), by };
}

/** As in `by ci job 412, 3 s ago`. Undefined if none of them has a name. */
export function nameRivals(rivals: readonly PastChange[], nowMs: number): string | undefined {
  const named = rivals.filter(({ by }, i) => by && rivals.findIndex((other) => other.by === by) === i);
  const phrases = named.slice(0, MAX_NAMED).map(({ by, atMs }) => `by ${by}, ${age(nowMs - atMs)} ago`);
  return phrases.join('; ') || undefined;
}

function age(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function bytesOf({ by = '', changed = [] }: PastChange): number {
  return changed.reduce((sum, path) => sum + path.length + 32, CHANGE_BYTES + by.length);
}

function toNumber(version: string | undefined): bigint | undefined {
  return version !== undefined && /^\d{1,20}$/.test(version) ? BigInt(version) : undefined;
}
