// What a cluster offers to a deploy: a lock, a way to record a write, and a way to follow it and take it back.
// Any call here may reject. It is then made again until its time is up, unless it rejected with a PermanentError.
import type { Context } from '@opentelemetry/api';
import type { Outgoing, Sent } from '../guard/contract.ts';
import type { JsonObject } from '../json/value.ts';
import type { Difference } from '../spec/difference.ts';
import type { LockStore } from './lock-contract.ts';
import type { Action, Change, Held, Intended, IntentEvent, ReleaseEvent, Removal, Subject } from './record.ts';

/** Trying again would not help, as with a missing right. The message says what to do. */
export class PermanentError extends Error {}

/** One kind of object that a deploy writes. `Request` is what its front gives the guard. `Intent` and `Effect` are JSON. */
export interface Adapter<Request = unknown, Intent = unknown, Effect = unknown> {
  readonly name: string;
  /** Reads what a write is about to replace. If it rejects, the write is not sent. */
  intend(request: Request, earlier: Earlier<Effect>, write: Outgoing): Promise<Intended<Intent>>;
  /** Undefined if the reply or the error proves that nothing was applied. */
  answerIn(outcome: Sent<unknown> | Error): Answer | undefined;
  /** Asks the cluster what a write stored. Undefined if it was not applied. */
  settle(intent: Intent, answer: Answer, signal?: AbortSignal): Promise<Effect | undefined>;
  /** What the writes to one object come to. Undefined if that is nothing. It reads nothing. */
  actionOf(effects: readonly Effect[]): Action | undefined;
  track(change: Change<Intent, Effect>, startedAtMs: number): Tracker;
  /** The specs on both sides of a settled change. Absent for objects that a revision does not hold. */
  specsOf?(change: Change<Intent, Effect>): { readonly before?: JsonObject; readonly after?: JsonObject };
  /** Runs a send once the cluster can take another. */
  throttle?<T>(send: () => Promise<T>): Promise<T>;
}

/** Its own adapter is that of its services or jobs. */
export interface Cluster<Request = unknown, Intent = unknown, Effect = unknown>
  extends Adapter<Request, Intent, Effect> {
  readonly others?: readonly Adapter[];
  /** Where the user's CLI points. */
  readonly locks: LockStore;
  /** Whoever can read its records can also read its tasks' logs. */
  readonly mayRecordLogs: boolean;
  /** Undefined if the place is not in this cluster. */
  locksAt(place: string): LockStore | undefined;
  /** Takes the credentials out of an event that is about to be stored. */
  redact?(event: ReleaseEvent): ReleaseEvent;
  /** Puts them back into a stored write, from the cluster. Throws a TypeError if it is no write to this place. */
  restore(event: IntentEvent, effect: Effect | undefined, signal: AbortSignal): Promise<[Intent, Effect | undefined]>;
  compare(before: JsonObject, after: JsonObject): Required<Difference> & { readonly setsCount: boolean };
  /** The specs that these objects have now, by key. One that is gone is left out. */
  read(place: string, objects: readonly Held[], signal: AbortSignal): Promise<Map<string, JsonObject>>;
  planRollback(place: string, moves: readonly Move[], signal: AbortSignal): Promise<Plan>;
  /** Makes a removal that was put off until the deploy had passed. */
  remove?(removal: Removal, signal: AbortSignal): Promise<void>;
}

/** An object in which two revisions differ. Without a spec, that revision lacks it. */
export interface Move extends Subject {
  readonly key: string;
  readonly live?: JsonObject;
  readonly target?: JsonObject;
  readonly isOneShot: boolean;
  /** No release since the target has set its count, so that is an autoscaler's or a person's. */
  readonly keepsCount: boolean;
}

/** A whole release, before any of it is sent. */
export interface Plan {
  readonly writes: readonly PlannedWrite[];
  /** With any of these, nothing is sent. */
  readonly refusals: readonly Refusal[];
  readonly notes: readonly string[];
}

export interface PlannedWrite extends Subject, Difference {
  readonly key: string;
  readonly action: 'create' | 'change' | 'run' | 'remove' | 'unchanged';
  readonly wave: number;
  readonly restarts?: boolean;
  /** The spec that it would replace. */
  readonly current?: JsonObject;
  /** The keys of the writes that must go first, since they free a port or a volume. */
  readonly after?: readonly string[];
  /** Present on a removal that can wait until the release has passed. */
  readonly deferred?: Extract<ReleaseEvent, { is: 'deferred' }>;
  /** Asks the cluster whether it would take the write, and resolves to its refusal. It writes nothing. */
  check?(): Promise<string | undefined>;
  /** Through the front, as a client's write. The journal has the reason if it resolves to false. */
  send(): Promise<boolean>;
}

/** The command's earlier writes to the object with this key. */
export interface Earlier<Effect> {
  has(key: string): boolean;
  settled(key: string): Promise<readonly Effect[]>;
}

export type Answer =
  /** `receipt` is what the reply says of the result, such as an id or an index. */
  | { readonly is: 'applied'; readonly receipt?: string }
  /** `atMs` is when the reply was given up, by the monotonic clock. `pending` settles when its connection has closed. */
  | { readonly is: 'lost'; readonly atMs: number; readonly pending?: Promise<unknown> };

export interface Refusal extends Subject {
  /** Masked. */
  readonly reason: string;
  /** The cluster took the write, but it was a one-shot that failed, and the command has removed it since. */
  readonly isFailedRun?: boolean;
}

/** Follows one change, and remembers what it has seen. */
export interface Tracker {
  /** The command left it unchanged, and it was unhealthy before. Never true of a one-shot. */
  readonly isBystander?: boolean;
  /** It is meant to run to an end, as far as its spec and the readings so far show. */
  readonly isOneShot?: boolean;
  /** Nothing shows yet whether it is a one-shot. If it still runs, its undo leaves it. */
  readonly mayBeOneShot?: boolean;
  /** The command stopped it, and the cluster keeps its spec. */
  readonly isStopped?: boolean;
  /** It holds values that others read. It is not waited for, and goes back before the rest. */
  readonly isSetting?: boolean;
  /** It must not run beside what the deploy created, as when they may share a volume. */
  readonly goesBackLast?: boolean;
  /** How the calls of the cluster's own CLI name it while they wait for its rollout. */
  readonly awaitedAs?: string;
  /** Follows the spec that the command sent. Never used for a removed object. */
  readonly watch: Watch;
  /** The last lines that its failed task wrote, masked and bounded in size. */
  lastLines?(count: number, signal: AbortSignal): Promise<string[]>;
  /** Reads the object anew each time that it is called, and writes conditionally. */
  undo(options: UndoOptions): Promise<Undone>;
}

export type Tracked = Change & Tracker;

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
      /** A task of an earlier spec has been told to stop, and may still answer requests. */
      readonly isDraining?: boolean;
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
  /** The parent of the undo's spans. */
  readonly context: Context;
  readonly signal: AbortSignal;
}

export type Undone =
  /** The earlier spec is stored again, by our write or by the cluster's own rollback. A caveat says what is not back. */
  | { readonly outcome: 'restored' | 'rolled back'; readonly watch?: Watch; readonly caveat?: string }
  /** The command had created it, or turned out not to have changed it. */
  | { readonly outcome: 'removed' | 'stopped' | 'unchanged' }
  /** The command removed a one-shot, which would run again if it were created. */
  | { readonly outcome: 'stays removed' }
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

/** For a change that can be neither followed nor undone. */
export function unrecoverable(reason: string): Tracker {
  return {
    watch: { look: async () => ({ state: 'failed', detail: reason }), pause: () => new Promise(() => undefined) },
    undo: async () => ({ outcome: 'left', reason }),
  };
}

/** Stands in for the writes of a cluster that was opened with no front. */
export function onlyReads(): never {
  throw new PermanentError('this command does not write');
}

export function joinPlans(plans: readonly Plan[]): Plan {
  return {
    writes: plans.flatMap(({ writes }) => writes),
    refusals: plans.flatMap(({ refusals }) => refusals),
    notes: plans.flatMap(({ notes }) => notes),
  };
}
