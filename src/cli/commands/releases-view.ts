// Reads one name's revisions for people: each with its status, and how the cluster has drifted from the live one.
import { type Revision, Unreadable } from '../../release/archive.ts';
import type { Cluster } from '../../release/contract.ts';
import { type Entry, entryOf } from '../../release/entry.ts';
import { type Finished, History } from '../../release/history.ts';
import { deployOf } from '../../release/lock-contract.ts';
import { changesOf, eventOf, type Subject } from '../../release/record.ts';
import type { Difference } from '../../spec/difference.ts';
import { listLive } from './connections.ts';
import { findHistories, listSignal, type Located } from './histories.ts';

/** A record that is still unreadable after so many listings is damaged. */
const MAX_LISTINGS = 3;

export interface Drift extends Subject, Difference {
  readonly isGone?: boolean;
}

export interface ReleasesView {
  /** Oldest first. */
  readonly entries: readonly Entry[];
  readonly finished: readonly Finished[];
  readonly live: number | undefined;
  readonly drift: readonly Drift[];
}

/** The histories of one name, as they stand at one moment. */
export interface Standing {
  readonly home: Located;
  /** Those in other places, which hold parts of its releases. */
  readonly others: readonly Located[];
  /** The revision whose lock is alive. */
  readonly running?: number;
}

/** For a reader that holds no lock, under whose eyes a deploy may replace its journal and remove old revisions. */
export async function listHistories(
  cluster: Cluster,
  report: (problem: string) => void,
  everywhere = false,
): Promise<Located[]> {
  for (let listings = 1; ; listings++) {
    const all = await findHistories(cluster, report, everywhere);
    const torn = await Promise.all(all.map(({ history }) => isTorn(history)));
    if (!torn.includes(true) || listings === MAX_LISTINGS) return all;
  }
}

/** Only a history with a journal is about to change. A revision keeps what it has read, so later changes do no harm. */
async function isTorn({ all, revisions }: History): Promise<boolean> {
  if (!all.some(({ pieces }) => pieces.some(({ kind }) => kind === 'journal'))) return false;
  const signal = listSignal();
  const reads = await Promise.allSettled(revisions.map((revision) => revision.read(signal)));
  return reads.some((read) => read.status === 'rejected' && read.reason instanceof Unreadable);
}

/**
 * `named` are the histories of the same name in all places. A release stores its end before it frees its lock, so one
 * with no lock was interrupted only if a later listing still shows no end.
 */
export async function standingOf(home: Located, named: readonly Located[], listings = 1): Promise<Standing> {
  const { locks, name, unfinished } = home.history;
  const others = named.filter((each) => each !== home);
  const begun = unfinished && eventOf((await home.history.read(unfinished, listSignal())) ?? [], 'begun');
  if (!begun) return { home, others };
  const live = await listLive(locks);
  if (live.some((lock) => lock.name === name && lock.holder && deployOf(lock.holder) === begun.holder))
    return { home, others, running: unfinished.number };
  const again = await listAgain(home);
  if (again.history.unfinished?.number === unfinished.number || listings === MAX_LISTINGS) return { home, others };
  return standingOf(again, await Promise.all(others.map(listAgain)), listings + 1);
}

async function listAgain({ cluster, history: { locks, name, report } }: Located): Promise<Located> {
  return { cluster, history: await History.list(locks, name, report, listSignal()) };
}

export async function viewOf(standing: Standing, logLines: number): Promise<ReleasesView> {
  const { home, others } = standing;
  const signal = listSignal();
  const finished = await home.history.finished(signal);
  const live = finished.findLast(({ ended }) => ended.status === 'deployed');
  const related = others.filter(({ history }) => finished.some((each) => each.related.includes(history.locks.place)));
  const drift = await Promise.all([home, ...related].map((each) => driftIn(each, signal)));
  return { entries: await entriesOf(standing, logLines), finished, live: live?.revision.number, drift: drift.flat() };
}

export async function entriesOf(
  { home: { history }, others, running }: Standing,
  logLines: number,
  count = Infinity,
): Promise<Entry[]> {
  const signal = listSignal();
  const parts = (await Promise.all(others.map((other) => other.history.finished(signal)))).flat();
  const { namespace } = history.locks;
  const read = async (revision: Revision): Promise<Entry[]> => {
    const events = (await history.read(revision, signal)) ?? [];
    const [begun, ended] = [eventOf(events, 'begun'), eventOf(events, 'ended')];
    if (!begun) return [];
    const status = ended?.status ?? (revision.number === running ? 'running' : 'interrupted');
    const own = ended?.results ?? changesOf(events, (_cluster, _effects, guess) => guess);
    const results = [
      ...own,
      ...parts.filter((part) => part.begun.id === begun.id).flatMap((part) => part.ended.results),
    ];
    return [
      entryOf(
        { revision: revision.number, status, namespace: namespace?.name, begun, ending: { ...ended, results } },
        logLines,
      ),
    ];
  };
  return (await Promise.all(history.revisions.slice(-count).map(read))).flat();
}

/** A one-shot keeps its spec through an undo and a rollback, so that is no drift. */
async function driftIn({ cluster, history }: Located, signal: AbortSignal): Promise<Drift[]> {
  const live = (await history.finished(signal)).findLast(({ ended }) => ended.status === 'deployed');
  const objects = live?.ended.objects.filter(({ isOneShot }) => !isOneShot) ?? [];
  const current = await cluster.read(history.locks.place, objects, signal);
  return objects.flatMap(({ key, kind, name, spec }): Drift[] => {
    const now = current.get(key);
    if (!now) return [{ kind, name, isGone: true }];
    const { changed, values } = cluster.compare(spec, now);
    return changed.length > 0 ? [{ kind, name, changed, values }] : [];
  });
}
