// Finishes a release whose `run` has died: it resumes the wait if only that was left, and otherwise undoes.
import { awaitVerdict, conclude, type Conclusion, record } from './conclude.ts';
import type { Deps } from './deps.ts';
import { findTakeover, loadInterrupted, SETTLE_MS, settleWithin } from './interrupted.ts';
import { Journal } from './journal.ts';
import type { LockStore } from './lock-contract.ts';
import { withLock } from './locks.ts';
import { eventOf, type Status } from './record.ts';
import { Recorder, type RecorderOptions } from './recorder.ts';
import {
  type Exit,
  EXIT_NO_LOCK,
  EXIT_UNDO_INCOMPLETE,
  hasFailed,
  leavesOldService,
  NOTHING,
  type Report,
} from './report.ts';
import { summarise } from './summary.ts';

const EXIT_UNREADABLE = 1;
/**
 * The order of an undo depends on what was written: a running migration keeps its new database. After this look, each
 * object whose last write is still in doubt waits by itself.
 */
const LOOK_MS = 3_000;

export interface Recovery extends RecorderOptions, Pick<Conclusion, 'abandon' | 'logLines'> {
  readonly capMs: number | undefined;
  /** Makes the journal the interceptor of every write from now on. */
  readonly install: (journal: Journal) => void;
}

/** `status` is absent if there was nothing to do. Exit 0 says that the cluster is wholly old or wholly new. */
export async function recover(recovery: Recovery, deps: Deps): Promise<{ exit: Exit; status?: Status }> {
  const { locks, stop } = recovery;
  const held = await withLock(locks, stop, () => finish(recovery, deps));
  if (!held) return { exit: stop.aborted ? (stop.reason as NodeJS.Signals) : EXIT_NO_LOCK };
  if (typeof held.result === 'number') return { exit: held.result };
  const { result: report, keptLocks } = held;
  deps.progress.say(...summarise(report, keptLocks, undefined));
  const status = keptLocks ? report.status : 'interrupted';
  if ((status === 'deployed' && !leavesOldService(report)) || status === 'undone') return { exit: 0, status };
  return {
    exit: stop.aborted ? (stop.reason as NodeJS.Signals) : keptLocks ? EXIT_UNDO_INCOMPLETE : EXIT_NO_LOCK,
    status,
  };
}

async function finish(recovery: Recovery, deps: Deps): Promise<Report | number> {
  const { clusters, locks, stop, capMs, name } = recovery;
  const history = await new Recorder(recovery, deps).list(locks.stores[0] as LockStore);
  if (!history.unfinished) {
    deps.progress.say(`no release of ${JSON.stringify(name)} is interrupted`);
    return 0;
  }
  const interrupted = await loadInterrupted(history, recovery, deps);
  if (!interrupted) return EXIT_UNREADABLE;
  const { recorder, title, isComplete } = interrupted;
  const journal = new Journal({ clusters, locks, stop, store: recorder, undoes: true, capMs }, deps);
  journal.close();
  recovery.install(journal);
  deps.progress.say(
    `${title}, was interrupted ${isComplete ? 'in its wait, which goes on now' : 'before it had passed'}`,
  );

  const decided = eventOf(recorder.events, 'decided');
  await settleWithin(isComplete || decided ? SETTLE_MS : LOOK_MS, journal, deps);
  const report = {
    ...NOTHING,
    changes: journal.changes(),
    isInterrupted: !isComplete && decided?.status !== 'deployed',
  };
  const conclusion = { ...recovery, journal, recoveredBy: recovery.begun.actor };
  if (decided) return record(conclusion, report, deps, decided);
  const judged = await awaitVerdict(journal, report, deps);
  // Whoever stops a recovery has not asked that a release be undone which may be good.
  if (judged.stoppedBy && isComplete) return { ...judged, status: 'interrupted' };
  const takeover = hasFailed(judged) ? await findTakeover(interrupted, journal) : undefined;
  if (takeover)
    for (const change of takeover.kept) change.undo = async () => ({ outcome: 'left', reason: takeover.reason });
  return conclude(conclusion, judged, deps);
}
