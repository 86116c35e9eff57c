// The revisions of one name in one place, as they were listed.
import type { JsonObject } from '../json/value.ts';
import { type Revision, revisionsIn, Unreadable } from './archive.ts';
import { type Cluster, PermanentError } from './contract.ts';
import type { LockStore } from './lock-contract.ts';
import { type Begun, type Ended, eventOf, type ReleaseEvent } from './record.ts';

export interface Finished {
  readonly revision: Revision;
  readonly begun: Begun;
  readonly ended: Ended;
  /** The other places that it wrote to. */
  readonly related: readonly string[];
}

export class History {
  readonly #reported = new Set<string>();

  /** `report` hears once of each record that cannot be read. */
  constructor(
    readonly locks: LockStore,
    readonly name: string,
    /** Oldest first, with those of which only leftovers are stored. */
    readonly all: readonly Revision[],
    readonly report: (problem: string) => void,
  ) {}

  static async list(
    locks: LockStore,
    name: string,
    report: (problem: string) => void,
    signal: AbortSignal,
  ): Promise<History> {
    return new History(locks, name, revisionsIn(await locks.records.list(name, signal), locks, name), report);
  }

  get revisions(): Revision[] {
    return this.all.filter(({ lastBatch }) => lastBatch);
  }

  /** Only the newest release can be recovered, since each one takes over what the one before it left. */
  get unfinished(): Revision | undefined {
    const newest = this.revisions.at(-1);
    return newest?.hasEnded ? undefined : newest;
  }

  /** Undefined if the record cannot be read. */
  read(revision: Revision, signal: AbortSignal): Promise<ReleaseEvent[] | undefined> {
    return revision.read(signal).catch((error: unknown) => this.skip(error));
  }

  /** Reports an Unreadable, and throws any other error. */
  skip(error: unknown): undefined {
    if (!(error instanceof Unreadable)) throw error;
    if (!this.#reported.has(error.message)) this.report(error.message);
    this.#reported.add(error.message);
    return undefined;
  }

  /** The readable ones, oldest first. */
  async finished(signal: AbortSignal): Promise<Finished[]> {
    return (await Promise.all(this.revisions.map((each) => this.#finished(each, signal)))).flatMap(
      (each) => each ?? [],
    );
  }

  /** The newest readable one that has ended. */
  async last(signal: AbortSignal): Promise<Finished | undefined> {
    for (const revision of this.revisions.toReversed()) {
      const found = await this.#finished(revision, signal);
      if (found) return found;
    }
    return undefined;
  }

  async #finished(revision: Revision, signal: AbortSignal): Promise<Finished | undefined> {
    const events = (revision.hasEnded && (await this.read(revision, signal))) || [];
    const [begun, ended] = [eventOf(events, 'begun'), eventOf(events, 'ended')];
    return begun && ended && { revision, begun, ended, related: relatedPlaces(events) };
  }
}

/** The other places that a release wrote to, as far as this place's record of it knows them. */
export function relatedPlaces(events: readonly ReleaseEvent[]): string[] {
  return events.flatMap((event) =>
    event.is === 'joined' ? event.place : event.is === 'begun' ? (event.home ?? []) : [],
  );
}

/**
 * Where to take the first lock for the unfinished release of this history. Two recoveries that began in different places
 * of one release would each hold the lock that the other waits for.
 */
export async function homeOf(history: History, clusters: readonly Cluster[], signal: AbortSignal): Promise<History> {
  const begunIn = async (each: History): Promise<Begun | undefined> =>
    each.unfinished && eventOf((await each.read(each.unfinished, signal)) ?? [], 'begun');
  const begun = await begunIn(history);
  if (!begun?.home) return history;
  const home = await History.list(clusterAt(clusters, begun.home).locks, history.name, history.report, signal);
  return (await begunIn(home))?.id === begun.id ? home : history;
}

/** The fields in which two specs differ, less the counts, which an autoscaler moves at any time. */
export function editsBetween(cluster: Cluster, before: JsonObject, after: JsonObject): string[] {
  const { changed, values } = cluster.compare(before, after);
  const counts = values.filter(({ from, to }) => /^\d+$/.test(from + to));
  return changed.filter((path) => !counts.some((count) => count.path === path));
}

export function clusterAt(clusters: readonly Cluster[], place: string): { cluster: Cluster; locks: LockStore } {
  for (const cluster of clusters) {
    const locks = cluster.locksAt(place);
    if (locks) return { cluster, locks };
  }
  throw new PermanentError(
    'the release also wrote to another kind of cluster; give both --docker-upstream and --nomad-upstream',
  );
}
