// A rollback is a deploy whose plan comes from two revisions: it changes the fields in which they differ.
import { groupBy } from '../group-by.ts';
import { equal } from '../json/value.ts';
import { type Cluster, joinPlans, type Move, PermanentError, type Plan } from './contract.ts';
import { clusterAt, type Finished, type History } from './history.ts';
import type { LockStore } from './lock-contract.ts';
import type { Held } from './record.ts';
import { subjectOf } from './verdicts.ts';

export interface Choice {
  readonly target: Finished;
  /** The revisions since the target, oldest first. */
  readonly later: readonly Finished[];
}

/** Throws a PermanentError that names the candidates if there is no such revision to go back to. */
export function chooseTarget(finished: readonly Finished[], wanted: number | undefined, name: string): Choice {
  const deployed = finished.filter(({ ended }) => ended.status === 'deployed');
  const now = finished.at(-1)?.ended.objects ?? [];
  // A pipeline that ran twice leaves two equal revisions, and going back to the first would change nothing.
  const differs = ({ ended, revision }: Finished): boolean => {
    const later = finished.filter((each) => each.revision.number > revision.number);
    const mayDifferElsewhere = later.some((each) => each.related.length > 0 && each.ended.status === 'deployed');
    return mayDifferElsewhere || movesBetween(ended.objects, later).some(({ isOneShot }) => !isOneShot);
  };
  const target = deployed.findLast((each) => (wanted === undefined ? differs(each) : each.revision.number === wanted));
  if (target) return { target, later: finished.filter(({ revision }) => revision.number > target.revision.number) };
  const other = finished.find(({ revision }) => revision.number === wanted);
  const problem =
    wanted === undefined
      ? `no stored revision of ${JSON.stringify(name)} ${now.length > 0 ? 'differs from the live one' : 'was deployed'}`
      : other
        ? `revision ${wanted} of ${JSON.stringify(name)} was never deployed: it is marked as ${other.ended.status}`
        : `${JSON.stringify(name)} has no revision ${wanted} to go back to`;
  const candidates = deployed.map(({ revision }) => revision.number).join(', ');
  throw new PermanentError(`${problem}${candidates && `; these were deployed: ${candidates}`}`);
}

/** `listAt` gives the history in another place that one of the revisions wrote to. */
export async function planRollback(
  { target, later }: Choice,
  clusters: readonly Cluster[],
  listAt: (locks: LockStore) => Promise<History>,
  signal: AbortSignal,
): Promise<Plan> {
  const own = target.revision.locks.place;
  const moves = new Map([[own, movesBetween(target.ended.objects, later)]]);
  const laterIds = new Set(later.map(({ begun }) => begun.id));
  for (const place of new Set(later.flatMap(({ related }) => related))) {
    if (moves.has(place)) continue;
    const finished = await (await listAt(clusterAt(clusters, place).locks)).finished(signal);
    const from = finished.findIndex(({ begun }) => laterIds.has(begun.id));
    if (from >= 0) moves.set(place, movesBetween(finished[from - 1]?.ended.objects ?? [], finished.slice(from)));
  }
  const plans = await Promise.all(
    [...moves].map(([place, each]) => clusterAt(clusters, place).cluster.planRollback(place, each, signal)),
  );
  const settings = later.flatMap(({ ended }) =>
    ended.results.filter(
      ({ kind, action }) => kind === 'variable' && action !== 'unchanged' && ended.status === 'deployed',
    ),
  );
  const notes = [...new Set(settings.map(subjectOf))].map(
    (subject) => `${subject} stays as a later revision set it, since no record holds its items`,
  );
  return joinPlans([...plans, { writes: [], refusals: [], notes }]);
}

/** An object that the target lacks goes back to what its first later write replaced, and is removed if that was nothing. */
function movesBetween(target: readonly Held[], later: readonly Finished[]): Move[] {
  const byKey = (objects: readonly Held[]): Map<string, Held> => new Map(objects.map((each) => [each.key, each]));
  const [then, now] = [byKey(target), byKey(later.at(-1)?.ended.objects ?? target)];
  const stayed = later.flatMap(({ ended }) =>
    ended.results.filter(({ undo }) => ended.status === 'deployed' || undo === 'left'),
  );
  const results = groupBy(stayed, ({ key }) => key);
  return [...new Set([...then.keys(), ...now.keys(), ...results.keys()])].flatMap((key) => {
    const [old, live, writes] = [then.get(key), now.get(key), results.get(key)];
    const spec = old?.spec ?? writes?.[0].before;
    const named = old ?? live ?? writes?.[0];
    // If the record of its first write is gone, nothing shows that a release created it.
    if (!named || equal(spec, live?.spec) || (!spec && writes?.[0].action !== 'created')) return [];
    const isOneShot = Boolean(old?.isOneShot || live?.isOneShot);
    return {
      key,
      kind: named.kind,
      name: named.name,
      live: live?.spec,
      target: spec,
      isOneShot,
      keepsCount: !writes?.some(({ setsCount }) => setsCount),
    };
  });
}
