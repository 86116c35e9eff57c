// A whole deploy: take the lock, run the command, send its plan, wait, verify, and undo if any of that fails.
import { anyOf, sleep, unlessAborted, whenAborted, withTimeout } from '../abort.ts';
import { type Command, runWithRetries, watchMeanwhile } from './command.ts';
import { awaitVerdict, conclude, type Conclusion } from './conclude.ts';
import type { Plan, Refusal } from './contract.ts';
import { type Deps, quietly } from './deps.ts';
import type { Journal } from './journal.ts';
import { withLock } from './locks.ts';
import { type Applied, applyPlan } from './plan.ts';
import { type Exit, EXIT_NO_LOCK, exitOf, hasFailed, isAwaited, NOTHING, type Report } from './report.ts';
import { summarise } from './summary.ts';
import { STALL_MS } from './verdicts.ts';
import { awaitRollouts } from './wait.ts';

/** After a stop, the undo waits no longer than this for the command to end. CI kills a job 6 to 10 s after its signal. */
const STOP_GRACE_MS = 1_500;

export interface Deploy extends Conclusion {
  readonly command: Command;
  /** Present if the command's writes are only collected. It is called each time that the command has succeeded. */
  readonly plan?: () => Promise<Plan>;
  /** Runs `--verify`, and ends it early if the signal fires. */
  readonly verify?: (signal: AbortSignal) => Promise<Exit>;
  /** Once the command has ended: each way in which it went, or may have gone, round the sidecar. */
  unguarded(): readonly string[];
  /** Once the command has ended: what its CLIs themselves refused to deploy. */
  rejected(): readonly Refusal[];
  /** The tool whose state an undo leaves behind, if the command is one. */
  readonly provisioner?: string;
  /** An enclosing `run` holds a lock, and has the last word on the deploy. */
  readonly isStep?: boolean;
  /** There is no report if the command was not started. */
  readonly onEnd?: (report: Report | undefined, exit: Exit) => void;
}

export async function deploy(request: Deploy, deps: Deps): Promise<Exit> {
  const { journal } = request;
  const { locks, stop, store, undoes } = journal.options;
  const release = async (): Promise<Report> => {
    const { report: ran, running } = await runCommand(request, deps);
    const marked = request.verify ? undefined : markComplete(journal, { ...ran, rollouts: [] });
    const awaited = await awaitVerdict(journal, ran, deps, { drains: request.verify !== undefined });
    const judged = await verify(request, awaited, deps);
    const unrecorded = await (marked ?? markComplete(journal, judged));
    const report = await conclude(request, hasFailed(judged) ? judged : { ...judged, unrecorded }, deps);
    // The command may be in a step of its own, such as a migration, which the lock must cover too.
    return { ...report, commandExit: ran.commandExit ?? (await unlessAborted(running, request.abandon)) };
  };
  // The command's first write waits until the earlier releases have been read.
  const held = await withLock(locks, stop, release, () => store?.enter?.());
  const { result: report, keptLocks = true } = held ?? {};
  if (report && (store || !keptLocks || report.denial))
    deps.progress.say(...summarise(report, keptLocks, request.provisioner, request.isStep));
  const exit = report
    ? exitOf(report, keptLocks, undoes)
    : stop.aborted
      ? (stop.reason as NodeJS.Signals)
      : EXIT_NO_LOCK;
  request.onEnd?.(report, exit);
  return exit;
}

/** The report's rollouts are those that were seen while the command ran. */
async function runCommand(request: Deploy, deps: Deps): Promise<{ report: Report; running: Promise<Exit> }> {
  const { journal, command } = request;
  const { locks, stop, store, undoes } = journal.options;
  let applied: Applied | undefined;
  const run: Command['run'] = async () => {
    const ran = await command.run();
    if (!request.plan || ran.exit !== 0) return ran;
    applied = await applyPlan(request.plan, journal, deps);
    return { ...ran, wasRefused: journal.refusals().length > 0, conflicted: command.hasConflicted?.() ?? false };
  };
  const ended = new AbortController();
  const running = runWithRetries({ ...command, run }, anyOf([stop, locks.lost]).signal, deps);
  const watching = store && !request.plan ? watchMeanwhile(journal, ended.signal, deps) : [];
  const afterStop = whenAborted(stop).then(() => sleep(deps.clock, STOP_GRACE_MS, ended.signal));
  const commandExit = await (undoes ? Promise.race([running, afterStop.then(() => undefined)]) : running);
  ended.abort();
  journal.close();
  const rollouts = applied?.rollouts ?? (await watching);
  const found = await collect(request, deps);
  const isJudged = store && commandExit === 0;
  const refusals = [...found.refusals, ...(applied?.refusals ?? []), ...(isJudged ? request.rejected() : [])];
  const unguarded = isJudged ? request.unguarded() : [];
  return { report: { ...found, commandExit, refusals, unguarded, rollouts, unsent: applied?.unsent }, running };
}

/** Also without a wait, since the lock must outlast the writes that are still in flight. */
async function collect({ journal, abandon }: Deploy, { clock }: Deps): Promise<Report> {
  const { locks, stop, store, undoes, capMs } = journal.options;
  const settle = (signal: AbortSignal): Promise<undefined> => journal.settle(signal).then(() => undefined);
  const unknown = await withTimeout(capMs ?? STALL_MS, [undoes ? abandon : stop], settle, clock).catch(
    ({ message }: Error) => message,
  );
  const found = store && { changes: journal.changes(), refusals: journal.refusals(), unknown };
  return { ...NOTHING, denial: locks.denial, ...found };
}

/** Runs the check while the rollouts are still watched, and then judges them again with whatever the check wrote. */
async function verify(request: Deploy, report: Report, deps: Deps): Promise<Report> {
  const { journal } = request;
  const { locks, stop } = journal.options;
  if (!request.verify || hasFailed(report)) return report;
  deps.progress.say('the rollouts have passed; running --verify');
  const [ended, stops] = [new AbortController(), [stop, locks.lost]];
  const cutShort = anyOf(stops);
  const checking = journal.reopen(async () => request.verify?.(cutShort.signal)).finally(() => ended.abort());
  const watch = { capMs: undefined, stops, failFast: true, until: ended.signal };
  const seen = await awaitRollouts(report.changes.filter(isAwaited), watch, quietly(deps));
  const wasCutShort = !ended.signal.aborted;
  cutShort.abort();
  const exit = await checking;
  const after = await collect(request, deps);
  if (stop.aborted) return { ...after, rollouts: seen, stoppedBy: stop.reason as NodeJS.Signals };
  if (wasCutShort || exit !== 0)
    return { ...after, rollouts: seen, verifyExit: wasCutShort && !locks.lost.aborted ? undefined : exit };
  return awaitVerdict(journal, after, quietly(deps));
}

/** From now on a recovery resumes the wait, and does not undo. Resolves to the reason if that cannot be stored. */
async function markComplete({ options: { store } }: Journal, report: Report): Promise<string | undefined> {
  if (hasFailed(report)) return undefined;
  return store?.append({ is: 'complete' }).then(
    () => undefined,
    ({ message }: Error) => message.split('; the write')[0],
  );
}
