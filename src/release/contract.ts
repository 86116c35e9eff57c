// What a front offers to a whole deploy: a lock, a way to watch a rollout, and a way to put a spec back.
// Any call here may reject. It is then made again until its time is up, unless it rejected with a PermanentError.
import type { Context } from '@opentelemetry/api';

export interface DeployTarget {
  readonly locks: LockStore;
  /**
   * From now on the front asks the gate just before it sends any write. With `records`, it also keeps what it needs to
   * watch and undo them. Without, the journal only waits for the writes in flight, and has no changes.
   */
  track(gate: WriteGate, options: { readonly records: boolean }): Journal;
}

/** Resolves if a write may be sent now. Otherwise it rejects with NotSent. */
export type WriteGate = () => Promise<void>;

/** Trying again would not help, as with a missing right. The message says what to do. */
export class PermanentError extends Error {}

export interface Holder {
  /** Random, and one for each `run`, which so recognises a lock whose grant was lost on the way back. */
  readonly id: string;
  /** A CI job, or user@host. */
  readonly actor: string;
  /** An ISO time by the holder's clock. It is shown to people, and never compared. */
  readonly since: string;
}

export interface LockState {
  readonly name: string;
  /** Absent if the stored lock cannot be read, or was released a moment ago. */
  readonly holder?: Holder;
  /** Opaque. In a store with `takeOver`, it changes at every renewal. */
  readonly version: string;
}

export type LockAttempt =
  { readonly outcome: 'held'; readonly lock: HeldLock } | { readonly outcome: 'busy'; readonly state: LockState };

export interface LockStore {
  /** One try. A lock that this holder already has is renewed, and counts as held. */
  acquire(name: string, holder: Holder, signal: AbortSignal): Promise<LockAttempt>;
  /** For a cluster that expires no lock by itself: takes one that is still at the version in `state`. */
  takeOver?(state: LockState, holder: Holder, signal: AbortSignal): Promise<LockAttempt>;
  list(signal: AbortSignal): Promise<LockState[]>;
  /** Removes a lock whoever holds it. */
  remove(name: string, signal: AbortSignal): Promise<void>;
}

export interface HeldLock {
  /** `lost` means that the cluster said so. If there is no answer, it rejects. */
  renew(signal: AbortSignal): Promise<'renewed' | 'lost'>;
  /** Leaves nothing behind, and never removes another holder's lock. */
  release(signal: AbortSignal): Promise<void>;
}

export interface Journal {
  /**
   * Once the writes in flight have ended: one change for each object that the command wrote, or may have written.
   * The gate admits no further write of the command's by the time that this is called.
   */
  changes(signal: AbortSignal): Promise<Change[]>;
}

export interface Change {
  /** As people call it, such as `service`. */
  readonly kind: string;
  readonly name: string;
  /** Over the whole command: an object that it created and then updated was `created`. */
  readonly action: 'created' | 'changed' | 'removed';
  /** Follows the spec that the command sent. Never called for a removed object. */
  readonly watch: Watch;
  /** One more look at an object that was healthy before the others were. If it is false, `watch` is called again. */
  readonly isStillHealthy?: (signal: AbortSignal) => Promise<boolean>;
  /** Reads the object anew each time that it is called, and writes conditionally. Never called for a removed object. */
  undo(options: UndoOptions): Promise<Undone>;
}

/**
 * Resolves when the rollout has ended. `report` takes a short status, such as `2 of 3 running`, with the latest task
 * error if there is one: the last status is what the user sees after a timeout.
 */
export type Watch = (report: (status: string) => void, signal: AbortSignal) => Promise<Verdict>;

/** `detail` may hold an image, a count or a task's error, and never a variable, label, argument or template. */
export interface Verdict {
  readonly state: 'healthy' | 'failed' | 'paused' | 'rolled back' | 'replaced' | 'timed out';
  readonly detail: string;
}

export interface UndoOptions {
  /** To be asked just before each send. */
  readonly gate: WriteGate;
  /** The parent of the undo's spans. */
  readonly context: Context;
  readonly signal: AbortSignal;
}

export type Undone =
  /** The earlier spec is stored again, by our write or by the cluster's own rollback. A caveat says what is not. */
  | { readonly outcome: 'restored' | 'rolled back'; readonly watch: Watch; readonly caveat?: string }
  /** The command had created it, or turned out not to have changed it. */
  | { readonly outcome: 'removed' | 'unchanged' }
  | { readonly outcome: 'left'; readonly reason: string };

/** Tells the user what is happening. All text is shown as text. */
export interface Progress {
  say(...lines: string[]): void;
  /** The state of an object whose rollout is under way. */
  update(subject: string, status: string): void;
  finish(subject: string, status: string): void;
}
