// A release is a list of JSON events. The wait, the undo and the summary all work from the changes that they come to.

export interface Subject {
  /** As people call it, such as `service`. */
  readonly kind: string;
  readonly name: string;
}

/** A write that is about to be sent. */
export interface Intended<Intent = unknown> extends Subject {
  /** Equal for all writes to one object. */
  readonly key: string;
  /** Whether the cluster has the object now. */
  readonly exists: boolean;
  readonly removes: boolean;
  /** A provider of Terraform or Pulumi sends it, so a state file names this release. */
  readonly byProvisioner?: boolean;
  /** The cluster's own account of what is sent, and of what that replaces. */
  readonly intent: Intent;
}

export interface Removal extends Subject {
  readonly id: string;
}

export type Event =
  | ({ readonly is: 'intent'; readonly seq: number; readonly cluster: string } & Intended)
  /** Without an effect, the write was not applied. */
  | { readonly is: 'settled'; readonly seq: number; readonly effect?: unknown }
  /** To be made once the deploy has passed, since an undo would need the object. */
  | { readonly is: 'deferred'; readonly cluster: string; readonly removal: Removal };

export type IntentEvent = Extract<Event, { is: 'intent' }>;

/** Where the events of one release are kept. */
export interface EventStore {
  readonly events: readonly Event[];
  /** The event is among `events` at once. */
  append(event: Event): Promise<void>;
}

export function memoryStore(): EventStore {
  const events: Event[] = [];
  return { events, append: async (event) => void events.push(event) };
}

/** Over the whole command: an object that it created and then updated was `created`. */
export type Action = 'created' | 'changed' | 'unchanged' | 'removed';

/** All that a release has done to one object. */
export interface Change<Intent = unknown, Effect = unknown> extends Subject {
  readonly cluster: string;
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
  events: readonly Event[],
  actionOf: (cluster: string, effects: readonly unknown[]) => Action | undefined,
): Change[] {
  const settled = new Map(events.flatMap((event) => (event.is === 'settled' ? [[event.seq, event.effect]] : [])));
  const byKey = new Map<string, [IntentEvent, ...IntentEvent[]]>();
  for (const event of events) {
    if (event.is !== 'intent' || (settled.has(event.seq) && !settled.get(event.seq))) continue;
    if (!byKey.get(event.key)?.push(event)) byKey.set(event.key, [event]);
  }
  return [...byKey.values()].flatMap((writes) => {
    const [{ cluster, key, kind, name, exists }] = writes;
    const effects = writes.flatMap(({ seq }) => settled.get(seq) ?? []);
    const unsettled = writes.filter(({ seq }) => !settled.has(seq));
    const guess = writes.at(-1)?.removes ? 'removed' : exists ? 'changed' : 'created';
    const action = unsettled.length > 0 ? guess : actionOf(cluster, effects);
    const byProvisioner = writes.some((write) => write.byProvisioner);
    const intents = writes.map(({ intent }) => intent);
    return action ? { cluster, key, kind, name, action, byProvisioner, intents, effects, unsettled } : [];
  });
}
