// What one task's fields mean.
import { equal, field, type Json } from '../../json/value.ts';
import { without } from './predict-stored.ts';
import type { Service, Task } from './daemon.ts';
import { isGlobal, monitorMs } from './specs.ts';

/** A worker may take an hour to stop, and a task on a lost node shows as running for two days. Neither is waited out. */
const MAX_DRAIN_MS = 30_000;

/** In the order in which a task passes through them. */
const LIVE_STATES = [
  'new',
  'allocated',
  'pending',
  'assigned',
  'accepted',
  'preparing',
  'ready',
  'starting',
  'running',
];

/** From 1 for a new task up to one that runs. 0 for a task that has ended. */
export function stageOf({ Status }: Task): number {
  return LIVE_STATES.indexOf(Status.State) + 1;
}

export const LAST_STAGE = LIVE_STATES.length;

export function hasEnded(task: Task): boolean {
  return stageOf(task) === 0;
}

/** Swarm has not given it up. It may be waiting for a restart's delay, or for the task that it replaces to stop. */
export function isWanted(task: Task): boolean {
  return task.DesiredState === 'ready' || isReleased(task);
}

/** It runs, or will as soon as its node has it ready. */
export function isActive(task: Task): boolean {
  return isReleased(task) && !hasEnded(task) && !isUnplaced(task);
}

export function isRunning(task: Task): boolean {
  return isReleased(task) && task.Status.State === 'running';
}

/** Swarm has lately told it to stop, and it still runs. `now` is by the managers' clock. */
export function isDraining(task: Task, now: number): boolean {
  return !isWanted(task) && task.Status.State === 'running' && now - Date.parse(task.UpdatedAt) < MAX_DRAIN_MS;
}

/**
 * How late the news of a running task's crash may come. A busy node reports late, and a short `monitor` is over by then.
 * In measurements that took up to half as long as the task's start. Swarm's default `monitor` is the most that is allowed.
 */
export function reportLagMs(task: Task): number {
  const startMs = isRunning(task) ? Date.parse(task.UpdatedAt) - Date.parse(task.CreatedAt) : 0;
  return Math.min(startMs, monitorMs(undefined));
}

export function isUnplaced({ Status }: Task): boolean {
  return Status.State === 'pending' && Boolean(Status.Err);
}

function isReleased({ DesiredState }: Task): boolean {
  return DesiredState === 'running' || DesiredState === 'complete';
}

/** A slot, or a global service's node. A job counts its slots from 0, which the daemon leaves out. */
export function placeOf({ Slot = 0, NodeID = '' }: Task, { Spec }: Service): string {
  return isGlobal(Spec) ? NodeID : String(Slot);
}

/** Each write to a job starts a new run of it. */
export function isOfThisRun({ JobIteration }: Task, { JobStatus }: Service): boolean {
  return (JobIteration?.Index ?? 0) === (JobStatus?.JobIteration?.Index ?? 0);
}

/** Whether a task was made from this template, wherever it was placed. A task's spec does not name its runtime. */
export function runs(task: Task, template: Json | undefined): boolean {
  const ignored = ['Placement', 'Runtime', ...(hasImpliedNetworks(task, template) ? ['Networks'] : [])];
  const essence = (spec: Json): Json => ignored.reduce((rest, name) => without(rest, [name]), spec);
  return equal(essence(task.Spec), essence(template ?? null));
}

/** Docker 29 shows networks that were given at the top of a spec in its template, but not in its tasks' specs. */
function hasImpliedNetworks({ Spec, NetworksAttachments = [] }: Task, template: Json | undefined): boolean {
  const networks = field(template, 'Networks');
  if (Spec.Networks || !Array.isArray(networks)) return false;
  return networks.every((each) => NetworksAttachments.some(({ Network }) => Network.ID === field(each, 'Target')));
}

export function oldestFirst(tasks: readonly Task[]): Task[] {
  return tasks.toSorted((a, b) => Date.parse(a.CreatedAt) - Date.parse(b.CreatedAt));
}
