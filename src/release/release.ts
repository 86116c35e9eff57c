// A whole deploy: take the lock, run the command, wait for its rollouts, and undo them if it fails.
import { NotSent } from '../guard/contract.ts';
import { type Clock, keepTrying, sleep, withDeadline } from './clock.ts';
import type { Change, DeployTarget, Journal, WriteGate } from './contract.ts';
import { acquireLease, type Lease, type LockRequest } from './lease.ts';
import { awaitRollouts, inSpan, type Rollout, type Surroundings, type Undo, undoChanges } from './rollouts.ts';
import { summarise } from './summary.ts';

export const EXIT_ROLLOUT_FAILED = 3;
export const EXIT_UNDO_INCOMPLETE = 4;
export const EXIT_NO_LOCK = 5;
/** Before a retry, so that pipelines which collided do not collide again. It doubles with each retry, up to the second. */
const RETRY_PAUSE_MS = { first: 250, most: 4_000 };

/** An exit code, or the signal to die of. */
export type Exit = number | NodeJS.Signals;

export interface Release {
  /** Every cluster that the command can write to through this sidecar. */
  readonly targets: readonly DeployTarget[];
  /** Taken in this order, which must be the same for every `run`. */
  readonly locks: readonly LockRequest[];
  readonly wait: boolean;
  readonly waitTimeoutMs: number;
  readonly undo: boolean;
  readonly retries: number;
  /** Runs the command once. `conflicted` says that one of its writes ended in a version conflict. */
  runCommand(): Promise<{ readonly exit: Exit; readonly conflicted: boolean }>;
  /** Fires when `run` is first told to stop. Its reason is the signal's name. */
  readonly stop: AbortSignal;
  /** Fires when `run` is told a second time. */
  readonly abandon: AbortSignal;
}

/** What became of a deploy whose command was started. */
export interface Report {
  readonly commandExit: Exit;
  readonly changes: readonly Change[];
  readonly rollouts: readonly Rollout[];
  /** Present if an undo was begun. */
  readonly undos?: readonly Undo[];
  /** Why it is not known what the command changed. */
  readonly unknown?: string;
  /** The signal that cut the deploy short. */
  readonly stoppedBy?: NodeJS.Signals;
}

export async function runRelease(release: Release, around: Surroundings): Promise<Exit> {
  const { stop } = release;
  const leases: Lease[] = [];
  const releaseLocks = async (): Promise<boolean> =>
    !(await Promise.all(leases.map((lease) => lease.release()))).includes(false);
  for (const request of release.locks) {
    try {
      leases.push(
        await inSpan('specgate.lock', around, () => acquireLease(request, around.clock, around.progress, stop)),
      );
    } catch (error) {
      const { message } = error as Error;
      around.progress.say(
        `did not get the lock ${JSON.stringify(request.name)}: ${message}; the command was not started`,
      );
      await releaseLocks();
      return stop.aborted ? (stop.reason as NodeJS.Signals) : EXIT_NO_LOCK;
    }
  }
  if (stop.aborted) {
    await releaseLocks();
    return stop.reason as NodeJS.Signals;
  }

  const report = await deploy(release, leases, around);
  const keptLocks = await releaseLocks();
  if (release.wait || !keptLocks) around.progress.say(...summarise(report, keptLocks));
  return exitOf(report, keptLocks, release.undo);
}

async function deploy(release: Release, leases: readonly Lease[], around: Surroundings): Promise<Report> {
  const { stop, abandon, waitTimeoutMs: timeoutMs } = release;
  const lost = leases.map((lease) => lease.lost);
  const gate: WriteGate = async () => {
    for (const lease of leases) await lease.confirm();
  };
  let commandEnded = false;
  const commandGate: WriteGate = async () => {
    await gate();
    // A process that the command left behind must not write what is about to be judged or undone.
    if (commandEnded) throw new NotSent('shutting-down', 'the command has ended');
  };
  const tracks = release.wait || leases.length > 0;
  const journals = tracks ? release.targets.map((target) => target.track(commandGate, { records: release.wait })) : [];
  const commandExit = await runWithRetries(release, lost, around);
  commandEnded = true;

  // Also without a wait, since the lock must outlast the writes that are still in flight.
  const found = await collectChanges(journals, timeoutMs, release.undo ? abandon : stop, around);
  if (!release.wait) return { commandExit, changes: [], rollouts: [] };
  const { changes, unknown } = found;
  const live = changes.filter(({ action }) => action !== 'removed');
  const waits = commandExit === 0 && !unknown && !stop.aborted;
  const rollouts = waits
    ? await awaitRollouts(live, { timeoutMs, stops: [stop, ...lost], failFast: release.undo }, around)
    : [];
  const succeeded = waits && rollouts.every(({ verdict }) => verdict?.state === 'healthy');
  const stoppedBy = !succeeded && stop.aborted ? (stop.reason as NodeJS.Signals) : undefined;
  const report = { commandExit, changes, rollouts, unknown, stoppedBy };
  if (succeeded || !release.undo || changes.length === 0 || lost.some(({ aborted }) => aborted)) return report;

  around.progress.say(`undoing the deploy; ${stop.aborted ? 'another signal abandons' : 'two signals abandon'} that`);
  const undos = await inSpan(
    'specgate.undo',
    around,
    (inner) => undoChanges(changes, gate, { timeoutMs, stops: [abandon, ...lost] }, inner),
    (results) => results.some(({ problem }) => problem),
  );
  return { ...report, undos };
}

async function runWithRetries(
  release: Release,
  lost: readonly AbortSignal[],
  { clock, progress }: Surroundings,
): Promise<Exit> {
  const { retries, stop } = release;
  for (let retry = 1; ; retry++) {
    const { exit, conflicted } = await release.runCommand();
    const failedByItself = typeof exit === 'number' && exit !== 0 && !stop.aborted;
    if (!failedByItself || !conflicted || retry > retries || lost.some(({ aborted }) => aborted)) return exit;
    progress.say(`the command failed after a version conflict; running it again (retry ${retry} of ${retries})`);
    await sleep(clock, clock.random() * Math.min(RETRY_PAUSE_MS.first * 2 ** retry, RETRY_PAUSE_MS.most), stop);
    if (stop.aborted) return exit;
  }
}

async function collectChanges(
  journals: readonly Journal[],
  timeoutMs: number,
  stop: AbortSignal,
  { clock }: Surroundings,
): Promise<Pick<Report, 'changes' | 'unknown'>> {
  const results = await withDeadline(clock, timeoutMs, [stop], (signal) =>
    Promise.allSettled(journals.map((journal) => readJournal(journal, clock, signal))),
  );
  return {
    changes: results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])),
    unknown: results.flatMap((result) => (result.status === 'rejected' ? [(result.reason as Error).message] : []))[0],
  };
}

/** The first try is made even after a stop, since a journal that needs no read can still say what was written. */
async function readJournal(journal: Journal, clock: Clock, signal: AbortSignal): Promise<Change[]> {
  const read = (): Promise<Change[]> => journal.changes(signal);
  if (signal.aborted) return read();
  let obstacle = new Error('a write of the command is still in flight');
  const changes = await keepTrying(clock, signal, read, (error) => (obstacle = error));
  if (!changes) throw obstacle;
  return changes;
}

function exitOf({ commandExit, rollouts, undos, unknown, stoppedBy }: Report, keptLocks: boolean, undo: boolean): Exit {
  if (undos?.some(({ problem }) => problem) || (undo && unknown)) return EXIT_UNDO_INCOMPLETE;
  if (!keptLocks) return EXIT_NO_LOCK;
  if (commandExit !== 0) return commandExit;
  if (stoppedBy) return stoppedBy;
  return unknown || rollouts.some(({ verdict }) => verdict?.state !== 'healthy') ? EXIT_ROLLOUT_FAILED : 0;
}
