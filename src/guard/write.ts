// What a front hands to the guard for one write, and what it gets back. `Reply` is the front's own type.
import type { Decision, Edit, Policy, Snapshot } from './decide.ts';
import type { Json } from './json.ts';
import type { Shape } from './shape.ts';

export type Outcome = 'forwarded' | Decision['outcome'];

/** Fronts that reach one cluster name its objects alike, and so share their turns. */
export interface ObjectRef {
  readonly cluster: string;
  readonly kind: string;
  readonly id: string;
}

export function objectKey({ cluster, kind, id }: ObjectRef): string {
  return `${cluster}/${kind}/${id}`;
}

export interface Write<Reply> {
  readonly object: ObjectRef;
  readonly policy: Policy;
  readonly observer: WriteObserver;
  /** Fires when the caller hangs up. That takes the write out of the queue, and never stops one already sent. */
  readonly hangUp: AbortSignal;
  /** Absent on a write that only takes its turn. */
  readonly precondition?: Precondition<Reply>;
  /**
   * For an upstream whose version check is not atomic: how long the turn is kept after a reply was lost. The write may
   * still be on its way into the store, and the next one would be checked against the old version.
   */
  readonly holdAfterLostReplyMs?: number;
  /** Extends the turn to other sidecars. Throws a Refusal if it cannot. */
  lock?(deadline: AbortSignal): Promise<Lock>;
  /** Sends the request once, unchanged unless a rewrite is given. Throws if no reply comes, perhaps a LostReply. */
  send(deadline: AbortSignal, rewrite?: Rewrite): Promise<Sent<Reply>>;
  /**
   * Asked after each `invalid` reply. To outlast a refusal that will pass, it pauses and resolves to true, and the write
   * queues again. The turn is free meanwhile, since the write that ends the refusal may be the next in line.
   */
  again?(reply: Reply): Promise<boolean>;
}

export interface Lock {
  /** Another sidecar may have it by now, so no further send starts. */
  readonly lost: boolean;
  release(): Promise<void>;
}

export interface Precondition<Reply> {
  /** The version that the client read. */
  readonly version: string;
  readonly shape: Shape;
  /** Reads the current object, and finds the base if it is known. A throw leaves the caller with the upstream's reply. */
  read(deadline: AbortSignal): Promise<Reading>;
  /** Absent on a write that is never merged. */
  readonly edit?: Edit;
  /** The reply for a merge that would leave the spec as it is, or undefined if it must be written. */
  acknowledge?(merged: Json, current: Snapshot, deadline: AbortSignal): Promise<Reply | undefined>;
  /** Present on a write that may be coalesced, with those queued behind it that have the same key. */
  readonly batch?: Batching;
}

export interface Batching {
  readonly key: string;
  /** The client's base, which must be at hand without a read. */
  base(current: Snapshot): Snapshot | undefined;
  /** Whether writes may share a fate on an object with this spec. */
  allows(spec: Json): boolean;
}

export interface Reading {
  readonly base: Snapshot | undefined;
  readonly current: Snapshot;
}

/** Without `spec`, the body goes as the client sent it. */
export interface Rewrite {
  readonly version: string;
  readonly spec?: Json;
}

export interface Sent<Reply> {
  /** `stale` and `invalid` must prove that nothing was applied: only they can lead to another send. */
  readonly status: 'applied' | 'stale' | 'invalid' | 'failed';
  readonly reply: Reply;
  /** The object's new version, where the reply gives it. */
  readonly version?: string;
  /** The reply is a gateway's, which lost the upstream's own. */
  readonly lost?: true;
}

export interface Result<Reply> extends Sent<Reply> {
  readonly outcome: Outcome;
  readonly paths: readonly string[];
}

/** Hears what happens to one write. It ends with exactly one call of `finished` or `failed`. */
export interface WriteObserver {
  /** The turn is held by `holder`, and this write waits. */
  queued(holder: WriteObserver): void;
  started(): void;
  /** An attempt begins, with this version as its precondition. */
  sending(version: string | undefined): void;
  /** A side read found the object at this version. */
  compared(currentVersion: string): void;
  /** This write rides on the one that `leader` sends. */
  joined(leader: WriteObserver): void;
  finished(result: Result<unknown>): void;
  failed(error: unknown): void;
}

/** The sidecar's own refusal of a write that it did not send. A front words it so that it cannot pass for a conflict. */
export class Refusal extends Error {
  readonly reason: 'queue-full' | 'wait-timeout' | 'hung-up' | 'shutting-down' | 'no-lock';

  constructor(reason: Refusal['reason'], cause: string) {
    super(`${cause}; the write was not sent`);
    this.reason = reason;
  }
}

/** Thrown by `send` for a write that went out and has no reply. The caller gets `cause`. */
export class LostReply extends Error {
  /** Present while the connection is still open. The turn is kept until it settles, but the caller does not wait. */
  readonly pending: Promise<Sent<unknown>> | undefined;

  constructor(cause: unknown, pending?: Promise<Sent<unknown>>) {
    super('the reply was lost', { cause });
    this.pending = pending;
  }
}
