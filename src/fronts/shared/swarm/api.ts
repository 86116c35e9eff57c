// What each Swarm front supplies, so that one precondition serves the Engine API and SwarmKit's.
import type { Sent } from '../../../guard/contract.ts';
import type { Edit, Snapshot } from '../../../guard/decide.ts';
import type { Json } from '../../../json/value.ts';
import type { Shape } from '../../../spec/shape.ts';
import type { SwarmOptions } from './flags.ts';
import type { Keep } from './keep.ts';
import type { LedgerEntry, SwarmKind, View } from './objects.ts';

/** What an update request asks for. */
export interface SwarmUpdate {
  readonly kind: SwarmKind;
  readonly id: string;
  readonly version: string;
  /** The service is to go back to its previous spec. */
  readonly rollsBack: boolean;
  /** What the request does depends on the previous spec, which can change while the spec does not. */
  readonly usesPreviousSpec: boolean;
}

/** One version of an object. */
export interface ObjectVersion {
  readonly id: string;
  readonly version: string;
  readonly entry: LedgerEntry;
}

/** What a side read found. */
export interface Found<Reply> extends ObjectVersion {
  readonly reply: Reply;
}

export interface SwarmSnapshot<Reply> extends Snapshot, ObjectVersion {
  readonly view: View;
  readonly pausedRollout: string | undefined;
  /** The reply to the side read. A base has none. */
  readonly reply?: Reply;
}

/** What one of the two APIs brings to those rules, for one request. */
export interface SwarmApi<Reply, Request> {
  readonly shape: Shape;
  /** The plain view comes first. */
  readonly views: readonly [View, ...View[]];
  /** How this API spells the fields outside the spec that a conflict can name. */
  readonly paths: { readonly previousSpec: string; readonly jobIteration: string; readonly rolloutState: string };
  /** Turns a spec in a ledger entry into the tree that is compared. */
  readonly decode: (spec: Json) => Json;
  /** Puts into the ledger whatever has passed through and is not there yet. */
  readonly flush?: () => void;
  readonly read: (view: View, deadline: AbortSignal) => Promise<Found<Reply>>;
  /** Present for a client that may have read the object again: the later versions that it may have used, if known. */
  readonly rereads?: () => { readonly version: string; readonly view: View }[] | undefined;
  /** Makes the side reads that `edit` needs. It is given the base's spec. */
  readonly beforeMerge?: (base: Json, deadline: AbortSignal) => Promise<void>;
  readonly edit: Edit;
  /** Present if the caller does not own some fields of this object. */
  readonly keep?: Keep;
  /** Whether a service with `spec` would have the task template of `current`, a forced restart aside. */
  readonly keepsTaskTemplate: (spec: Json, current: Json, deadline: AbortSignal) => Promise<boolean>;
  readonly acknowledge: (
    merged: Json,
    current: SwarmSnapshot<Reply>,
    deadline: AbortSignal,
  ) => Promise<Reply | undefined>;
  readonly rewrite: (version: string, merged: Json | undefined) => Request;
  readonly options: Pick<SwarmOptions, 'skipUnchanged' | 'awaitRollout'>;
  send(deadline: AbortSignal, request: Request): Promise<Sent<Reply>>;
  /** Present if clients may name networks where Swarm stores their ids. */
  readonly withNetworkIds?: (spec: Json, stored: Json, deadline: AbortSignal) => Promise<Json>;
  /** Present if writes may be coalesced. The key is equal for requests with the same credentials and options. */
  readonly batch?: { readonly key: string; readonly rollsBackOnFailure: (spec: Json) => boolean };
}
