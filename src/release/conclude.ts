// How every release ends: the wait gives its verdict, a failure is undone, and the record says which it was.
import { unlessAborted, withTimeout } from '../abort.ts';
import type { Tracked } from './contract.ts';
import { type Deps, inSpan } from './deps.ts';
import { endingOf } from './ending.ts';
import type { Journal } from './journal.ts';
import type { ReleaseEvent } from './record.ts';
import { hasFailed, isAwaited, type Report } from './report.ts';
import { type Undo, undoChanges } from './undo.ts';
import { isTroubled } from './verdicts.ts';
import { awaitRollouts } from './wait.ts';

const LOGS_MS = 1_500;
const MAX_LOGGED_OBJECTS = 5;
/** So many of a failed task's lines are kept with the release, whether or not they are shown. */
const RECORDED_LINES = 20;
/** A cancelled job has seconds left, so its undo waits no longer than this for the record to say that it has begun. */
const MARK_MS = 1_000;

export interface Conclusion {
  readonly journal: Journal;
  /** How many of a failed task's last lines to show. */
  readonly logLines: number;
  /** Fires when the user will not wait for an undo. */
  readonly abandon: AbortSignal;
  readonly recoveredBy?: string;
}

/** The report's rollouts are those that were seen so far. They count only if the release has failed already. */
export async function awaitVerdict(
  journal: Journal,
  report: Report,
  deps: Deps,
  { drains = false } = {},
): Promise<Report> {
  const { locks, stop, store, undoes } = journal.options;
  if (!store) return report;
  const live = report.changes.filter(isAwaited);
  const hadFailed = hasFailed({ ...report, rollouts: [] });
  const rollouts =
    hadFailed || stop.aborted
      ? report.rollouts.filter(({ object, verdict }) => live.includes(object) && verdict?.state !== 'healthy')
      : await awaitRollouts(
          live,
          { capMs: journal.capLeftMs, stops: [stop, locks.lost], failFast: undoes, drains },
          deps,
        );
  const isCutShort = hadFailed || rollouts.length < live.length || rollouts.some(({ verdict }) => !verdict);
  return { ...report, rollouts, stoppedBy: stop.aborted && isCutShort ? (stop.reason as NodeJS.Signals) : undefined };
}

export async function conclude(conclusion: Conclusion, report: Report, deps: Deps): Promise<Report> {
  const { journal } = conclusion;
  if (hasFailed(report)) return record(conclusion, await takeBack(conclusion, report, deps), deps);
  const unremoved = await journal.complete();
  return record(conclusion, { ...report, unremoved, changes: journal.changes() }, deps);
}

/** A record that is not ended here stays interrupted, and a recovery or the next deploy ends it. */
export async function record(
  { journal, logLines, abandon, recoveredBy }: Conclusion,
  report: Report,
  { progress }: Deps,
  decided?: ReleaseEvent & { is: 'decided' },
): Promise<Report> {
  const { store, locks } = journal.options;
  const logs = new Map(
    [...(report.logs ?? [])].map(([change, lines]) => [change, logLines > 0 ? lines.slice(-logLines) : []]),
  );
  if (!store?.end) return { ...report, logs };
  const ending = { ...endingOf(report, journal, decided), recoveredBy };
  const staysOpen =
    ending.status === 'interrupted' || (ending.status === 'failed' && abandon.aborted) || locks.lost.aborted;
  let status = staysOpen ? 'interrupted' : ending.status;
  const revision = staysOpen
    ? '`specgate recover`, or the next deploy, finishes this release'
    : await store.end(ending).catch(({ message }: Error) => {
        status = 'interrupted';
        progress.say(
          `the end of the release was not stored (${message}); \`specgate recover\` or the next deploy does that`,
        );
        return undefined;
      });
  await store.tidied;
  return { ...report, logs, ending, status, revision, reference: store.reference };
}

/** Reads the failed tasks' last lines, and undoes the deploy if that was asked for. */
async function takeBack({ journal, logLines, abandon }: Conclusion, report: Report, deps: Deps): Promise<Report> {
  const { locks, store, clusters, undoes, capMs } = journal.options;
  const { changes, rollouts } = report;
  const isRecorded = ({ cluster }: Tracked): boolean =>
    store?.end !== undefined && clusters.some((each) => each.name === cluster && each.mayRecordLogs);
  const evidence = readLogs(report, (change) => Math.max(logLines, isRecorded(change) ? RECORDED_LINES : 0), deps);
  let undos: Undo[] | undefined;
  if (undoes && changes.length > 0 && !locks.lost.aborted) {
    if (changes.some(({ action }) => action !== 'unchanged')) deps.progress.say('undoing the deploy');
    // The undo's own writes are not recorded, so only this tells a successor that one of them may still land.
    const marked = store?.append({ is: 'undoing' }).catch(() => undefined);
    if (marked) await withTimeout(MARK_MS, [], (signal) => unlessAborted(marked, signal), deps.clock);
    const request = { changes, rollouts, evidence, capMs, abandon, lost: locks.lost };
    const isIncomplete = (all: Undo[]): boolean => all.some(({ problem }) => problem);
    undos = await inSpan('specgate.undo', deps, (inner) => undoChanges(request, inner), isIncomplete);
  }
  const logs = new Map(await Promise.all([...evidence].map(async ([change, lines]) => [change, await lines] as const)));
  return { ...report, logs, undos };
}

/** The undo of each object waits for its lines, since a service that is removed takes its logs with it. */
function readLogs(
  { rollouts }: Report,
  countFor: (change: Tracked) => number,
  { clock }: Deps,
): Map<Tracked, Promise<string[]>> {
  const failed = rollouts.filter(({ object, finding }) => countFor(object) > 0 && finding && isTroubled(finding));
  const read = (change: Tracked): Promise<string[]> => {
    const lines = async (signal: AbortSignal): Promise<string[]> =>
      (change.lastLines && (await unlessAborted(change.lastLines(countFor(change), signal), signal))) ?? [];
    return withTimeout(LOGS_MS, [], lines, clock).catch(() => []);
  };
  return new Map(failed.slice(0, MAX_LOGGED_OBJECTS).map(({ object }) => [object, read(object)]));
}
