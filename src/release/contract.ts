// What a front offers to a whole deploy: a lock, a way to watch a rollout, and a way to put a spec back.
// Any call here may reject. It is then made again until its time is up, unless it rejected with a PermanentError.
import type { Context } from '@opentelemetry/api';
import type { LockStore } from './lock-contract.ts';

export interface DeployTarget {
  readonly locks: LockStore;
  /** From now on, every write through the front is part of the deploy. */
  track(tracking: Tracking): Journal;
  /** If the command is this cluster's CLI and would wait for its own rollout: arguments with which it does not. */
  detach(program: string, args: readonly string[]): readonly string[] | undefined;
}

export interface Tracking {
  /** To be asked just before each send. */
  readonly gate: WriteGate;
  /** Whether to keep what a wait and an undo need. If not, the journal only waits for the writes in flight. */
  readonly records: boolean;
  /** Whether a failure will be undone. */
  readonly undoes: boolean;
  /** Takes the deploy's lock in this store too. It may wait long, so call it before the write's turn. Rejects with NotSent. */
  readonly lockIn: (store: LockStore) => Promise<void>;
  /**
   * Holds back a write that would stop a running one-shot, and tells the user. It may wait long, so call it before the
   * write's turn. Rejects with NotSent.
   */
  readonly awaitOneShot: (subject: Subject, isRunning: (signal: AbortSignal) => Promise<boolean>) => Promise<void>;
}

/** Resolves if a write may be sent now. Otherwise it rejects with NotSent. */
export type WriteGate = () => Promise<void>;

/** Trying again would not help, as with a missing right. The message says what to do. */
export class PermanentError extends Error {}

export interface Journal {
  /** The changes that are known so far, with no read. A Change is the same object until the command writes it again. */
  known(): readonly Change[];
  /**
   * Once the writes in flight have ended: one change for each object that the command wrote, or may have written.
   * The gate admits no further write of the command's by then. One object's trouble must not hide the others.
   */
  changes(signal: AbortSignal): Promise<readonly Change[]>;
  /** The objects whose last create or update was refused, by the cluster or by specgate. */
  refusals(): readonly Refusal[];
  /** Once the deploy has passed: sends what was put off because an undo could need it, and says what failed. */
  complete?(signal: AbortSignal): Promise<readonly string[]>;
}

export interface Subject {
  /** As people call it, such as `service`. */
  readonly kind: string;
  readonly name: string;
}

export interface Refusal extends Subject {
  /** Masked. */
  readonly reason: string;
}

export interface Change extends Subject {
  /** Over the whole command: an object that it created and then updated was `created`. */
  readonly action: 'created' | 'changed' | 'unchanged' | 'removed';
  /** The command left it unchanged, and it was unhealthy before. Never true of a one-shot. */
  readonly isBystander?: boolean;
  /** It is meant to run to an end, as far as its spec and the readings so far show. */
  readonly isOneShot?: boolean;
  /** Nothing shows yet whether it is. If it still runs, its undo leaves it. */
  readonly mayBeOneShot?: boolean;
  /** A provider of Terraform or Pulumi wrote it, so a state file names this release. */
  readonly byProvisioner?: boolean;
  /** Follows the spec that the command sent. Never used for a removed object. */
  readonly watch: Watch;
  /** Ends the calls of the cluster's own CLI that only wait for this rollout, which has failed. */
  dismissWaiters?(reason: string): void;
  /** The last lines that its failed task wrote, masked and bounded in size. */
  lastLines?(count: number, signal: AbortSignal): Promise<string[]>;
  /** Reads the object anew each time that it is called, and writes conditionally. Never called for a removed object. */
  undo(options: UndoOptions): Promise<Undone>;
}

/** Remembers the failures that it has seen. It is looked at again after any finding, and by one wait after another. */
export interface Watch {
  /**
   * Judges a reading that begins after this call. If `excused`, what the object needs may still be starting: the runs
   * that have failed so far, and that the cluster tries again, never count towards a crash loop.
   */
  look(excused: boolean, signal: AbortSignal): Promise<Finding>;
  /** Resolves when another look is worthwhile, or `hurry` fires. `signal` fires when this wait has ended. */
  pause(hurry: AbortSignal, signal: AbortSignal): Promise<void>;
}

/** For an object that cannot be followed. */
export function alwaysFailed(detail: string): Watch {
  return { look: () => Promise.resolve({ state: 'failed', detail }), pause: () => new Promise(() => undefined) };
}

/** The texts may hold an image, a count or a cluster's error, with the spec's variables and arguments masked. */
export type Finding = {
  /** Short, such as `2 of 3 running`, and with the cause if there is one: the task, its node and its error. */
  readonly detail: string;
  /** A command that shows more about a failure. */
  readonly more?: string;
} & (
  | {
      readonly state: 'healthy';
      /** It cannot fail any more, as a one-shot that has completed. */
      readonly isFinal?: boolean;
    }
  | {
      readonly state: 'starting';
      /** Rises as the rollout advances. Only a new highest value counts, so a crash loop makes no progress. */
      readonly progress: number;
      /** How long the spec itself lets one step take: its monitor, delay, start period or minimum healthy time. */
      readonly allowanceMs: number;
      /** A task of this spec has failed, or cannot be placed. */
      readonly isTroubled: boolean;
      /** Nothing of it is up, of any spec, so what needs it may fail meanwhile. */
      readonly isDown?: boolean;
    }
  /** A one-shot has a task that runs. */
  | { readonly state: 'running' }
  | { readonly state: 'awaiting promotion' }
  | { readonly state: Failure }
);

export type Failure = 'failed' | 'paused' | 'rolled back' | 'replaced';

export interface UndoOptions {
  /** To be asked just before each send. */
  readonly gate: WriteGate;
  /** The parent of the undo's spans. */
  readonly context: Context;
  readonly signal: AbortSignal;
}

export type Undone =
  /** The earlier spec is stored again, by our write or by the cluster's own rollback. A caveat says what is not back. */
  | { readonly outcome: 'restored' | 'rolled back'; readonly watch: Watch; readonly caveat?: string }
  /** The command had created it, or turned out not to have changed it. */
  | { readonly outcome: 'removed' | 'stopped' | 'unchanged' }
  /** Nothing was written, and its own watch says how it ends. */
  | { readonly outcome: 'one-shot' }
  /** It is tried again if other objects go back, since one of them may have held its port. */
  | { readonly outcome: 'left'; readonly reason: string };

/** Tells the user what is happening. All text is shown as text. */
export interface Progress {
  say(...lines: string[]): void;
  /** The state of an object whose rollout is under way. */
  update(subject: string, status: string): void;
  finish(subject: string, status: string): void;
}
