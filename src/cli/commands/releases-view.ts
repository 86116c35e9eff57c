// Reads one name's revisions for people: each with its status, and how the cluster has drifted from the live one.
import type { Revision } from '../../release/archive.ts';
import { type Entry, entryOf } from '../../release/entry.ts';
import { deployOf } from '../../release/lock-contract.ts';
import { changesOf, eventOf, type Subject } from '../../release/record.ts';
import type { Difference } from '../../spec/difference.ts';
import { listLive } from './connections.ts';
import { listSignal, type Located } from './histories.ts';

export interface Drift extends Subject, Difference {
  readonly isGone?: boolean;
}

export interface ReleasesView {
  /** Oldest first. */
  readonly entries: readonly Entry[];
  readonly live: number | undefined;
  readonly drift: readonly Drift[];
}

/** `named` are the histories of the same name in all places. A release's parts in those are shown with it. */
export async function viewOf(home: Located, named: readonly Located[], logLines: number): Promise<ReleasesView> {
  const signal = listSignal();
  const others = named.filter((each) => each !== home);
  const finished = await home.history.finished(signal);
  const live = finished.findLast(({ ended }) => ended.status === 'deployed');
  const related = others.filter(({ history }) => finished.some((each) => each.related.includes(history.locks.place)));
  const drift = await Promise.all([home, ...related].map((each) => driftIn(each, signal)));
  return { entries: await entriesOf(home, others, logLines), live: live?.revision.number, drift: drift.flat() };
}

export async function entriesOf(
  { history }: Located,
  others: readonly Located[],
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
    const isRunning = async (): Promise<boolean> =>
      (await listLive(history.locks)).some(
        ({ name, holder }) => name === history.name && holder && deployOf(holder) === begun.holder,
      );
    const status = ended?.status ?? ((await isRunning()) ? 'running' : 'interrupted');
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
