// Sends a planned release: the cluster checks all of it first, and then each wave goes out side by side.
import { groupBy } from '../group-by.ts';
import { Limiter } from '../limiter.ts';
import type { Plan, PlannedWrite, Refusal, Tracked } from './contract.ts';
import type { Deps } from './deps.ts';
import { clusterAt } from './history.ts';
import type { Journal } from './journal.ts';
import type { Subject } from './record.ts';
import { hasFailed, isAwaited, NOTHING } from './report.ts';
import { nameList } from './summary.ts';
import { awaitRollouts, type Rollout } from './wait.ts';

/** The intents of so many writes share one batch of the record. The cluster's adapter sets the pace of their sends. */
const WRITES_AT_ONCE = 64;

export interface Applied {
  readonly refusals: readonly Refusal[];
  /** Of the last wave that was waited for. */
  readonly rollouts: readonly Rollout<Tracked>[];
  readonly unsent: readonly Subject[];
}

export async function applyPlan(makePlan: () => Promise<Plan>, journal: Journal, deps: Deps): Promise<Applied> {
  const { locks, stop, store } = journal.options;
  const plan = await checked(makePlan);
  for (const note of plan.notes) deps.progress.say(note);
  const unsent = new Set(plan.writes);
  const result = (rollouts: Applied['rollouts'] = []): Applied => ({
    refusals: plan.refusals,
    rollouts,
    unsent: [...unsent],
  });
  if (plan.refusals.length > 0) return result();

  const waves = wavesOf(plan.writes.filter(({ deferred }) => !deferred));
  for (const [at, wave] of waves.entries()) {
    if (waves.length > 1) deps.progress.say(`wave ${wave[0].wave}: ${nameList(wave)}`);
    if (!(await sendWave(wave, unsent, stop))) return result();
    if (at === waves.length - 1) break;
    await journal.settle(stop).catch(() => undefined);
    // What an interrupted release left in a later wave may be broken until that wave mends it.
    const isSent = ({ key }: Tracked): boolean => plan.writes.some((write) => write.key === key && !unsent.has(write));
    const sent = journal.changes().filter((change) => isAwaited(change) && isSent(change));
    const [capMs, startedAt] = [journal.capLeftMs, deps.clock.monotonicMs()];
    const rollouts = await awaitRollouts(sent, { capMs, stops: [stop, locks.lost], failFast: true }, deps);
    if (capMs !== undefined) journal.capLeftMs = capMs - (deps.clock.monotonicMs() - startedAt);
    if (hasFailed({ ...NOTHING, rollouts })) return result(rollouts);
  }
  const defer = async (write: PlannedWrite): Promise<unknown> => {
    await journal.lockIn(clusterAt(journal.options.clusters, write.deferred?.place ?? '').locks);
    return write.deferred && store?.append(write.deferred).then(() => unsent.delete(write));
  };
  await Promise.all([...unsent].map(defer)).catch(({ message }: Error) => deps.progress.say(message));
  return result();
}

export function wavesOf(writes: readonly PlannedWrite[]): [PlannedWrite, ...PlannedWrite[]][] {
  return [...groupBy(writes, ({ wave }) => wave).values()].sort(([a], [b]) => a.wave - b.wave);
}

/** The plan, with the refusals that the cluster gives when it is asked. */
async function checked(makePlan: () => Promise<Plan>): Promise<Plan> {
  try {
    const plan = await makePlan();
    if (plan.refusals.length > 0) return plan;
    const check = async ({ kind, name, ...write }: PlannedWrite): Promise<Refusal[]> => {
      const reason = await write.check?.();
      return reason === undefined ? [] : [{ kind, name, reason }];
    };
    return { ...plan, refusals: (await Promise.all(plan.writes.map(check))).flat() };
  } catch (error) {
    return { writes: [], notes: [], refusals: [{ kind: 'the', name: 'plan', reason: (error as Error).message }] };
  }
}

/** False as soon as one write is refused. No further one is started then. */
async function sendWave(wave: readonly PlannedWrite[], unsent: Set<PlannedWrite>, stop: AbortSignal): Promise<boolean> {
  const limiter = new Limiter(WRITES_AT_ONCE);
  let isRefused = false;
  const send = async (write: PlannedWrite): Promise<void> => {
    if (isRefused || stop.aborted) return;
    unsent.delete(write);
    if (!(await write.send())) isRefused = true;
  };
  for (
    let rest = wave;
    rest.length > 0 && !isRefused && !stop.aborted;
    rest = rest.filter((write) => unsent.has(write))
  ) {
    const waiting = new Set(rest.map(({ key }) => key));
    const free = rest.filter(({ after = [] }) => !after.some((key) => waiting.has(key)));
    // The cluster cannot check a create beforehand, so those go before anything is changed.
    const creates = free.filter(({ action }) => action === 'create');
    const round = creates.length > 0 ? creates : free.length > 0 ? free : rest;
    await Promise.all(round.map((write) => limiter.run(() => send(write))));
  }
  return !isRefused && !stop.aborted;
}
