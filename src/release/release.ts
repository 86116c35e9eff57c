// A whole deploy: take the lock, run the command, wait for its rollouts, and undo them if it fails.
import { NotSent } from '../guard/contract.ts';
import { anyOf, type Clock, keepTrying, sleep, whenAborted, withDeadline } from './clock.ts';
import { type Command, type Exit, runWithRetries, watchMeanwhile } from './command.ts';
import type { Change, DeployTarget, Journal, Refusal, Tracking } from './contract.ts';
import { type Deps, inSpan } from './deps.ts';
import type { Locks } from './locks.ts';
import { awaitOneShot } from './one-shots.ts';
import { EXIT_NO_LOCK, exitOf, hasFailed, type Report } from './report.ts';
import { summarise } from './summary.ts';
import { undoChanges } from './undo.ts';
import { isTroubled, STALL_MS } from './verdicts.ts';
import { awaitRollouts } from './wait.ts';

/** After a stop, the undo waits no longer than this for the command to end. CI kills a job 6 to 10 s after its signal. */
const STOP_GRACE_MS = 1_500;
const LOGS_MS = 1_500;
const MAX_LOGGED_OBJECTS = 5;

export interface Release {
  /** Every cluster that the command can write to through this sidecar. */
  readonly targets: readonly DeployTarget[];
  readonly locks: Locks;
  readonly command: Command;
  readonly wait: boolean;
  /** The user's limit on the wait, and again on an undo. */
  readonly capMs: number | undefined;
  readonly undo: boolean;
  /** How many of a failed task's last lines to show. */
  readonly logLines: number;
  /** Once the command has ended: each way in which it went, or may have gone, round the sidecar. */
  unguarded(): readonly string[];
  /** Once the command has ended: what its CLIs themselves refused to deploy. */
  rejected(): readonly Refusal[];
  /** The tool whose state an undo leaves behind, if the command is one. */
  readonly provisioner?: string;
  /** Fires when `run` is first told to stop. Its reason is the signal's name. */
  readonly stop: AbortSignal;
  /** Fires when the user will not wait for an undo. */
  readonly abandon: AbortSignal;
}

export async function runRelease(release: Release, deps: Deps): Promise<Exit> {
  const { locks, stop } = release;
  if (!(await locks.acquire(stop)) || stop.aborted) {
    await locks.release();
    return stop.aborted ? (stop.reason as NodeJS.Signals) : EXIT_NO_LOCK;
  }
  const report = await deploy(release, deps);
  const keptLocks = await locks.release();
  if (release.wait || !keptLocks || report.denial)
    deps.progress.say(...summarise(report, keptLocks, release.provisioner));
  return exitOf(report, keptLocks, release.undo);
}

async function deploy(release: Release, deps: Deps): Promise<Report> {
  const { locks, stop, abandon, capMs } = release;
  const commandEnded = new AbortController();
  const tracking = trackingOf(release, commandEnded.signal, deps);
  const journals = release.wait || locks.areWanted ? release.targets.map((target) => target.track(tracking)) : [];
  const running = runWithRetries(release.command, anyOf([stop, locks.lost]).signal, deps);
  const watching = release.wait ? watchMeanwhile(journals, capMs, commandEnded.signal, deps) : [];
  const commandExit = await (release.undo
    ? Promise.race([running, afterStop(stop, commandEnded.signal, deps)])
    : running);
  commandEnded.abort();
  const seen = await watching;

  // Also without a wait, since the lock must outlast the writes that are still in flight.
  const found = await collectChanges(journals, capMs ?? STALL_MS, release.undo ? abandon : stop, deps);
  const ended = { commandExit, denial: locks.denial, changes: [], refusals: [], unguarded: [], rollouts: [] };
  if (!release.wait) return ended;
  const refusals = journals
    .flatMap((journal) => journal.refusals())
    .concat(commandExit === 0 ? release.rejected() : []);
  const unguarded = commandExit === 0 ? release.unguarded() : [];
  let report: Report = { ...ended, ...found, refusals, unguarded };
  const live = report.changes.filter(({ action }) => action !== 'removed');
  const rollouts =
    hasFailed(report) || stop.aborted
      ? seen.filter(({ object, verdict }) => live.includes(object) && verdict?.state !== 'healthy')
      : await awaitRollouts(live, { capMs, stops: [stop, locks.lost], failFast: release.undo }, deps);
  const isCutShort = hasFailed(report) || rollouts.length < live.length || rollouts.some(({ verdict }) => !verdict);
  report = { ...report, rollouts, stoppedBy: stop.aborted && isCutShort ? (stop.reason as NodeJS.Signals) : undefined };
  if (!hasFailed(report)) {
    for (const journal of journals) {
      for (const problem of (await journal.complete?.(locks.lost)) ?? []) deps.progress.say(problem);
    }
    return report;
  }

  const evidence = readLogs(report, release.logLines, deps);
  const undoes = release.undo && report.changes.length > 0 && !locks.lost.aborted;
  const undos = undoes ? await undo(release, report, evidence, deps) : undefined;
  const logs = new Map(await Promise.all([...evidence].map(async ([change, lines]) => [change, await lines] as const)));
  // The command may be in a step of its own, such as a migration, which the lock must cover too.
  const lastExit = commandExit ?? (await Promise.race([running, whenAborted(abandon).then(() => undefined)]));
  return { ...report, commandExit: lastExit, logs, undos };
}

function trackingOf(
  { locks, wait, undo: undoes, capMs, stop }: Release,
  commandEnded: AbortSignal,
  deps: Deps,
): Tracking {
  const unwanted = anyOf([commandEnded, stop, locks.lost]).signal;
  return {
    records: wait,
    undoes,
    async gate() {
      await locks.confirm();
      // A process that the command left behind must not write what is about to be judged or undone.
      if (commandEnded.aborted) throw new NotSent('shutting-down', 'the deploy has ended');
    },
    lockIn: (store) => locks.extend(store, unwanted),
    awaitOneShot: (subject, isRunning) => awaitOneShot(subject, isRunning, { capMs, stops: [unwanted] }, deps),
  };
}

async function afterStop(stop: AbortSignal, commandEnded: AbortSignal, { clock }: Deps): Promise<undefined> {
  await whenAborted(stop);
  await sleep(clock, STOP_GRACE_MS, commandEnded);
  return undefined;
}

function undo(
  { locks, capMs, abandon }: Release,
  { changes, rollouts }: Report,
  evidence: ReadonlyMap<Change, Promise<unknown>>,
  deps: Deps,
): Promise<Report['undos']> {
  if (changes.some(({ action }) => action !== 'unchanged')) deps.progress.say('undoing the deploy');
  const gate = (): Promise<void> => locks.confirm();
  const request = { changes, rollouts, evidence, gate, capMs, abandon, lost: locks.lost };
  return inSpan(
    'specgate.undo',
    deps,
    (inner) => undoChanges(request, inner),
    (undos) => undos.some(({ problem }) => problem),
  );
}

/** The undo of each object waits for its lines, since a service that is removed takes its logs with it. */
function readLogs({ rollouts }: Report, count: number, { clock }: Deps): Map<Change, Promise<string[]>> {
  const failed = count > 0 ? rollouts.filter(({ finding }) => finding && isTroubled(finding)) : [];
  const read = (change: Change): Promise<string[]> =>
    withDeadline(clock, LOGS_MS, [], (signal) =>
      Promise.race([change.lastLines?.(count, signal) ?? [], whenAborted(signal).then(() => [])]),
    ).catch(() => []);
  return new Map(failed.slice(0, MAX_LOGGED_OBJECTS).map(({ object }) => [object, read(object)]));
}

async function collectChanges(
  journals: readonly Journal[],
  timeoutMs: number,
  stop: AbortSignal,
  { clock }: Deps,
): Promise<Pick<Report, 'changes' | 'unknown'>> {
  const found = await withDeadline(clock, timeoutMs, [stop], (signal) =>
    Promise.all(journals.map((journal) => readJournal(journal, clock, signal))),
  );
  return { changes: found.flatMap(({ changes }) => changes), unknown: found.find(({ unknown }) => unknown)?.unknown };
}

/** If the last writes cannot be settled, those before them are still undone. */
async function readJournal(
  journal: Journal,
  clock: Clock,
  signal: AbortSignal,
): Promise<Pick<Report, 'changes' | 'unknown'>> {
  let unknown = 'a write of the command is still in flight';
  const onError = ({ message }: Error): undefined => void (unknown = message);
  const read = (): Promise<readonly Change[]> => journal.changes(signal);
  // The first try is made even after a stop, since a journal may need no read.
  const changes = await (signal.aborted ? read() : keepTrying(clock, signal, read, onError)).catch(onError);
  return changes ? { changes } : { changes: journal.known(), unknown };
}
