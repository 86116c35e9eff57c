// Writes the record of one release in one place, and removes what that record makes needless.
import { setTimeout as sleep } from 'node:timers/promises';
import { Limiter } from '../limiter.ts';
import { type Revision, storeBatch } from './archive.ts';
import type { Cluster, Move } from './contract.ts';
import type { Finished, History } from './history.ts';
import type { Piece } from './lock-contract.ts';
import { changesOf, type Ended, type Ending, type ReleaseEvent } from './record.ts';

export interface WriterDeps {
  readonly cluster: Cluster;
  /** Runs a call on the cluster under the lock, again and again for a while if it fails. */
  readonly persist: <T>(call: (signal: AbortSignal) => Promise<T>) => Promise<T>;
}

const REMOVALS_AT_ONCE = 6;
/** A script leaves a piece for each write. Removing more than this would delay the exit. */
const MAX_LOOSE_PIECES = 32;
/** A pipeline may give each migration a new name, and leave its removal to the cluster. No rollback needs an old one. */
const MAX_EARLIER_ONE_SHOTS = 100;

export class RecordWriter {
  readonly history: History;
  readonly revision: number;
  /** The `begun` and `joined` events, which the ended record keeps. Empty until something is to be stored. */
  readonly head: ReleaseEvent[] = [];
  readonly #deps: WriterDeps;
  readonly #last: Finished | undefined;
  readonly #pieces: Piece[];
  #pending: ReleaseEvent[] = [];
  #batch: number;
  #after: number | undefined;
  #writing: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;
  /** All that the journal holds, unless another process began it. */
  readonly #stored: ReleaseEvent[] | undefined;
  #compacted: Promise<unknown> = Promise.resolve();

  /** It goes on with `resumed` if that is given. `last` is the newest ended revision. */
  constructor(history: History, last: Finished | undefined, deps: WriterDeps, resumed?: Revision) {
    this.history = history;
    this.revision = resumed?.number ?? (history.all.at(-1)?.number ?? 0) + 1;
    this.#deps = deps;
    this.#last = last;
    this.#pieces = [...(resumed?.pieces ?? [])];
    this.#batch = this.#pieces.reduce((most, { batch }) => Math.max(most, batch), 0);
    this.#after = resumed?.lastBatch?.batch;
    this.#stored = resumed ? undefined : [];
  }

  get live(): number | undefined {
    return this.#last?.ended.live;
  }

  add(event: ReleaseEvent): void {
    if (event.is === 'begun' || event.is === 'joined') this.head.push(event);
    this.#pending.push(event);
  }

  /** Events that are added at about the same time, or while a batch is on its way, share the next batch. */
  flush(): Promise<void> {
    this.#next ??= this.#writing.then(async () => {
      await sleep(0);
      this.#next = undefined;
      const events = withoutUnsent(this.#pending.splice(0));
      if (events.length === 0) return;
      await this.#store('journal', this.revision, events, this.#after).then(
        (batch) => (this.#after = batch),
        (error: unknown) => {
          this.#pending = [...events, ...this.#pending];
          throw error;
        },
      );
      for (const event of events) this.#stored?.push(event);
    });
    this.#writing = this.#next.then(() => this.#compact()).catch(() => undefined);
    return this.#next;
  }

  /** Once only the wait is left, one batch replaces a long journal, whose pieces are removed during that wait. */
  async #compact(): Promise<void> {
    if (this.#pieces.length <= MAX_LOOSE_PIECES || !this.#stored?.some(({ is }) => is === 'complete')) return;
    const count = this.#pieces.length;
    this.#after = await this.#store('journal', this.revision, this.#stored);
    this.#compacted = this.#remove(this.#pieces.splice(0, count)).catch(() => undefined);
  }

  /** `reached` are the moves of a rollback that needed no write. */
  async end({ results, ...ending }: Ending, time: string, reached: readonly Move[] = []): Promise<void> {
    await this.#writing;
    const objects = new Map(this.#last?.ended.objects.map((object) => [object.key, object]));
    for (const { key, kind, name, target } of ending.status === 'deployed' ? reached : []) {
      if (target) objects.set(key, { key, kind, name, spec: target });
      else objects.delete(key);
    }
    const own = results.filter(({ place }) => place === this.history.locks.place);
    const stored = own.map(({ place: _place, after, isOneShot, isKept, before, ...result }) => {
      const { key, kind, name } = result;
      const wasHeld = objects.has(key);
      if (isKept && after) objects.set(key, { key, kind, name, spec: after, isOneShot });
      else if (isKept && result.action === 'removed') objects.delete(key);
      const wasOneShot = (result.action === 'removed' && isOneShot) || undefined;
      return { ...result, wasOneShot, before: isKept && !wasHeld ? before : undefined };
    });
    const written = new Set(own.map(({ key }) => key));
    const earlier = [...objects.values()].filter(({ key, isOneShot }) => isOneShot && !written.has(key));
    for (const { key } of earlier.slice(0, -MAX_EARLIER_ONE_SHOTS)) objects.delete(key);
    const live = ending.status === 'deployed' ? this.revision : this.live;
    const ended: Ended = { is: 'ended', ...ending, time, live, results: stored, objects: [...objects.values()] };
    await this.#store('release', this.revision, [...this.head, ended]);
  }

  /** After `end`: closes the releases that this one took over, and keeps the newest `max` and the live one. */
  async tidy(max: number, live: number | undefined, time: string): Promise<void> {
    const { history } = this;
    const journals = this.#pieces.filter(({ kind }) => kind === 'journal');
    const others = history.all.filter(({ number }) => number !== this.revision);
    const expired = others
      .filter(({ lastBatch }) => lastBatch)
      .toReversed()
      .slice(max - 1);
    // Else a row of failed deploys would leave the next one with nothing to roll back to.
    const fallback = max > 1 && expired.length > 0 ? await this.#deployedBefore(live) : undefined;
    const tidyOne = async (revision: Revision): Promise<void> => {
      const isExpired = expired.includes(revision) && revision.number !== live && revision.number !== fallback;
      const leftovers = revision.pieces.filter(({ kind }) => kind === 'journal' || !revision.lastBatch);
      if (revision.lastBatch && (isExpired || !revision.hasEnded)) {
        const events = await this.#deps.persist((signal) => history.read(revision, signal));
        if (!events) return;
        if (!revision.hasEnded) await this.#store('release', revision.number, this.#asAdopted(events, time));
      }
      // A journal that outlived its ended record would look like an interrupted release.
      await this.#remove(leftovers);
      const justStored = this.#pieces.filter((piece) => piece.revision === revision.number);
      if (isExpired)
        await this.#remove([...revision.pieces, ...justStored].filter((piece) => !leftovers.includes(piece)));
    };
    await Promise.all([this.#compacted, this.#remove(journals), ...others.map(tidyOne)]);
  }

  async #deployedBefore(live = 0): Promise<number | undefined> {
    if (live === this.revision) return this.live;
    const finished = await this.#deps.persist((signal) => this.history.finished(signal));
    return finished.findLast(({ revision, ended }) => ended.status === 'deployed' && revision.number < live)?.revision
      .number;
  }

  #asAdopted(events: readonly ReleaseEvent[], time: string): ReleaseEvent[] {
    const results = changesOf(events, (_cluster, _effects, guess) => guess).map(({ key, kind, name, action }) => ({
      key,
      kind,
      name,
      action,
    }));
    const { objects = [], live } = this.#last?.ended ?? {};
    const ended = {
      is: 'ended',
      status: 'interrupted',
      adoptedBy: this.revision,
      time,
      live,
      results,
      objects,
    } as const;
    return [...events.filter(({ is }) => is === 'begun' || is === 'joined'), ended];
  }

  /** Each try takes a new number, since an earlier one may have been stored although its reply was lost. */
  #store(kind: Piece['kind'], revision: number, events: readonly ReleaseEvent[], after?: number): Promise<number> {
    const { cluster, persist } = this.#deps;
    const { locks, name } = this.history;
    const content = { name, revision, after, events: events.map((event) => cluster.redact?.(event) ?? event) };
    return persist(async (signal) => {
      const batch = ++this.#batch;
      const pieces = await storeBatch(locks.records, { kind, batch }, content, signal);
      if (!pieces) throw new Error('another process is writing the same record');
      this.#pieces.push(...pieces);
      return batch;
    });
  }

  async #remove(pieces: readonly Piece[]): Promise<void> {
    const limiter = new Limiter(REMOVALS_AT_ONCE);
    await Promise.all(pieces.map((piece) => limiter.run(() => this.#deps.persist((signal) => piece.remove(signal)))));
  }
}

/** A write that is known not to have been applied before its intent was ever stored needs no record. */
function withoutUnsent(events: readonly ReleaseEvent[]): ReleaseEvent[] {
  const seqsOf = (test: (event: ReleaseEvent) => boolean): Set<number> =>
    new Set(events.flatMap((event) => ('seq' in event && test(event) ? event.seq : [])));
  const [intended, unsent] = [
    seqsOf(({ is }) => is === 'intent'),
    seqsOf((event) => event.is === 'settled' && !event.effect),
  ];
  return events.filter((event) => !('seq' in event && intended.has(event.seq) && unsent.has(event.seq)));
}
