// A release is a list of JSON events. The wait, the undo and the summary all work from the changes that they come to.
import { groupBy } from '../group-by.ts';
import type { JsonObject } from '../json/value.ts';
import type { Difference } from '../spec/difference.ts';
import type { LockStore } from './lock-contract.ts';

export interface Subject {
  /** As people call it, such as `service`. */
  readonly kind: string;
  readonly name: string;
}

/** A write that is about to be sent. */
export interface Intended<Intent = unknown> extends Subject {
  /** Equal for all writes to one object. */
  readonly key: string;
  /** That of the lock which covers the object. Its record lies there too. */
  readonly place: string;
  /** Whether the cluster has the object now. */
  readonly exists: boolean;
  readonly removes: boolean;
  /** It ends the object's tasks, and the cluster keeps the spec. */
  readonly stops?: boolean;
  /** A provider of Terraform or Pulumi sends it, so a state file names this release. */
  readonly byProvisioner?: boolean;
  /** The cluster's own account of what is sent, and of what that replaces. */
  readonly intent: Intent;
}

export interface Removal extends Subject {
  readonly id: string;
}

export type Status = 'running' | 'interrupted' | 'deployed' | 'undone' | 'failed';

export interface Begun {
  readonly is: 'begun';
  /** Random, and the same in each place that the release writes to. */
  readonly id: string;
  /** The id under which its `run` holds the lock. */
  readonly holder: string;
  readonly actor: string;
  readonly time: string;
  readonly commit?: string;
  readonly rollbackTo?: number;
  /** Present if the release first wrote to another place, whose record decides its status. */
  readonly home?: string;
}

/** An object as a revision has it. */
export interface Held extends Subject {
  readonly key: string;
  readonly spec: JsonObject;
  readonly isOneShot?: boolean;
}

/** What became of one change, for people and for a rollback. */
export interface Result extends Subject, Difference {
  readonly key: string;
  readonly action: Action;
  readonly setsCount?: boolean;
  /** Of a removed object. The revision that holds it may have ended before its run showed that. */
  readonly wasOneShot?: boolean;
  readonly byProvisioner?: boolean;
  /** What it replaced, if the revision before did not hold the object. */
  readonly before?: JsonObject;
  readonly verdict?: string;
  readonly cause?: string;
  /** The failed task's last lines, masked. */
  readonly logs?: readonly string[];
  readonly undo?: string;
  /** Why it is not back. */
  readonly problem?: string;
}

export interface Ended {
  readonly is: 'ended';
  readonly status: Status;
  readonly time: string;
  readonly cause?: string;
  /** Who finished it, if its own `run` did not. */
  readonly recoveredBy?: string;
  /** The revision that took over its changes. */
  readonly adoptedBy?: number;
  /** The newest `deployed` revision, which may be this one. */
  readonly live?: number;
  readonly results: readonly Result[];
  /** Every object that a release of this name has written and not removed, so no older record is needed. */
  readonly objects: readonly Held[];
}

export type ReleaseEvent =
  | Begun
  /** The release is about to write to another place too. */
  | { readonly is: 'joined'; readonly place: string }
  | ({ readonly is: 'intent'; readonly seq: number; readonly cluster: string; readonly isSkipped?: boolean } & Intended)
  /** Without an effect, the write was not applied. */
  | { readonly is: 'settled'; readonly seq: number; readonly effect?: unknown }
  /** To be made once the deploy has passed, since an undo would need the object. */
  | { readonly is: 'deferred'; readonly cluster: string; readonly place: string; readonly removal: Removal }
  /** After `complete`, only the wait is left. After `undoing`, only the undo is. */
  | { readonly is: 'complete' | 'undoing' }
  /** Stored before the records of several places are ended. The changes with these keys stay. */
  | { readonly is: 'decided'; readonly status: Status; readonly kept: readonly string[] }
  | Ended;

export type IntentEvent = Extract<ReleaseEvent, { is: 'intent' }>;

/** How a release has ended, with the specs on both sides of each change. */
export interface Ending extends Pick<Ended, 'status' | 'cause' | 'recoveredBy'> {
  readonly results: readonly (Result & { place: string; after?: JsonObject; isOneShot?: boolean; isKept: boolean })[];
}

/** Where the events of one release are kept. */
export interface EventStore {
  readonly events: readonly ReleaseEvent[];
  /** Call it under the lock of that place, before the first write there. It may add an earlier release's events. */
  enter?(locks?: LockStore): Promise<void>;
  /** The event is among `events` at once. Resolves when it would outlast a crash, unless it is a `settled` one. */
  append(event: ReleaseEvent): Promise<void>;
  /** Resolves to a line for the summary. */
  end?(ending: Ending): Promise<string | undefined>;
  /** The arguments with which `specgate releases` shows this release. */
  readonly reference?: string;
  /** Settles when what `end` made needless has been removed. */
  readonly tidied?: Promise<unknown>;
}

export function memoryStore(events: ReleaseEvent[] = []): EventStore {
  return { events, append: async (event) => void events.push(event) };
}

export function nextSeq(events: readonly ReleaseEvent[]): number {
  return events.reduce((next, event) => (event.is === 'intent' ? Math.max(next, event.seq + 1) : next), 0);
}

export function eventOf<Is extends ReleaseEvent['is']>(
  events: readonly ReleaseEvent[],
  is: Is,
): (ReleaseEvent & { is: Is }) | undefined {
  return events.find((event): event is ReleaseEvent & { is: Is } => event.is === is);
}

/** Over the whole command: an object that it created and then updated was `created`. */
export type Action = 'created' | 'changed' | 'unchanged' | 'removed';

/** All that a release has done to one object. */
export interface Change<Intent = unknown, Effect = unknown> extends Subject {
  readonly cluster: string;
  readonly place: string;
  readonly key: string;
  readonly action: Action;
  readonly byProvisioner: boolean;
  /** Of the writes that were applied or may have been, oldest first. */
  readonly intents: readonly Intent[];
  readonly effects: readonly Effect[];
  /** The writes whose effect is not known yet. While there are any, `action` is a guess. */
  readonly unsettled: readonly IntentEvent[];
}

export function changesOf(
  events: readonly ReleaseEvent[],
  actionOf: (cluster: string, effects: readonly unknown[], guess: Action) => Action | undefined,
): Change[] {
  const settled = new Map(events.flatMap((event) => (event.is === 'settled' ? [[event.seq, event.effect]] : [])));
  const intents = events.filter((event) => event.is === 'intent');
  const byKey = groupBy(
    intents.filter(({ seq }) => !settled.has(seq) || settled.get(seq)),
    ({ key }) => key,
  );
  return [...byKey.values()].flatMap((writes) => {
    const [{ cluster, place, key, kind, name, exists }] = writes;
    const effects = writes.flatMap(({ seq }) => settled.get(seq) ?? []);
    const unsettled = writes.filter(({ seq }) => !settled.has(seq));
    const edit = writes.every(({ isSkipped }) => isSkipped) ? 'unchanged' : 'changed';
    const guess = writes.at(-1)?.removes ? 'removed' : exists ? edit : 'created';
    const action = unsettled.length > 0 ? guess : actionOf(cluster, effects, guess);
    const byProvisioner = writes.some((write) => write.byProvisioner);
    const sent = writes.map(({ intent }) => intent);
    return action ? { cluster, place, key, kind, name, action, byProvisioner, intents: sent, effects, unsettled } : [];
  });
}
