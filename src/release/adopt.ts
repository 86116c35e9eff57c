// The next deploy takes over an interrupted release, so that the cluster does not roll back only to roll forward again.
import { sleep } from '../abort.ts';
import type { Tracked } from './contract.ts';
import { type Deps, quietly } from './deps.ts';
import { endingOf } from './ending.ts';
import { clusterAt, type History } from './history.ts';
import { findTakeover, loadInterrupted, SETTLE_MS, settleWithin } from './interrupted.ts';
import { Journal } from './journal.ts';
import { type Ending, eventOf, memoryStore, type ReleaseEvent } from './record.ts';
import type { Recorder, RecorderOptions } from './recorder.ts';
import { hasFailed, isAwaited, NOTHING } from './report.ts';
import { awaitRollouts } from './wait.ts';

/** A release that had nothing left but its wait gets this long to show that it is healthy. */
const HEALTH_MS = 30_000;
/** A cluster gives up on a write after 20 s, and a lock outlasts its holder's last write by 5 s. */
const LATE_UNDO_MS = 15_000;

interface Standing {
  readonly change: Tracked;
  readonly events: readonly ReleaseEvent[];
}

/** Resolves to the events of the changes that become part of the new release. */
export async function adopt(history: History, options: RecorderOptions, deps: Deps): Promise<ReleaseEvent[]> {
  const interrupted = await loadInterrupted(history, options, deps);
  if (!interrupted) return [];
  const { recorder, title, isComplete } = interrupted;
  const { clusters, locks, stop } = options;
  const journal = new Journal({ clusters, locks, stop, store: recorder, undoes: true, capMs: undefined }, deps);
  deps.progress.say(`${title}, was interrupted; looking at what it left`);
  const decided = eventOf(recorder.events, 'decided');
  const isSettled = await settleWithin(SETTLE_MS, journal, deps);
  const changes = journal.changes();

  const mayPass = isComplete && isSettled && !decided && !awaitsRemoval(recorder.events, changes);
  const wait = { capMs: HEALTH_MS, stops: [stop, locks.lost], failFast: true };
  const rollouts = mayPass ? await awaitRollouts(changes.filter(isAwaited), wait, quietly(deps)) : [];
  const report = { ...NOTHING, changes, rollouts };
  const end = async (ending: Ending): Promise<void> => {
    await recorder.end({ ...ending, recoveredBy: options.begun.actor });
    await recorder.tidied;
    deps.progress.say(`${title}, is now marked as ${ending.status}`);
  };
  // Whoever stops this deploy has not asked that an earlier one be undone which may be good.
  if (isComplete && stop.aborted) throw new Error('the deploy was stopped');
  if (decided || (mayPass && !hasFailed(report))) {
    await end(endingOf(report, journal, decided));
    return [];
  }

  const { kept = [], reason: problem } = (await findTakeover(interrupted, journal)) ?? {};
  if (problem) {
    deps.progress.say(`${problem}, so an undo of this deploy goes back to what runs now`);
    const undos = kept.map((change) => ({ change, outcome: 'left', problem }) as const);
    await end({ ...endingOf({ ...report, isInterrupted: true, undos }, journal), status: 'failed' });
  }
  const findStanding = async (): Promise<Standing[]> =>
    (await standingChanges(recorder, journal, deps)).filter(
      ({ change }) => !kept.some(({ key }) => key === change.key),
    );
  let standing = await findStanding();
  // An undo's writes are not recorded, so one may be on its way for whatever is not back yet.
  if (eventOf(recorder.events, 'undoing') && standing.some(({ change }) => !change.isOneShot)) {
    await sleep(deps.clock, LATE_UNDO_MS, stop);
    standing = await findStanding();
  }
  if (standing.length > 0)
    deps.progress.say('its changes become part of this release, so an undo goes back to before both');
  return standing.flatMap(({ events }) => events);
}

/**
 * With a service that it had yet to remove, the release is not whole, and the new one may want that service. A config
 * that stays behind harms nothing.
 */
function awaitsRemoval(events: readonly ReleaseEvent[], changes: readonly Tracked[]): boolean {
  const removals = events.flatMap((event) => (event.is === 'deferred' ? event.removal : []));
  return removals.some((removal) => {
    const ofItsKind = changes.filter(({ kind }) => kind === removal.kind);
    return ofItsKind.length > 0 && !ofItsKind.some(({ name, action }) => name === removal.name && action === 'removed');
  });
}

/** What a person, an undo or the cluster has replaced since is no longer that release's. The write before it may be. */
async function standingChanges(recorder: Recorder, { options }: Journal, deps: Deps): Promise<Standing[]> {
  const writes = recorder.events.filter((event) => 'seq' in event);
  const ofKey = async (key: string): Promise<Standing[]> => {
    const seqs = writes.flatMap((event) => (event.is === 'intent' && event.key === key ? event.seq : []));
    for (; seqs.length > 0; seqs.pop()) {
      const store = memoryStore(writes.filter(({ seq }) => seqs.includes(seq)));
      const journal = new Journal({ ...options, store }, deps);
      const [change] = journal.changes();
      if (!change || change.action === 'unchanged') break;
      if (await recorder.persist((signal) => stands(change, journal, signal)))
        return [{ change, events: store.events }];
    }
    return [];
  };
  const keys = new Set(writes.flatMap((event) => (event.is === 'intent' ? event.key : [])));
  return (await Promise.all([...keys].map(ofKey))).flat();
}

async function stands(change: Tracked, journal: Journal, signal: AbortSignal): Promise<boolean> {
  if (isAwaited(change)) {
    const { state } = await change.watch.look(true, signal);
    // If it cannot be told what the write stored, it can be neither followed nor undone, and would only fail this deploy.
    const isUnknown = state === 'failed' && !change.isOneShot && !journal.specsOf(change)?.after;
    return state !== 'replaced' && state !== 'rolled back' && !isUnknown;
  }
  const { key, kind, name, place, action } = change;
  const spec = journal.specsOf(change)?.before;
  if (action !== 'removed' || !spec) return true;
  const { cluster } = clusterAt(journal.options.clusters, place);
  return !(await cluster.read(place, [{ key, kind, name, spec }], signal)).has(key);
}
