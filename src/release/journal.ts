// Every write of a deploy passes the journal. It lets none out without the lock, and records what each one replaces.
import { EventEmitter } from 'node:events';
import { anyOf, unlessAborted } from '../abort.ts';
import { type Interceptor, NotSent, type Outgoing, type Sent } from '../guard/contract.ts';
import type { Adapter, Answer, Cluster, Earlier, Refusal, Tracked, Tracker } from './contract.ts';
import type { Deps } from './deps.ts';
import type { LockStore } from './lock-contract.ts';
import type { Locks } from './locks.ts';
import { awaitOneShot } from './one-shots.ts';
import {
  type Change,
  changesOf,
  type EventStore,
  type Intended,
  type IntentEvent,
  nextSeq,
  type ReleaseEvent,
  type Subject,
} from './record.ts';
import { tryBriefly } from './retry.ts';
import { isTroubled, subjectOf } from './verdicts.ts';

export interface JournalOptions {
  readonly clusters: readonly Cluster[];
  readonly locks: Locks;
  /** Absent if nothing is waited for. The journal then only holds the lock over the writes in flight. */
  readonly store: EventStore | undefined;
  /** Whether a failure will be undone. */
  readonly undoes: boolean;
  /** The user's limit on a wait. */
  readonly capMs: number | undefined;
  /** Fires when `run` is first told to stop. */
  readonly stop: AbortSignal;
}

export class Journal {
  readonly options: JournalOptions;
  /** Emits `dismissal` when one is added. */
  readonly news = new EventEmitter().setMaxListeners(0);
  /** Why the cluster's own CLI should stop waiting for a rollout, by the tracker's `awaitedAs`. */
  readonly dismissals = new Map<string, string>();
  /** What the waves of a plan have left of the user's limit on the wait. */
  capLeftMs: number | undefined;
  readonly #deps: Deps;
  readonly #startedAtMs: number;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** By the write's number. A write of another process has none, and counts as one whose reply was lost. */
  readonly #answers = new Map<number, Answer | 'on its way'>();
  readonly #trackers = new Map<string, Tracked>();
  /** With the number of the first write that the refused request may have sent. */
  readonly #refusals = new Map<string, Refusal & { readonly since: number }>();
  #closed: AbortController;
  #hasEnded = false;

  constructor(options: JournalOptions, deps: Deps) {
    this.options = options;
    this.capLeftMs = options.capMs;
    this.#deps = deps;
    this.#startedAtMs = deps.clock.wallMs();
    this.#closed = anyOf([options.stop, options.locks.lost]);
  }

  /** For the guard. */
  readonly intercept: Interceptor = (write, send) => {
    const cluster: Adapter | undefined = this.#adapter(write.cluster.split('@')[0]);
    if (!cluster) return send();
    if (write.isUndo) return this.options.locks.confirm().then(send);
    return this.hold(this.#send(cluster, write, send));
  };

  /** The end of the deploy waits for this work. */
  hold<T>(work: Promise<T>): Promise<T> {
    const ended: Promise<unknown> = work.catch(() => undefined).finally(() => this.#inFlight.delete(ended));
    this.#inFlight.add(ended);
    return work;
  }

  /** Takes the deploy's lock in this place too. It may wait long, so call it before the write's turn. */
  async lockIn(store: LockStore, patienceMs?: number): Promise<void> {
    const { locks, store: events } = this.options;
    await events?.enter?.();
    await locks.extend(store, this.#closed.signal, patienceMs);
    await events?.enter?.(store);
  }

  /** Holds back a write that would stop a running one-shot. It may wait long, so call it before the write's turn. */
  awaitOneShot(subject: Subject, isRunning: (signal: AbortSignal) => Promise<boolean>): Promise<void> {
    return awaitOneShot(subject, isRunning, { capMs: this.options.capMs, stops: [this.#closed.signal] }, this.#deps);
  }

  /** Call it as a request arrives, and the result when its caller has been answered. The last answer for `key` counts. */
  expectOutcome(): (key: string, refusal?: Refusal) => void {
    const since = nextSeq(this.#events);
    return (key, refusal) => {
      if (refusal) this.#refusals.set(key, { ...refusal, since });
      else this.#refusals.delete(key);
    };
  }

  /** A write whose reply was lost, and that turned out to be stored, is no refusal. */
  refusals(): Refusal[] {
    const wasLost = ({ seq }: IntentEvent): boolean => (this.#answers.get(seq) as Answer | undefined)?.is === 'lost';
    const found = this.#events
      .filter((event) => event.is === 'intent')
      .filter((write) => wasLost(write) && this.#settledAs(write.seq)?.effect);
    return [...this.#refusals.values()].filter(
      ({ name, since }) => !found.some((write) => write.name === name && write.seq >= since),
    );
  }

  dismiss({ awaitedAs }: Tracked, reason: string): void {
    if (awaitedAs === undefined) return;
    this.dismissals.set(awaitedAs, reason);
    this.news.emit('dismissal');
  }

  /** The command has ended. A process that it left behind must not write what is about to be judged or undone. */
  close(): void {
    this.#hasEnded = true;
    this.#closed.abort();
  }

  /** Admits writes again while `work` runs. */
  async reopen<T>(work: () => Promise<T>): Promise<T> {
    this.#hasEnded = false;
    this.#closed = anyOf([this.options.stop, this.options.locks.lost]);
    return work().finally(() => this.close());
  }

  /** Rejects if a write is still in flight when the signal fires. Tries once to learn what each write stored. */
  async settle(signal: AbortSignal): Promise<void> {
    await this.options.store?.enter?.().catch(() => undefined);
    while (this.#inFlight.size > 0) {
      if (!(await unlessAborted(Promise.all(this.#inFlight), signal)))
        throw new Error('a write of the command is still in flight');
    }
    await Promise.allSettled(this.#changes().map(({ key }) => this.#settleAll(key, signal)));
  }

  /** What is known so far, with no read. Each stays the same object until the command writes to it again. */
  changes(): Tracked[] {
    return this.#changes().map((change) => this.#tracked(change));
  }

  /** Once the deploy has passed: makes the removals that were put off, and resolves to those that failed. */
  async complete(): Promise<Refusal[]> {
    const { clusters, locks } = this.options;
    const deferred = this.#events.filter((event) => event.is === 'deferred');
    const failed: Refusal[] = [];
    const remove = ({ cluster, removal }: (typeof deferred)[number]): Promise<void> =>
      tryBriefly(this.#deps.clock, this.#closed.signal, async () =>
        clusters.find(({ name }) => name === cluster)?.remove?.(removal, locks.lost),
      ).catch(({ message }: Error) => void failed.push({ ...removal, reason: message }));
    if (deferred.length > 0) await this.reopen(() => Promise.all(deferred.map(remove)));
    await this.settle(locks.lost).catch(() => undefined);
    return failed;
  }

  specsOf(change: Change): ReturnType<NonNullable<Adapter['specsOf']>> | undefined {
    return change.unsettled.length > 0 ? undefined : this.#adapter(change.cluster).specsOf?.(change);
  }

  async #send<Reply>(cluster: Adapter, write: Outgoing, send: () => Promise<Sent<Reply>>): Promise<Sent<Reply>> {
    const { store } = this.options;
    if (!store || write.request === undefined) return write.isSkipped ? send() : this.#admit().then(send);
    const earlier: Earlier<unknown> = {
      has: (key) => this.#changeOf(key) !== undefined,
      settled: async (key) => (await this.#settleAll(key, write.signal))?.effects ?? [],
    };
    const intended = await cluster.intend(write.request, earlier, write);
    await this.#noteFailedRun(intended, write.signal);
    const seq = nextSeq(this.#events);
    this.#answers.set(seq, 'on its way');
    const event = { is: 'intent', seq, cluster: cluster.name, isSkipped: write.isSkipped, ...intended } as const;
    this.dismissals.delete(this.#trackers.get(event.key)?.awaitedAs ?? '');
    let answer: Answer | undefined;
    try {
      await store.append(event);
      const transmit = async (): Promise<Sent<Reply>> => {
        await this.#admit();
        return send().catch((error: Error) => {
          answer = cluster.answerIn(error);
          throw error;
        });
      };
      const sent = await (write.isSkipped ? send() : (cluster.throttle?.(transmit) ?? transmit()));
      answer = write.isSkipped ? { is: 'applied' } : cluster.answerIn(sent);
      return sent;
    } finally {
      if (!answer) this.#noteEffect(seq, undefined);
      else this.#answers.set(seq, answer);
      if (answer?.is === 'lost' && answer.pending) void this.hold(answer.pending).catch(() => undefined);
      // The object is read at once, before another writer or a rollback can replace it. `settle` makes up for a failure.
      if (answer?.is === 'applied') void this.hold(this.#settleOne(event, undefined)).catch(() => undefined);
    }
  }

  /** Scripts remove a migration once it has ended, often without asking how. Only a later run of it makes up for a failure. */
  async #noteFailedRun({ key, kind, name, removes, stops }: Intended, signal = this.#closed.signal): Promise<void> {
    const id = `run of ${key}`;
    if (!removes && !stops) return void this.#refusals.delete(id);
    const look = async (): Promise<void> => {
      const change = await this.#settleAll(key, signal);
      if (!change || change.action === 'removed') return;
      const tracked = this.#tracked(change);
      const finding = await tracked.watch.look(false, signal);
      if (isTroubled(finding) && (tracked.isOneShot || tracked.mayBeOneShot))
        this.#refusals.set(id, { kind, name, reason: finding.detail, isFailedRun: true, since: Infinity });
    };
    // The removal would take away all that shows a failure.
    await tryBriefly(this.#deps.clock, signal, look).catch(({ message }: Error) => {
      throw new NotSent('cannot-record', `cannot tell whether ${subjectOf({ kind, name })} has failed: ${message}`);
    });
  }

  async #admit(): Promise<void> {
    await this.options.locks.confirm();
    if (this.#hasEnded) throw new NotSent('shutting-down', 'the deploy has ended');
  }

  async #settleAll(key: string, signal: AbortSignal | undefined): Promise<Change | undefined> {
    for (const write of this.#changeOf(key)?.unsettled ?? []) await this.#settleOne(write, signal);
    return this.#changeOf(key);
  }

  async #settleOne({ seq, cluster, intent }: IntentEvent, signal: AbortSignal | undefined): Promise<void> {
    const answer = this.#answers.get(seq) ?? { is: 'lost', atMs: this.#deps.clock.monotonicMs() };
    this.#answers.set(seq, answer);
    if (answer === 'on its way') throw new Error('a write of the command is still in flight');
    this.#noteEffect(seq, await this.#adapter(cluster).settle(intent, answer, signal));
  }

  #noteEffect(seq: number, effect: unknown): void {
    // A wait and an undo may have asked at the same time.
    if (!this.#settledAs(seq)) void this.options.store?.append({ is: 'settled', seq, effect });
  }

  #tracked(change: Change): Tracked {
    const { key, cluster, effects, unsettled } = change;
    const known = this.#trackers.get(key);
    if (known?.effects.length === effects.length && known.unsettled.length === unsettled.length) return known;
    const tracker = unsettled.length > 0 ? this.#standIn(key) : this.#adapter(cluster).track(change, this.#startedAtMs);
    // A spread would freeze the tracker's getters.
    const tracked = Object.assign(tracker, change);
    this.#trackers.set(key, tracked);
    return tracked;
  }

  /** For an object that cannot be read just now, so that it holds back no other. Each call first tries again. */
  #standIn(key: string): Tracker {
    let found: Tracked | undefined;
    const settled = async (signal: AbortSignal): Promise<Tracked | undefined> => {
      const change = await this.#settleAll(key, signal);
      return (found = change && this.#tracked(change));
    };
    return {
      watch: {
        async look(excused, signal) {
          const change = await settled(signal);
          if (change?.action === 'removed') return { state: 'healthy', detail: 'removed', isFinal: true };
          return change?.watch.look(excused, signal) ?? { state: 'failed', detail: 'the write to it was lost' };
        },
        pause: async (hurry, signal) => found?.watch.pause(hurry, signal),
      },
      get isOneShot() {
        return found?.isOneShot;
      },
      lastLines: async (count, signal) => (await found?.lastLines?.(count, signal)) ?? [],
      undo: async (options) => (await settled(options.signal))?.undo(options) ?? { outcome: 'unchanged' },
    };
  }

  #changes(events = this.#events): Change[] {
    return changesOf(events, (cluster, effects) => this.#adapter(cluster).actionOf(effects));
  }

  #changeOf(key: string): Change | undefined {
    return this.#changes(this.#events.filter((event) => event.is !== 'intent' || event.key === key))[0];
  }

  #settledAs(seq: number): { readonly effect?: unknown } | undefined {
    return this.#events.findLast(
      (event): event is ReleaseEvent & { is: 'settled' } => event.is === 'settled' && event.seq === seq,
    );
  }

  get #events(): readonly ReleaseEvent[] {
    return this.options.store?.events ?? [];
  }

  #adapter(wanted: string | undefined): Adapter {
    return this.options.clusters
      .flatMap((each) => [each, ...(each.others ?? [])])
      .find(({ name }) => name === wanted) as Adapter;
  }
}
