// The contract between a front and the guard, for one write. It has no state: whatever a front's callback needs from an
// earlier one, the guard passes as an argument. `Reply`, `Request` and `Stored` are the front's own types.
import type { Json } from '../json/value.ts';
import type { Kept } from '../spec/keep.ts';
import type { Shape } from '../spec/shape.ts';
import type { Decision, Edit, Policy, Snapshot } from './decide.ts';

/** A `skipped` write was answered by its front's `amend`, and not sent. */
export type Outcome = 'forwarded' | 'skipped' | Decision['outcome'];

/** Fronts that reach one cluster name its objects alike, and so share their turns. */
export interface ObjectRef {
  readonly cluster: string;
  readonly kind: string;
  readonly id: string;
}

export function objectKey({ cluster, kind, id }: ObjectRef): string {
  return `${cluster}/${kind}/${id}`;
}

export interface Write<Reply, Request = unknown> {
  readonly object: ObjectRef;
  readonly policy: Policy;
  readonly observer: WriteObserver;
  /** Fires when the caller hangs up. That takes the write out of the queue, and never stops one already sent. */
  readonly hangUp: AbortSignal;
  /** Absent on a write that only takes its turn. */
  readonly precondition?: Precondition<Reply, Request>;
  /**
   * For a write without a precondition whose caller does not own some fields: reads the object, and gives the request
   * with the live values, conditional on what was read. It is called again after each `stale` reply.
   */
  keepUnchecked?(deadline: AbortSignal): Promise<{ version: string; request: Request; kept: readonly string[] }>;
  /**
   * For an upstream whose version check is not atomic: how long the turn is kept after a reply was lost. The write may
   * still be on its way into the store, and the next one would be checked against the old version.
   */
  readonly holdAfterLostReplyMs?: number;
  /**
   * Resolves when the upstream answers again after a lost reply, and never rejects. The hold counts from then: a
   * gateway may have given up on an upstream that is stalled, and still has the write.
   */
  untilAnswering?(): Promise<void>;
  /** The body streams while the turn is held. The relay's idle limit then bounds the write, and the deadline never fires. */
  readonly streams?: boolean;
  /** Extends the turn to other sidecars. Throws if it cannot. Not called if the write before passed its lock on. */
  lock?(deadline: AbortSignal): Promise<Lock>;
  /** Makes the last edits to a request that is about to be sent, if they take side reads. */
  prepare?(deadline: AbortSignal, rewritten?: Request): Promise<Request>;
  /** The request for `Outgoing`. */
  describe?(rewritten?: Request): unknown;
  /** specgate's own write, which takes back a deploy's. */
  readonly isUndo?: boolean;
  /** Sends the request once, as it came unless `rewritten` is given. Throws if no reply comes, perhaps a LostReply. */
  send(deadline: AbortSignal, rewritten?: Request): Promise<Sent<Reply>>;
  /**
   * Asked after each `invalid` reply. To outlast a refusal that will pass, it pauses and resolves to true, and the write
   * queues again. The turn is free meanwhile, since the write that ends the refusal may be the next in line.
   */
  again?(reply: Reply): Promise<boolean>;
}

/** A write just before it is sent. */
export interface Outgoing {
  readonly cluster: string;
  /** Present on a write to a service or job, in the form that its cluster's adapter reads. */
  readonly request?: unknown;
  readonly isUndo?: boolean;
  /** It is acknowledged without a send, since the object is as it asks. */
  readonly isSkipped?: boolean;
  readonly signal?: AbortSignal;
}

/** Stands around every send. It may refuse one with NotSent. */
export type Interceptor = <Reply>(write: Outgoing, send: () => Promise<Sent<Reply>>) => Promise<Sent<Reply>>;

export interface Lock {
  /** Another sidecar may have it by now, so no further send starts. */
  readonly lost: boolean;
  /** The next write in the queue may take it over, in place of taking its own. */
  readonly mayPassOn?: boolean;
  /** If the next write in the queue wants it, this resolves only once other sidecars have had their chance. */
  release(isWantedNext?: boolean): Promise<void>;
}

/** A side read that fails may throw, and so may a fault in any of these. The request then goes only as it came. */
export interface Precondition<Reply = unknown, Request = unknown, Stored extends Snapshot = Snapshot> {
  /** The version that the client read. */
  readonly version: string;
  readonly shape: Shape;
  /** Reads the object as it is now. */
  current(deadline: AbortSignal): Promise<Stored>;
  /** The object as the client read it, remembered or fetched. Undefined if it is unknown. */
  base(current: Stored, deadline: AbortSignal): Promise<Stored | undefined>;
  /**
   * For a client that may have built its write on a later read than the one that it names: those reads. The write passes
   * only if each of them, taken as its base, gives the same result. Undefined if one of them is unknown.
   */
  otherPossibleBases?(current: Stored, deadline: AbortSignal): Promise<Comparison<Stored>[] | undefined>;
  /** Under `merge`: the reading without the parts that the upstream generates, which may take side reads to find. */
  forMerge?(reading: Comparison<Stored>, deadline: AbortSignal): Promise<Comparison<Stored>>;
  /** Absent on a write that is never merged. */
  readonly edit?: Edit<Stored>;
  /** The harm, if any, that a write would do although no edit collides with it. `spec` gives what it would store. */
  objection?(
    spec: () => Json | undefined,
    reading: Comparison<Stored>,
    deadline: AbortSignal,
  ): Promise<Objection | undefined>;
  /** The reply for a merge that would leave the spec as it is, or undefined if it must be written. */
  acknowledge?(merged: Json, current: Stored, deadline: AbortSignal): Promise<Reply | undefined>;
  /**
   * Present only if the caller asked for it, since the guard then reads the object before the first send. It has the last
   * word on each `spec` that the policy lets through, fresh or not. Undefined leaves the write as it is.
   */
  amend?(this: void, spec: Json, current: Stored, deadline: AbortSignal): Promise<Amendment<Reply> | undefined>;
  /**
   * Present if the caller does not own some fields: gives `spec` the live values there. The guard reads the object before
   * the first send, and throws NotSent if it cannot, since the request as it came would overwrite those values.
   */
  keep?(this: void, spec: Json, current: Stored): Kept;
  /** Gives a base the live values, if `keep` does more than that to make a spec fit to be stored. */
  keepInBase?(spec: Json, current: Stored): Json;
  /** The spec exactly as the client sent it, where `edit` gives another form of it. */
  sent?(): Json | undefined;
  /** The request, made conditional on `current`. Without `spec`, it keeps the one that the client sent. */
  rewrite(current: Stored, spec?: Json, outcome?: Outcome): Request;
  /** Present on a write that may be coalesced, with those queued behind it that have the same key. */
  readonly batch?: Batching<Reply, Request, Stored>;
}

export type Amendment<Reply> =
  { readonly action: 'send'; readonly spec: Json } | { readonly action: 'skip'; readonly reply: Reply };

export interface Comparison<Stored extends Snapshot = Snapshot> {
  readonly base: Stored;
  readonly current: Stored;
}

export interface Objection {
  readonly paths: string[];
  /** A sentence for the caller. It holds no spec value. */
  readonly reason: string;
}

export interface Batching<Reply, Request = unknown, Stored extends Snapshot = Snapshot> {
  /** Equal only among writes of one front, since they are given the `current` that the first of them read. */
  readonly key: string;
  /** Whether writes may share a fate on an object with this spec. */
  allows(spec: Json): boolean;
  /**
   * For an upstream that stores a spec in another form than it is sent in: the object as this write would leave it,
   * which the next edit is merged with. If that is unknown, the batch ends with this write.
   */
  after?(spec: Json, before: Stored, deadline: AbortSignal): Promise<Stored | undefined>;
  /** The batch's request, in place of `rewrite`. Undefined if the upstream would refuse it, so its members go singly. */
  request?(current: Stored, spec: Json, deadline: AbortSignal): Promise<Request | undefined>;
  /** This write's own reply, from the one that its batch got. Without it, the two are the same. */
  replyFor?(batchReply: Reply): Reply;
}

export interface Sent<Reply> {
  /** `stale` and `invalid` must prove that nothing was applied: only they can lead to another send. */
  readonly status: 'applied' | 'stale' | 'invalid' | 'failed';
  readonly reply: Reply;
  /** The object's new version, where the reply gives it. */
  readonly version?: string;
  /** The reply is a gateway's, which lost the upstream's own. */
  readonly lost?: true;
  /** For a write without a precondition, which its front checks itself: why the front refused it. */
  readonly conflict?: string;
}

export interface Result<Reply> extends Sent<Reply> {
  readonly outcome: Outcome;
  readonly paths: readonly string[];
  /** On a conflict that the front's objection caused. */
  readonly reason?: string;
  /** Where the write carried the live value in place of the caller's. */
  readonly kept?: readonly string[];
  /** On a conflict, as in `by ci job 412, 3 s ago`. */
  readonly rivals?: string;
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
  /** specgate's own comparison threw, so the request goes only as it came. */
  comparisonFailed(error: unknown): void;
  /** This write rides on the one that `leader` sends. */
  joined(leader: WriteObserver): void;
  finished(result: Result<unknown>): void;
  failed(error: unknown): void;
  /** Once the write has finished: who changed these paths and when, if that is known. */
  nameRivals?(paths: readonly string[]): string | undefined;
}

/** A write that the sidecar did not send. A front words it so that it cannot pass for the upstream's refusal. */
export class NotSent extends Error {
  readonly reason:
    | 'queue-full'
    | 'wait-timeout'
    | 'hung-up'
    | 'shutting-down'
    | 'no-lock'
    | 'cannot-record'
    | 'cannot-keep';

  constructor(reason: NotSent['reason'], cause: string) {
    super(`${cause}; the write was not sent`);
    this.reason = reason;
  }
}

/** Thrown by `amend` for a write that must not go yet. It gives up its turn, and queues again when `until` resolves. */
export class Postponed extends Error {
  readonly until: (giveUp: AbortSignal) => Promise<void>;

  /** `cause` is what holds the write, as in `a rollout`. */
  constructor(cause: string, until: Postponed['until']) {
    super(cause);
    this.until = until;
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
