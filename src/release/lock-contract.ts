// What a cluster offers to the deploy lock. Any call here may reject, and is then made again.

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
