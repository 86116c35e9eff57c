// Keeps a release's events in the cluster: each in the place that it is about, under the lock that is held there.
import { unlessAborted } from '../abort.ts';
import { NotSent } from '../guard/contract.ts';
import { type Json, stringifyJson } from '../json/value.ts';
import { shellWord } from '../shell-word.ts';
import type { Revision } from './archive.ts';
import { type Cluster, type Move, PermanentError } from './contract.ts';
import type { Deps } from './deps.ts';
import { clusterAt, History } from './history.ts';
import { OUTAGE_MS, withPatience } from './lease.ts';
import type { LockStore } from './lock-contract.ts';
import type { Locks } from './locks.ts';
import { RecordWriter } from './record-writer.ts';
import { type Begun, type Ending, eventOf, type EventStore, nextSeq, type ReleaseEvent } from './record.ts';
import { keepTrying } from './retry.ts';
import { subjectOf } from './verdicts.ts';

/** A job of this size takes some 350 of Nomad's variables, if it does not compress. */
const MAX_WRITE_BYTES = 16 * 1024 * 1024;
/**
 * The result of a write waits this long to share a batch. Without it in the record, a successor must work out what was
 * stored, and cannot once others have edited the object a few times.
 */
const RESULT_DELAY_MS = 1_000;

export interface RecorderOptions {
  readonly name: string;
  readonly clusters: readonly Cluster[];
  readonly locks: Locks;
  readonly stop: AbortSignal;
  readonly begun: Omit<Begun, 'is' | 'time'>;
  readonly maxReleases: number;
  /** Called for a place whose newest release has no end. Resolves to the events that this release takes over. */
  readonly adopt?: (history: History) => Promise<readonly ReleaseEvent[]>;
}

export class Recorder implements EventStore {
  readonly events: ReleaseEvent[] = [];
  /** What the `begun` event says, once there is one. */
  begun: Omit<Begun, 'is' | 'time'> & { readonly time?: string };
  /** Settles when what `end` made needless has been removed. */
  tidied: Promise<unknown> = Promise.resolve();
  /** By place: the moves of a rollback that someone had made already. Its revision must hold those too. */
  reached: ReadonlyMap<string, readonly Move[]> = new Map();
  readonly #options: RecorderOptions;
  readonly #deps: Deps;
  readonly #writers = new Map<string, RecordWriter>();
  #home: RecordWriter | undefined;
  #entering: Promise<unknown> = Promise.resolve();
  /** False once the pieces to be removed may have been listed: at the end, and by whoever adopts this record. */
  #mayFlushLate = true;
  #cancelLateFlush: (() => void) | undefined;

  constructor(options: RecorderOptions, deps: Deps) {
    this.#options = options;
    this.#deps = deps;
    this.begun = options.begun;
  }

  /** Undefined until something has been written. */
  get revision(): number | undefined {
    return this.#home?.revision;
  }

  get reference(): string {
    return `${shellWord(this.#options.name)} ${this.revision}`;
  }

  enter(locks?: LockStore): Promise<void> {
    const held = this.#options.locks.stores;
    // Another release may be stored where a lock was given up, so that history is listed again if it is needed.
    for (const [place, { head }] of this.#writers)
      if (head.length === 0 && !held.some((store) => store.place === place)) this.#writers.delete(place);
    const stores = locks ? [locks] : held;
    const entering = this.#entering.then(async () => {
      for (const store of stores) if (!this.#writers.has(store.place)) await this.#open(store);
    });
    this.#entering = entering.catch(() => undefined);
    return entering.catch(cannotStore);
  }

  async append(event: ReleaseEvent): Promise<void> {
    this.events.push(event);
    if (event.is === 'intent' && stringifyJson(event.intent as Json).length > MAX_WRITE_BYTES)
      cannotStore(new Error(`${subjectOf(event)} and what it replaces are over ${MAX_WRITE_BYTES / 2 ** 20} MiB`));
    const writer = this.#route(event);
    if (!writer) return;
    if (event.is === 'settled') return this.#flushLater();
    if (this.#used().length === 1) this.#cancelLateFlush?.();
    // Whatever the home record says must hold of the others, and it must name another place before that is written.
    const first = writer === this.#home ? ('place' in event ? [] : this.#used().slice(1)) : [this.#home];
    await Promise.all(first.map(async (other) => other?.flush())).catch(cannotStore);
    await writer.flush().catch(cannotStore);
  }

  async end(ending: Ending): Promise<string | undefined> {
    const [home, ...others] = this.#used();
    if (!home) return undefined;
    const { status, results } = ending;
    if (others.length > 0)
      await this.append({ is: 'decided', status, kept: results.filter(({ isKept }) => isKept).map(({ key }) => key) });
    this.#mayFlushLate = false;
    this.#cancelLateFlush?.();
    const time = this.#now();
    const end = (writer: RecordWriter): Promise<void> =>
      writer.end(ending, time, this.reached.get(writer.history.locks.place));
    await Promise.all(others.map(end));
    await end(home);
    const liveIn = (writer: RecordWriter): number | undefined =>
      status === 'deployed' ? writer.revision : writer.live;
    this.tidied = Promise.allSettled(
      this.#used().map((writer) => writer.tidy(this.#options.maxReleases, liveIn(writer), time)),
    );
    const own = `revision ${home.revision} of ${JSON.stringify(this.#options.name)}`;
    if (status === 'deployed') {
      const isRestart = home.revision === 1 && results.some(({ action }) => action !== 'created');
      return `${own} is live${isRestart ? '; no earlier release is stored, so the history starts again here' : ''}`;
    }
    const live =
      home.live === undefined
        ? 'no earlier release is stored'
        : `revision ${home.live} is ${status === 'undone' ? 'live' : 'the last that was deployed'}`;
    return `this was ${own}; ${live}`;
  }

  /** Goes on with an interrupted release. Its first part is the one that decides its status. */
  async resume(
    parts: readonly { history: History; revision: Revision; events: readonly ReleaseEvent[] }[],
  ): Promise<void> {
    this.#mayFlushLate = false;
    for (const { history, revision, events } of parts) {
      const writer = await this.#writerFor(history, revision);
      writer.head.push(...events.filter(({ is }) => is === 'begun' || is === 'joined'));
      this.#home ??= writer;
      this.events.push(...events);
    }
    this.begun = eventOf(this.events, 'begun') ?? this.begun;
  }

  list(locks: LockStore): Promise<History> {
    const report = (problem: string): void => this.#deps.progress.say(problem);
    return this.persist((signal) => History.list(locks, this.#options.name, report, signal));
  }

  readonly persist = <T>(call: (signal: AbortSignal) => Promise<T>): Promise<T> => {
    const { clock } = this.#deps;
    const { locks, stop } = this.#options;
    return withPatience(clock, OUTAGE_MS, stop, async (signal) => {
      let failure = new Error('the cluster did not answer in time');
      const underLock = async (): Promise<[T]> => {
        await unlessAborted(locks.confirm(), signal).catch(({ message }: Error) =>
          Promise.reject(new PermanentError(message.split(';')[0])),
        );
        signal.throwIfAborted();
        return [await call(signal)];
      };
      const result = await keepTrying(clock, signal, underLock, (error) => (failure = error));
      if (!result) throw failure;
      return result[0];
    });
  };

  #flushLater(): void {
    if (!this.#mayFlushLate) return;
    this.#cancelLateFlush?.();
    const flush = (): Promise<unknown> => Promise.allSettled(this.#used().map((writer) => writer.flush()));
    this.#cancelLateFlush = this.#deps.clock.timer(RESULT_DELAY_MS, () => void flush());
  }

  async #open(locks: LockStore): Promise<unknown> {
    const { adopt, clusters } = this.#options;
    const history = await this.list(locks);
    if (!history.unfinished || !adopt) return this.#writerFor(history);
    const adopted = await adopt(history);
    const places = new Set([locks.place, ...adopted.flatMap((event) => (event.is === 'intent' ? event.place : []))]);
    for (const place of places)
      if (!this.#writers.has(place)) await this.#writerFor(await this.list(clusterAt(clusters, place).locks));
    const first = nextSeq(this.events);
    for (const old of adopted) {
      const event = 'seq' in old ? { ...old, seq: old.seq + first } : old;
      this.events.push(event);
      this.#route(event);
    }
    return undefined;
  }

  async #writerFor(history: History, resumed?: Revision): Promise<RecordWriter> {
    const { place } = history.locks;
    const last = await this.persist((signal) => history.last(signal));
    const { cluster } = clusterAt(this.#options.clusters, place);
    const writer = new RecordWriter(history, last, { cluster, persist: this.persist }, resumed);
    this.#writers.set(place, writer);
    return writer;
  }

  /** Gives the event to the record that it belongs in. A release that writes nothing has none. */
  #route(event: ReleaseEvent): RecordWriter | undefined {
    const about =
      event.is === 'settled' ? this.events.findLast((each) => each.is === 'intent' && each.seq === event.seq) : event;
    const place = about && 'place' in about ? about.place : undefined;
    const writer = place === undefined ? this.#home : this.#writers.get(place);
    if (event.is === 'settled' && !writer?.head.length) return undefined;
    if (place !== undefined && !writer) throw new NotSent('cannot-record', 'the release has no record in that place');
    if (writer?.head.length === 0 && place !== undefined) {
      const time = this.begun.time ?? this.#now();
      this.begun = { ...this.begun, time };
      writer.add({ is: 'begun', ...this.begun, time, home: this.#home?.history.locks.place });
      this.#home?.add({ is: 'joined', place });
      this.#home ??= writer;
    }
    writer?.add(event);
    return writer;
  }

  /** The home record first. */
  #used(): RecordWriter[] {
    const others = [...this.#writers.values()].filter((writer) => writer !== this.#home && writer.head.length > 0);
    return this.#home ? [this.#home, ...others] : [];
  }

  #now(): string {
    return new Date(this.#deps.clock.wallMs()).toISOString();
  }
}

function cannotStore({ message }: Error): never {
  throw new NotSent('cannot-record', `the release cannot be stored: ${message}`);
}
