// The health of each allocation of a long-running job. It remembers failures, which Nomad's events soon forget.
import { field, type JsonObject } from '../../json/value.ts';
import { named } from './job.ts';
import { allocationCause, type Cause, checkCause, eventCause, symptomOf, taskCause } from './causes.ts';
import { type Allocation, type Check, hasFailed, type TaskState } from './reading.ts';
import { placeOf, type JobState } from './job-state.ts';
import { type FailedRun, failuresIn, runsOf } from './runs.ts';
import { countChecks, durationMs, healthyDeadlineMs, isLasting, isOnEveryNode, minHealthyMs } from './spec.ts';

/**
 * Failures in one place are a crash loop once they span this long. With Nomad's default restart policy, a task that
 * exits at once gets there with its last attempt.
 */
const CRASH_LOOP_MS = 25_000;
/** After a failure, the least by which a run must outlast the longest one that failed. */
const MIN_MARGIN_MS = 5_000;

export interface Health {
  /** How much longer it must stay as it is to be healthy. Infinity if it is not up. */
  readonly waitMs: number;
  /** How long it must run, in all, because of the failures so far. */
  readonly probationMs: number;
  readonly isTroubled: boolean;
  /** It will not turn healthy. */
  readonly isLost: boolean;
  readonly cause?: Cause;
}

/** The failures of an allocation and of those that it has replaced. */
interface Failures {
  readonly seen: Set<string>;
  /** Those that were not excused. */
  readonly counted: { readonly startMs: number; readonly endMs: number }[];
  longestMs: number;
  last?: FailedRun;
}

export class HealthHistory {
  readonly #sinceMs: number;
  readonly #firstIndex: number;
  readonly #failures = new Map<string, Failures>();
  /** For each allocation: the state in which it was last seen, and since when, by the monotonic clock. */
  readonly #states = new Map<string, { readonly state: string; readonly sinceMs: number }>();

  /** Failures count from the wall time `sinceMs` on, and whatever the clocks say in allocations from `firstIndex` on. */
  constructor(sinceMs: number, firstIndex: number) {
    this.#sinceMs = sinceMs;
    this.#firstIndex = firstIndex;
  }

  note({ own, job }: JobState, excused: boolean): void {
    for (const run of failuresIn(own.flatMap((allocation) => runsOf(allocation, job)))) {
      const { allocation, task, endMs } = run;
      const isNew = this.#isNew(allocation);
      if (!isNew && endMs < this.#sinceMs) continue;
      const place = placeOf(allocation, job);
      const failures: Failures = this.#failures.get(place) ?? { seen: new Set(), counted: [], longestMs: 0 };
      this.#failures.set(place, failures);
      const key = `${allocation.ID} ${task} ${endMs}`;
      if (failures.seen.has(key)) continue;
      const startMs = Math.max(run.startMs ?? endMs, isNew ? 0 : this.#sinceMs);
      failures.seen.add(key);
      failures.counted.push({ startMs, endMs });
      failures.longestMs = Math.max(failures.longestMs, endMs - startMs);
      failures.last = run;
    }
    if (excused) for (const { counted } of this.#failures.values()) counted.length = 0;
  }

  of(allocation: Allocation, group: JsonObject, rollout: JobState): Health {
    const { job, atMs } = rollout;
    const failures = this.#failures.get(placeOf(allocation, job));
    const tasks = lastingTasks(allocation, group);
    const isUp = isRunning(allocation, group);
    const check = isUp ? badCheck(allocation, group, rollout) : undefined;
    const starts = tasks.map(({ Restarts, StartedAt }) => `${Restarts} ${StartedAt}`).sort();
    const sinceMs = this.#enter(allocation, `${isUp} ${check === undefined} ${starts.join()}`, atMs);
    const probationMs = failures ? failures.longestMs + Math.max(minHealthyMs(group), MIN_MARGIN_MS) : 0;
    const { last } = failures ?? {};
    const crash = last && eventCause(last.allocation, last.task, last.failure, job);
    const verdict = allocation.DeploymentStatus?.Healthy;

    if (!isUp) {
      const cause = crash ?? taskCause([allocation], job);
      const isLost = hasFailed(allocation) && !willBeReplaced(allocation, group, rollout);
      const isTroubled = cause !== undefined;
      return { waitMs: Infinity, probationMs, isTroubled, isLost: isLost || isCrashLoop(failures), cause };
    }
    if (check !== undefined || verdict === false) {
      // Nomad replaces no allocation that runs, and never takes back its verdict on one.
      const isLost = verdict === false || atMs - sinceMs >= healthyDeadlineMs(group) || isCrashLoop(failures);
      // A task that exits fails its check too, so the check is to blame only once the task has outlasted that.
      const mayExitAgain = last?.failure.Type === 'Terminated' && atMs - sinceMs < probationMs;
      const hasAnswered = typeof check === 'object' && check.Status === 'failure' && !mayExitAgain;
      const cause =
        (check !== undefined && (hasAnswered || !crash) ? checkCause(allocation, check, job) : crash) ??
        (symptomOf(allocation) && taskCause([allocation], job)) ??
        allocationCause(allocation, 'Nomad has marked it unhealthy', job);
      // A check that has never passed may belong to a task that is still starting.
      const isTroubled = isLost || failures !== undefined || verdict === true || !this.#isNew(allocation);
      return { waitMs: Infinity, probationMs, isTroubled, isLost, cause };
    }
    // A crash loop looks like a running task between its crashes, so a run that no deployment vouches for is timed here.
    const hasRestarted = tasks.some(({ Restarts }) => Restarts > 0);
    const isVouchedFor = verdict === true && !hasRestarted && !failures;
    const waitMs = isVouchedFor ? 0 : sinceMs + Math.max(probationMs, minHealthyMs(group)) - atMs;
    const isOnProbation = waitMs > 0 && failures !== undefined;
    if (waitMs <= 0 && failures) failures.counted.length = 0;
    return { waitMs, probationMs, isTroubled: isOnProbation, isLost: false, cause: isOnProbation ? crash : undefined };
  }

  /** Whether the allocation was healthy at `sinceMs`, as far as one reading from just afterwards shows. */
  wasHealthy(allocation: Allocation, group: JsonObject, rollout: JobState): boolean {
    if (isRunning(allocation, group) && badCheck(allocation, group, rollout) !== undefined) return false;
    const runs = runsOf(allocation, rollout.job);
    const isVouchedFor =
      allocation.DeploymentStatus?.Healthy && failuresIn(runs).every(({ endMs }) => endMs >= this.#sinceMs);
    const latestStartMs = this.#sinceMs - (isVouchedFor ? 0 : minHealthyMs(group));
    const lasting = [...named(group, 'Tasks')].filter(([, task]) => isLasting(task));
    return lasting.every(([name]) => {
      const ofTask = runs.filter(({ task }) => task === name);
      // Signals and other events can have pushed the start of a run out of the list.
      if (ofTask.length === 0) return isRunning(allocation, group);
      return ofTask.some(
        ({ startMs = Infinity, endMs = Infinity }) => startMs <= latestStartMs && endMs >= this.#sinceMs,
      );
    });
  }

  #isNew({ CreateIndex }: Allocation): boolean {
    return CreateIndex >= this.#firstIndex;
  }

  #enter({ ID }: Allocation, state: string, atMs: number): number {
    const known = this.#states.get(ID);
    const entered = known?.state === state ? known : { state, sinceMs: atMs };
    this.#states.set(ID, entered);
    return entered.sinceMs;
  }
}

function isCrashLoop(failures: Failures | undefined): boolean {
  const [first, ...later] = failures?.counted ?? [];
  return first !== undefined && later.some(({ endMs }) => endMs - first.startMs >= CRASH_LOOP_MS);
}

function lastingTasks({ TaskStates }: Allocation, group: JsonObject): TaskState[] {
  const specs = named(group, 'Tasks');
  return Object.entries(TaskStates ?? {}).flatMap(([name, state]) => (isLasting(specs.get(name)) ? [state] : []));
}

function isRunning(allocation: Allocation, group: JsonObject): boolean {
  const tasks = lastingTasks(allocation, group);
  const areUp = tasks.length > 0 && tasks.every(({ State }) => State === 'running');
  return allocation.ClientStatus === 'running' && areUp && !hasFailed(allocation);
}

/** The check that does not pass, or why that is not known. */
function badCheck(
  { ID, DeploymentStatus }: Allocation,
  group: JsonObject,
  { checks }: JobState,
): Check | string | undefined {
  if (countChecks(group) === 0) return undefined;
  const results = checks[ID] ?? [];
  if (typeof results !== 'string' && results.length > 0) {
    const bad = results.filter(({ Status, Mode }) => Status !== 'success' && Mode !== 'readiness');
    return bad.find(({ Status }) => Status === 'failure') ?? bad[0];
  }
  if (DeploymentStatus?.Healthy) return undefined;
  return typeof results === 'string' ? `its checks cannot be read: ${results}` : 'its checks have not begun';
}

/** Goes by the policy, since the evaluation that replaces a failed allocation may not exist yet. */
function willBeReplaced({ RescheduleTracker, ModifyTime }: Allocation, group: JsonObject, { job }: JobState): boolean {
  if (isOnEveryNode(job)) return false;
  const policy = group.ReschedulePolicy;
  const isRecent = ({ RescheduleTime }: { RescheduleTime: number }): boolean =>
    (ModifyTime - RescheduleTime) / 1e6 < durationMs(policy, 'Interval');
  const used = (RescheduleTracker?.Events ?? []).filter(isRecent).length;
  return field(policy, 'Unlimited') === true || used < Number(field(policy, 'Attempts') ?? 0);
}
