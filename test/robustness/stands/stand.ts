// A stand is a real cluster with a sidecar beside each of its members.
import type { Fault } from '../faults/catalogue.ts';
import type { Sink } from '../faults/collector.ts';
import type { Terms } from '../model/history.ts';
import type { Dialect } from '../traffic/dialect.ts';
import type { Report } from '../validate/check.ts';
import type { Member } from './member.ts';

/** Short, so that faults can outlast it. */
export const WRITE_TIMEOUT_MS = 3_000;
export const MAX_ATTEMPTS = 10;
export const LIMITS = { maxAttempts: MAX_ATTEMPTS, writeTimeoutMs: WRITE_TIMEOUT_MS };

export interface Stand {
  name: string;
  dialects: Dialect[];
  terms: Terms;
  members: Member[];
  sink: Sink;
  /** All writes to an object must take the same sidecar. */
  oneSidecar?: boolean;
  /** Faults of this cluster alone. */
  faults?: Record<string, Fault>;
  /** The least that a run must have put to the test. */
  wanted: Report['counts'];
  /** A new object with no fields. */
  create(): Promise<string>;
  remove(object: string): Promise<unknown>;
  /** The leader's index, as one member sees it. */
  leader(witness: number): Promise<number>;
  /** Cuts a member off from the others. Resolves to the function that mends that. */
  isolate(member: number): Promise<() => Promise<unknown>>;
}

export const RACES = { realConflicts: 20, savedAsOwed: 20 };
