// A whole deploy: take the lock, run the command, wait for its rollouts, and undo them if it fails.
import { anyOf, sleep, unlessAborted, whenAborted, withTimeout } from '../abort.ts';
import { type Command, type Exit, runWithRetries, watchMeanwhile } from './command.ts';
import type { Refusal, Tracked } from './contract.ts';
import { type Deps, inSpan } from './deps.ts';
import type { Journal } from './journal.ts';
import { withLock } from './locks.ts';
import { EXIT_NO_LOCK, exitOf, hasFailed, type Report } from './report.ts';
import { summarise } from './summary.ts';
import { type Undo, undoChanges } from './undo.ts';
import { isTroubled, STALL_MS } from './verdicts.ts';
import { awaitRollouts } from './wait.ts';

/** After a stop, the undo waits no longer than this for the command to end. CI kills a job 6 to 10 s after its signal. */
const STOP_GRACE_MS = 1_500;
const LOGS_MS = 1_500;
const MAX_LOGGED_OBJECTS = 5;

export interface Deploy {
  readonly journal: Journal;
  readonly command: Command;
  /** How many of a failed task's last lines to show. */
  readonly logLines: number;
  /** Once the command has ended: each way in which it went, or may have gone, round the sidecar. */
  unguarded(): readonly string[];
  /** Once the command has ended: what its CLIs themselves refused to deploy. */
  rejected(): readonly Refusal[];
  /** The tool whose state an undo leaves behind, if the command is one. */
  readonly provisioner?: string;
  /** Fires when the user will not wait for an undo. */
  readonly abandon: AbortSignal;
}

export async function deploy(request: Deploy, deps: Deps): Promise<Exit> {
  const { journal } = request;
  const { locks, stop, store, undoes } = journal.options;
  const held = await withLock(locks, stop, async () => {
    const { report: ran, running } = await runCommand(request, deps);
    const report = await awaitVerdict(request, ran, deps);
    if (!hasFailed(report)) return journal.complete().then(() => report);
    const undone = await takeBack(request, report, deps);
    // The command may be in a step of its own, such as a migration, which the lock must cover too.
    return { ...undone, commandExit: ran.commandExit ?? (await unlessAborted(running, request.abandon)) };
  });
  if (!held) return stop.aborted ? (stop.reason as NodeJS.Signals) : EXIT_NO_LOCK;
  const { result: report, keptLocks } = held;
  if (store || !keptLocks || report.denial) deps.progress.say(...summarise(report, keptLocks, request.provisioner));
  return exitOf(report, keptLocks, undoes);
}

/** The report's rollouts are those that were seen while the command ran. */
async function runCommand(request: Deploy, deps: Deps): Promise<{ report: Report; running: Promise<Exit> }> {
  const { journal, command, abandon } = request;
  const { locks, stop, store, undoes, capMs } = journal.options;
  const ended = new AbortController();
  const running = runWithRetries(command, anyOf([stop, locks.lost]).signal, deps);
  const watching = store ? watchMeanwhile(journal, ended.signal, deps) : [];
  const afterStop = whenAborted(stop).then(() => sleep(deps.clock, STOP_GRACE_MS, ended.signal));
  const commandExit = await (undoes ? Promise.race([running, afterStop.then(() => undefined)]) : running);
  ended.abort();
  journal.close();
  const rollouts = await watching;

  // Also without a wait, since the lock must outlast the writes that are still in flight.
  const unknown = await withTimeout(
    capMs ?? STALL_MS,
    [undoes ? abandon : stop],
    (signal) => journal.settle(signal),
    deps.clock,
  ).catch(({ message }: Error) => (store ? message : undefined));
  const isJudged = store && commandExit === 0;
  const refusals = [...(store ? journal.refusals() : []), ...(isJudged ? request.rejected() : [])];
  const unguarded = isJudged ? request.unguarded() : [];
  const report = { commandExit, denial: locks.denial, changes: journal.changes(), refusals, unguarded, rollouts };
  return { report: unknown ? { ...report, unknown } : report, running };
}

async function awaitVerdict({ journal }: Deploy, report: Report, deps: Deps): Promise<Report> {
  const { locks, stop, store, undoes, capMs } = journal.options;
  if (!store) return report;
  const live = report.changes.filter(({ action }) => action !== 'removed');
  const hadFailed = hasFailed({ ...report, rollouts: [] });
  const rollouts =
    hadFailed || stop.aborted
      ? report.rollouts.filter(({ object, verdict }) => live.includes(object) && verdict?.state !== 'healthy')
      : await awaitRollouts(live, { capMs, stops: [stop, locks.lost], failFast: undoes }, deps);
  const isCutShort = hadFailed || rollouts.length < live.length || rollouts.some(({ verdict }) => !verdict);
  return { ...report, rollouts, stoppedBy: stop.aborted && isCutShort ? (stop.reason as NodeJS.Signals) : undefined };
}

/** Keeps the failed tasks' last lines, and undoes the deploy if that was asked for. */
async function takeBack({ journal, logLines, abandon }: Deploy, report: Report, deps: Deps): Promise<Report> {
  const { locks, undoes, capMs } = journal.options;
  const { changes, rollouts } = report;
  const evidence = readLogs(report, logLines, deps);
  let undos: Undo[] | undefined;
  if (undoes && changes.length > 0 && !locks.lost.aborted) {
    if (changes.some(({ action }) => action !== 'unchanged')) deps.progress.say('undoing the deploy');
    const request = { changes, rollouts, evidence, capMs, abandon, lost: locks.lost };
    const isIncomplete = (all: Undo[]): boolean => all.some(({ problem }) => problem);
    undos = await inSpan('specgate.undo', deps, (inner) => undoChanges(request, inner), isIncomplete);
  }
  const logs = new Map(await Promise.all([...evidence].map(async ([change, lines]) => [change, await lines] as const)));
  return { ...report, logs, undos };
}

/** The undo of each object waits for its lines, since a service that is removed takes its logs with it. */
function readLogs({ rollouts }: Report, count: number, { clock }: Deps): Map<Tracked, Promise<string[]>> {
  const failed = count > 0 ? rollouts.filter(({ finding }) => finding && isTroubled(finding)) : [];
  const read = (change: Tracked): Promise<string[]> => {
    const lines = async (signal: AbortSignal): Promise<string[]> =>
      (change.lastLines && (await unlessAborted(change.lastLines(count, signal), signal))) ?? [];
    return withTimeout(LOGS_MS, [], lines, clock).catch(() => []);
  };
  return new Map(failed.slice(0, MAX_LOGGED_OBJECTS).map(({ object }) => [object, read(object)]));
}
