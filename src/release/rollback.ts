// A rollback is a deploy whose plan comes from two revisions: it changes the fields in which they differ.
import { groupBy } from '../group-by.ts';
import { equal } from '../json/value.ts';
import { type Cluster, joinPlans, type Move, PermanentError, type Plan } from './contract.ts';
import { clusterAt, editsBetween, type Finished, type History } from './history.ts';
import type { LockStore } from './lock-contract.ts';
import type { Held } from './record.ts';
import { subjectOf } from './verdicts.ts';

export interface Choice {
  readonly target: Finished;
  /** The revisions since the target, oldest first. */
  readonly later: readonly Finished[];
}

/** Throws a PermanentError that names the candidates if there is no such revision to go back to. */
export function chooseTarget(
  { name, revisions }: History,
  finished: readonly Finished[],
  wanted: number | undefined,
  cluster: Cluster,
): Choice {
  const newest = revisions.findLast(({ hasEnded }) => hasEnded);
  if (newest && newest.number !== finished.at(-1)?.revision.number) {
    const problem = `revision ${newest.number} of ${JSON.stringify(name)} cannot be read`;
    throw new PermanentError(`${problem}, so it is not known what to take back; deploy the earlier files instead`);
  }
  const deployed = finished.filter(({ ended }) => ended.status === 'deployed');
  const now = finished.at(-1)?.ended.objects ?? [];
  const causesWrite = ({ isOneShot, keepsCount, live, target }: Move): boolean =>
    !isOneShot && (!keepsCount || !live || !target || editsBetween(cluster, live, target).length > 0);
  // A pipeline that ran twice leaves two revisions that differ at most in an autoscaler's count, which a rollback keeps.
  const differs = ({ ended, revision }: Finished): boolean => {
    const later = finished.filter((each) => each.revision.number > revision.number);
    const mayDifferElsewhere = later.some((each) => each.related.length > 0 && each.ended.status === 'deployed');
    return mayDifferElsewhere || movesBetween(ended.objects, later).some(causesWrite);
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
): Promise<Plan & { reached: Map<string, Move[]> }> {
  const own = target.revision.locks.place;
  const parts = new Map([[own, { objects: target.ended.objects, since: later }]]);
  const laterIds = new Set(later.map(({ begun }) => begun.id));
  for (const place of new Set(later.flatMap(({ related }) => related))) {
    if (parts.has(place)) continue;
    const finished = await (await listAt(clusterAt(clusters, place).locks)).finished(signal);
    const from = finished.findIndex(({ begun }) => laterIds.has(begun.id));
    if (from >= 0) parts.set(place, { objects: finished[from - 1]?.ended.objects ?? [], since: finished.slice(from) });
  }
  const plans = await Promise.all(
    [...parts].map(([place, { objects, since }]) =>
      planIn(clusterAt(clusters, place).cluster, place, objects, since, signal),
    ),
  );
  const settings = later.flatMap(({ ended }) =>
    ended.results.filter(
      ({ kind, action }) => kind === 'variable' && action !== 'unchanged' && ended.status === 'deployed',
    ),
  );
  const notes = [...new Set(settings.map(subjectOf))].map(
    (subject) => `${subject} stays as a later revision set it, since no record holds its items`,
  );
  const plan = joinPlans([...plans, { writes: [], refusals: [], notes }]);
  const isReached = ({ key, isOneShot }: Move): boolean =>
    !isOneShot && !plan.writes.some((write) => write.key === key);
  const reached = [...parts].map(
    ([place, { objects, since }]) => [place, movesBetween(objects, since).filter(isReached)] as const,
  );
  return { ...plan, reached: new Map(reached) };
}

/** What no release has changed stays as it is, also if a person has removed it. A stack that is all gone comes back whole. */
async function planIn(
  cluster: Cluster,
  place: string,
  target: readonly Held[],
  later: readonly Finished[],
  signal: AbortSignal,
): Promise<Plan> {
  const moves = movesBetween(target, later);
  const live = (later.at(-1)?.ended.objects ?? target).filter(({ isOneShot }) => !isOneShot);
  const present = await cluster.read(place, live, signal);
  const gone = live.filter(
    ({ key }) =>
      !present.has(key) && target.some((each) => each.key === key) && !moves.some((move) => move.key === key),
  );
  if (!live.some(({ key }) => present.has(key))) {
    const creates = gone.map(({ spec, ...object }) => ({
      ...object,
      target: spec,
      isOneShot: false,
      keepsCount: true,
    }));
    return cluster.planRollback(place, [...moves, ...creates], signal);
  }
  const notes = gone.map((object) => `${subjectOf(object)} is gone, and stays so, since no release has removed it`);
  return joinPlans([await cluster.planRollback(place, moves, signal), { writes: [], refusals: [], notes }]);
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
    const isOneShot = Boolean(old?.isOneShot || live?.isOneShot || writes?.some(({ wasOneShot }) => wasOneShot));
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
