// A real cluster with a sidecar beside each of its members.
import type { Fault } from './fault.ts';
import type { Sink } from './sink.ts';
import type { Terms } from './history.ts';
import type { CheckedDriver } from '../client-drivers/client-driver.ts';
import type { Member } from './member.ts';

/** Short, so that faults can outlast it. */
export const WRITE_TIMEOUT_MS = 3_000;
export const MAX_ATTEMPTS = 10;
export const LIMITS = { maxAttempts: MAX_ATTEMPTS, writeTimeoutMs: WRITE_TIMEOUT_MS };

export interface Cluster {
  name: string;
  drivers: CheckedDriver[];
  terms: Terms;
  members: Member[];
  sink: Sink;
  /** All writes to an object must take the same sidecar. */
  oneSidecar?: boolean;
  /** Faults of this cluster alone. */
  faults?: Record<string, Fault>;
  /** The least that a run must have put to the test, by front and by the name of a count. */
  wanted: Record<string, Record<string, number>>;
  /** A new object with next to nothing in it, for directed tests and their plain drivers. */
  create(): Promise<string>;
  /** A new object for `drivers`, with none of its fields written yet. */
  createChecked(): Promise<string>;
  remove(object: string): Promise<unknown>;
  /** The leader's index, as one member sees it. */
  leader(askedMember: number): Promise<number>;
  /** Cuts a member off from the others. Resolves to the function that mends that. */
  isolate(member: number): Promise<() => Promise<unknown>>;
}

export const RACES = { realConflicts: 20, savedAsOwed: 20 };
export const KEEPS = { keptRivalsEdit: 3 };
