// The tasks of one service that have been seen. Swarm keeps only the last few, and says of none how long it ran.
import { field, type Json } from '../../json/value.ts';
import type { Task } from './daemon.ts';
import type { Check } from './local-node.ts';
import { isScheduled, millisecondsOf, restartDelayMs } from './specs.ts';
import { hasEnded } from './tasks.ts';

/** Docker's own, for a check that sets none. */
const DEFAULT_CHECK = { intervalMs: 30_000, timeoutMs: 30_000, retries: 3 };
/** Only a health check keeps a task `starting` for this long. */
const CHECKED_START_MS = 5_000;
/** A task that exits with 0 before its first passed check shows as `running` for a moment. */
const PASSING_THROUGH_MS = 500;

/** One task as it was last seen. The times are the managers', in milliseconds. */
export interface Run {
  task: Task;
  check?: Check;
  /** Its container was started no earlier than this. */
  startedAfter: number;
  startingForMs?: number;
  runningSince?: number;
  /** It was seen to stay `running`, so any health check had passed. */
  hasServed?: boolean;
}

export class History {
  readonly #runs = new Map<string, Run>();

  note(tasks: readonly Task[], checks: Readonly<Record<string, Check>>, now: number): void {
    for (const task of tasks) {
      const run = this.#runs.get(task.ID) ?? { task, startedAfter: earliestStart(task) };
      const { State: state } = task.Status;
      const changedAt = Date.parse(task.UpdatedAt);
      // The wait and the undo read side by side, so an older reading may come later.
      if (changedAt < Date.parse(run.task.UpdatedAt)) continue;
      run.task = task;
      run.check = checks[task.ID] ?? run.check;
      if (state === 'running') {
        run.runningSince ??= changedAt;
        run.hasServed ||= now - run.runningSince > PASSING_THROUGH_MS;
      } else if (state === 'starting') {
        if (run.startingForMs === undefined) run.startedAfter = changedAt;
        run.startingForMs = now - run.startedAfter;
      } else if (!hasEnded(task)) run.startedAfter = Math.max(changedAt, now);
      this.#runs.set(task.ID, run);
    }
  }

  /** The task must have been noted. */
  of({ ID }: Task): Run {
    return this.#runs.get(ID) as Run;
  }

  /** The run that changed last comes last. */
  all(): Run[] {
    return [...this.#runs.values()].sort((a, b) => Date.parse(a.task.UpdatedAt) - Date.parse(b.task.UpdatedAt));
  }
}

/** A scheduled task is created when the one before it ends, and then waits out the delay. */
function earliestStart(task: Task): number {
  const createdAt = Date.parse(task.CreatedAt);
  const dueAt = createdAt + (isScheduled(task.Spec) ? restartDelayMs(task.Spec) : 0);
  return dueAt <= Date.parse(task.UpdatedAt) ? dueAt : createdAt;
}

/** At most how long a task that has ended had run. */
export function lengthOf({ task, runningSince, startedAfter }: Run): number {
  return task.Status.State === 'rejected' ? 0 : Date.parse(task.UpdatedAt) - (runningSince ?? startedAfter);
}

export function hasCheck({ task, check, startingForMs = 0 }: Run): boolean {
  const test = checkField(task, check, 'Test');
  if (Array.isArray(test)) return test[0] !== 'NONE';
  return !check && startingForMs >= CHECKED_START_MS;
}

/** How long a task's health check may take to pass, or to give up. */
export function checkAllowanceMs(run: Run): number {
  if (!hasCheck(run)) return 0;
  const { startPeriodMs, intervalMs, timeoutMs, retries } = timingOf(run);
  return startPeriodMs + retries * (intervalMs + timeoutMs);
}

/**
 * Swarm stops a task that fails its health check with SIGTERM. A well-behaved server then exits with 0, and the task is
 * `complete` just as a migration is. Its container tells them apart. On another node only the timing can.
 */
export function wasStoppedByCheck(run: Run, isMeantToEnd: boolean): boolean {
  const { task, check, startedAfter, startingForMs, hasServed } = run;
  if (task.Status.Err?.includes('unhealthy container')) return true;
  if (task.Status.State !== 'complete' || !hasCheck(run)) return false;
  const { startPeriodMs, intervalMs, retries } = timingOf(run);
  if (check?.ending) return check.ending.failures >= retries;
  if (isMeantToEnd && (hasServed || startingForMs === undefined)) return false;
  // Failures count only after the start period, unless a probe has passed.
  const firstFailureMs = hasServed ? intervalMs : Math.max(intervalMs, startPeriodMs);
  return Date.parse(task.UpdatedAt) - startedAfter >= firstFailureMs + (retries - 1) * intervalMs;
}

function timingOf({ task, check }: Run): typeof DEFAULT_CHECK & { startPeriodMs: number } {
  return {
    startPeriodMs: millisecondsOf(checkField(task, check, 'StartPeriod')),
    intervalMs: millisecondsOf(checkField(task, check, 'Interval'), DEFAULT_CHECK.intervalMs),
    timeoutMs: millisecondsOf(checkField(task, check, 'Timeout'), DEFAULT_CHECK.timeoutMs),
    retries: Number(checkField(task, check, 'Retries') ?? DEFAULT_CHECK.retries),
  };
}

function checkField({ Spec }: Task, check: Check | undefined, name: string): Json | undefined {
  return field(Spec, 'ContainerSpec', 'Healthcheck', name) ?? field(check?.ofImage, name) ?? undefined;
}
