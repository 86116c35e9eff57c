// Whether a service is meant to keep running or to run to an end. Only a job's spec says so; for the rest, tasks show it.
import { field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import { LONG_WAIT_MS } from '../../release/verdicts.ts';
import type { Task } from './daemon.ts';
import { hasCheck, type History, lengthOf, type Run, wasStoppedByCheck } from './history.ts';
import { isJob, isScheduled, mayComplete, restartCondition } from './specs.ts';
import { isRunning, runs } from './tasks.ts';

export const WAIT_LABEL = 'specgate.wait';
/** swarm-cronjob starts such a service on a schedule, by raising its count from 0. */
const CRON_LABEL = 'swarm.cronjob.enable';

/** `undecided` is judged as long-running, but is never stopped or started, since it may be a migration. */
export type Workload = 'long-running' | 'one-shot' | 'unwatched' | 'undecided';

const LABELLED = new Map<Json | undefined, Workload>([
  ['healthy', 'long-running'],
  ['complete', 'one-shot'],
  ['none', 'unwatched'],
]);

export function labelOf(spec: Json | undefined, name: string): Json | undefined {
  return labelsOf(spec)
    .map((each) => each[name])
    .find((value) => value !== undefined);
}

/** The service's own, and then its containers'. */
export function labelsOf(spec: Json | undefined): JsonObject[] {
  return [field(spec, 'Labels'), field(spec, 'TaskTemplate', 'ContainerSpec', 'Labels')].filter(isObject);
}

export function labelledAs(spec: Json | undefined): Workload | undefined {
  return LABELLED.get(labelOf(spec, WAIT_LABEL));
}

export function hasBadLabel(spec: Json | undefined): boolean {
  // A stack file's `specgate.wait: ${KIND}` is empty when the variable is not set.
  return Boolean(labelOf(spec, WAIT_LABEL)) && !labelledAs(spec);
}

export function isCronJob(spec: Json): boolean {
  return labelOf(spec, CRON_LABEL) === 'true';
}

/** What the spec alone says. Undefined if it takes the tasks to tell. */
export function declaredIn(spec: JsonObject): Workload | undefined {
  const labelled = labelledAs(spec);
  if (labelled) return labelled;
  if (isJob(spec) || isCronJob(spec)) return 'one-shot';
  const ports = field(spec, 'EndpointSpec', 'Ports');
  return !mayComplete(spec.TaskTemplate) || (Array.isArray(ports) && ports.length > 0) ? 'long-running' : undefined;
}

export interface Evidence {
  readonly history: History;
  /** The service's tasks before the command wrote to it, and when that was by the managers' clock. */
  readonly earlier: readonly Task[];
  readonly writtenAt: number;
}

export function workloadOf(spec: JsonObject, { history, earlier, writtenAt }: Evidence): Workload {
  const declared = declaredIn(spec);
  if (declared) return declared;
  const all = history.all();
  const own = all.filter(({ task }) => runs(task, spec.TaskTemplate));
  if (forerunnersOf(own, all).some(endedByItself)) return 'one-shot';

  const wereRunning = earlier.filter(isRunning).map((task) => history.of(task));
  const isLongLived = ({ runningSince = writtenAt }: Run): boolean =>
    writtenAt - runningSince > LONG_WAIT_MS && !isScheduled(spec.TaskTemplate);
  // A server whose new release exits with 0 at once is broken, and has not become a migration.
  const wasServing = wereRunning.some((run) => isLongLived(run) || [run, ...own].some(hasCheck));
  if (!wasServing && own.some(endedByItself)) return 'one-shot';
  return restartCondition(spec.TaskTemplate) === 'none' && wereRunning.length === 0 ? 'undecided' : 'long-running';
}

/** The tasks of the spec before this one. A spec that only failed shows nothing of what a service is for. */
function forerunnersOf(own: readonly Run[], all: readonly Run[]): Run[] {
  const createdAt = ({ task }: Run): number => Date.parse(task.CreatedAt);
  // After an undo the spec is older than the release that was undone, whose tasks are no forerunners.
  const since = own.reduce((first, run) => Math.min(first, createdAt(run)), Infinity);
  const older = all.filter((run) => createdAt(run) < since);
  const siblingsOf = ({ task }: Run): Run[] => older.filter((other) => runs(other.task, task.Spec));
  const hasFailed = ({ task }: Run): boolean => task.Status.State === 'failed' || task.Status.State === 'rejected';
  // A task that was shut down may have been only a restart that was waiting for its delay.
  const hasRun = (run: Run): boolean => {
    if (hasFailed(run)) return false;
    if (run.task.Status.State === 'complete' || run.runningSince !== undefined) return true;
    return run.task.Status.ContainerStatus !== undefined && !siblingsOf(run).some(hasFailed);
  };
  const last = older.findLast(hasRun);
  return last ? siblingsOf(last) : [];
}

/** A server too exits with 0 when its host shuts down, but it has then run for longer than a one-shot is given. */
function endedByItself(run: Run): boolean {
  const { Status, Spec } = run.task;
  if (Status.State !== 'complete' || !mayComplete(Spec) || wasStoppedByCheck(run, false)) return false;
  return isScheduled(Spec) || lengthOf(run) < LONG_WAIT_MS;
}
