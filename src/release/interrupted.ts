// Loads a release whose `run` has died, from each place that it wrote to, so that another process can finish it.
import { withTimeout } from '../abort.ts';
import { groupBy } from '../group-by.ts';
import type { JsonObject } from '../json/value.ts';
import type { Revision } from './archive.ts';
import type { Cluster, Finding, Tracked } from './contract.ts';
import type { Deps } from './deps.ts';
import { clusterAt, editsBetween, type History, relatedPlaces } from './history.ts';
import type { Journal } from './journal.ts';
import { SIBLING_LOCK_MS } from './locks.ts';
import { eventOf, type ReleaseEvent } from './record.ts';
import { Recorder, type RecorderOptions } from './recorder.ts';
import { isAwaited } from './report.ts';
import { keepTrying } from './retry.ts';
import { isTroubled, subjectOf } from './verdicts.ts';

/** A write whose reply was lost is waited out within this time. */
export const SETTLE_MS = 60_000;

export interface Interrupted {
  readonly recorder: Recorder;
  /** As in `revision 4 of "shop", by ci job 7`. */
  readonly title: string;
  /** Only its wait is left. */
  readonly isComplete: boolean;
}

interface Part {
  readonly history: History;
  readonly revision: Revision;
  readonly events: readonly ReleaseEvent[];
}

/** `history` was listed under the lock. Undefined if the record cannot be read, which has then been reported. */
export async function loadInterrupted(
  history: History,
  options: RecorderOptions,
  deps: Deps,
): Promise<Interrupted | undefined> {
  const { clusters, locks, stop, name } = options;
  const recorder = new Recorder(options, deps);
  const read = async (from: History): Promise<Part | undefined> => {
    const revision = from.unfinished;
    const { cluster } = clusterAt(clusters, from.locks.place);
    const events = revision && (await recorder.persist((signal) => restored(revision, cluster, signal)));
    return events && { history: from, revision, events };
  };
  try {
    const own = await read(history);
    const begun = own && eventOf(own.events, 'begun');
    if (!own || !begun) return undefined;
    await locks.extend(history.locks, stop, SIBLING_LOCK_MS);
    const parts = new Map([[history.locks.place, own]]);
    // The loop also visits the parts that it adds.
    for (const part of parts.values()) {
      for (const place of relatedPlaces(part.events).filter((each) => !parts.has(each))) {
        const store = clusterAt(clusters, place).locks;
        await locks.extend(store, stop, SIBLING_LOCK_MS);
        const found = await read(await recorder.list(store));
        if (found && eventOf(found.events, 'begun')?.id === begun.id) parts.set(place, found);
      }
    }
    const home = parts.get(begun.home ?? history.locks.place);
    const others = [...parts.values()].filter((part) => part !== home);
    // Only the home record may say how far the release had come.
    const writesOf = (part: Part): Part => ({
      ...part,
      events: part.events.filter(({ is }) => !/^(complete|undoing|decided)$/.test(is)),
    });
    await recorder.resume([...(home ? [home] : []), ...others.map(writesOf)]);
    const isComplete = Boolean(eventOf(recorder.events, 'complete')) && !eventOf(recorder.events, 'undoing');
    return {
      recorder,
      isComplete,
      title: `revision ${recorder.revision} of ${JSON.stringify(name)}, by ${begun.actor}`,
    };
  } catch (error) {
    return history.skip(error);
  }
}

/** Asks again after a failed read. False if it is still not known, after `limitMs`, what some write has stored. */
export async function settleWithin(limitMs: number, journal: Journal, { clock }: Deps): Promise<boolean> {
  const settle = async (signal: AbortSignal): Promise<true> => {
    await journal.settle(signal);
    if (journal.changes().some(({ unsettled }) => unsettled.length > 0)) throw new Error('a write is still in doubt');
    return true;
  };
  const { stop, locks } = journal.options;
  const persist = (signal: AbortSignal): Promise<true | undefined> => keepTrying(clock, signal, () => settle(signal));
  return (await withTimeout(limitMs, [stop, locks.lost], persist, clock)) ?? false;
}

/**
 * Present if another writer has deployed over the release, or removed its objects. What runs now is then that writer's
 * choice, and may rest on any of these changes, so they stay. Only those that are failing are still the release's.
 */
export async function findTakeover(
  { recorder, isComplete }: Interrupted,
  journal: Journal,
): Promise<{ readonly kept: readonly Tracked[]; readonly reason: string } | undefined> {
  const changes = journal.changes().filter(({ unsettled }) => unsettled.length === 0);
  // An object that cannot be read shows nothing, and must not keep the others from going back.
  const look = async (change: Tracked): Promise<[Tracked, Finding | undefined]> => [
    change,
    await recorder.persist((signal) => change.watch.look(true, signal)).catch(() => undefined),
  ];
  const findings = new Map(await Promise.all(changes.filter(isAwaited).map(look)));
  const replaced = changes.filter((change) => findings.get(change)?.state === 'replaced');
  const fates = new Map<Tracked, Fate>();
  for (const [place, own] of groupBy(replaced, (change) => change.place)) {
    const { cluster } = clusterAt(journal.options.clusters, place);
    const held = own.map((change) => ({ ...change, spec: journal.specsOf(change)?.after ?? {} }));
    const readable = held.filter(({ isOneShot }) => !isOneShot);
    const now = await recorder.persist((signal) => cluster.read(place, readable, signal));
    for (const change of own)
      fates.set(change, change.isOneShot ? 'edited' : fateOf(cluster, journal.specsOf(change), now.get(change.key)));
  }
  // An edit alone fails the wait of a complete release. For one that is undone anyway, the undo keeps that edit.
  const taken = replaced.find(
    (change) => fates.get(change) === 'taken' || (isComplete && fates.get(change) === 'edited'),
  );
  const stays = (change: Tracked): boolean => {
    if (change.action === 'unchanged' || change.isOneShot) return false;
    const finding = findings.get(change);
    return fates.has(change) ? fates.get(change) !== 'back' : !finding || !isTroubled(finding);
  };
  return taken && { kept: changes.filter(stays), reason: `another writer has replaced ${subjectOf(taken)} since` };
}

/** An object is `edited` while it has what the release set, and `taken` if another has set that anew or removed it. */
type Fate = 'back' | 'edited' | 'taken';

function fateOf(cluster: Cluster, { before, after }: ReturnType<Journal['specsOf']> = {}, now?: JsonObject): Fate {
  if (!before || !after || !now) return before || now ? 'taken' : 'back';
  const own = editsBetween(cluster, before, after);
  const notBack = editsBetween(cluster, before, now).filter((path) => own.includes(path));
  if (own.length > 0 && notBack.length === 0) return 'back';
  return editsBetween(cluster, after, now).some((path) => notBack.includes(path)) ? 'taken' : 'edited';
}

/** A record can cause writes only in its own place. */
async function restored(revision: Revision, cluster: Cluster, signal: AbortSignal): Promise<ReleaseEvent[]> {
  const events = await revision.read(signal);
  const { place } = revision.locks;
  const adapters = [cluster, ...(cluster.others ?? [])];
  const isForeign = (event: ReleaseEvent): boolean =>
    'cluster' in event && (event.place !== place || !adapters.some(({ name }) => name === event.cluster));
  if (events.some(isForeign)) throw revision.unreadable('describes writes to another place');
  const result: ReleaseEvent[] = events.filter((event) => !('seq' in event));
  for (const event of events.filter((each) => each.is === 'intent')) {
    const settled = events.find(
      (each): each is ReleaseEvent & { is: 'settled' } => each.is === 'settled' && each.seq === event.seq,
    );
    const [intent, effect] =
      event.cluster === cluster.name
        ? await cluster.restore(event, settled?.effect, signal).catch((error: Error) => {
            throw error instanceof TypeError ? revision.unreadable(`is damaged: ${error.message}`) : error;
          })
        : [event.intent, settled?.effect];
    result.push({ ...event, intent }, ...(settled ? [{ ...settled, effect }] : []));
  }
  return result;
}
