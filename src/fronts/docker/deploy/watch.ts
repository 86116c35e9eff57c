// Follows one service until the spec that the command stored is running, or has failed.
// UpdateStatus is absent on a first deploy, is cleared by any edit, says `completed` of a rollout that was told to
// continue past failures, and can be wrong after quick rollbacks. So it can delay or fail a rollout, but only the spec
// and the tasks can make one healthy.
import { same } from '../../../guard/compare.ts';
import { equal, field, type Json, type JsonObject } from '../../../json/value.ts';
import type { Change, Failure, Watch } from '../../../release/contract.ts';
import { without } from '../predict-stored.ts';
import { SERVICE } from '../shapes.ts';
import type { Service, Task } from './daemon.ts';
import { constraintsOf, eligibleNodes, isGlobal, meets } from './placement.ts';
import type { Reading, Readings } from './readings.ts';
import type { Update } from './steps.ts';

/** Swarm's own, for a service that sets no `monitor`. */
const DEFAULT_MONITOR_MS = 5_000;
/** Swarm starts a stack's services in no order, so a task may fail once or twice while what it needs comes up. */
const CRASH_LOOP_FAILURES = 3;
const WANTED_STATES = new Set(['ready', 'running', 'complete']);
const ENDED_STATES = new Set(['complete', 'shutdown', 'failed', 'rejected', 'remove', 'orphaned']);

export interface Expectation {
  readonly id: string;
  readonly stored: JsonObject;
  /** The writes that led to it, oldest first. A service that was only created has none. */
  readonly updates: readonly Pick<Update, 'before' | 'stored' | 'tasks'>[];
}

/** Without a state, the rollout goes on. */
export type Judgement = { readonly state?: 'healthy' | Failure; readonly detail: string };

export function followRollout(readings: Readings, expected: Expectation): Pick<Change, 'watch'> {
  const judge = new RolloutJudge(expected);
  const look: Watch['look'] = async (_excused, signal) => {
    const { state, detail } = judge.judge(await readings.next(expected.id, signal));
    return state ? { state, detail } : { state: 'starting', detail, progress: 0, allowanceMs: 0, isTroubled: false };
  };
  return { watch: { look, pause: () => Promise.resolve() } };
}

export class RolloutJudge {
  readonly #expected: Expectation;
  /** The tasks of the expected spec that have failed. Swarm keeps only the last few. */
  readonly #failed = new Map<string, Task>();
  /** The managers' clock is at least this far ahead of our monotonic one. */
  #clockOffsetMs = Number.NEGATIVE_INFINITY;

  constructor(expected: Expectation) {
    this.#expected = expected;
  }

  judge(reading: Reading): Judgement {
    const { service, tasks } = reading;
    if (!service) return { state: 'replaced', detail: 'another writer removed it' };
    for (const task of tasks) {
      if (hasFailed(task) && isOfRelease(task, service, this.#expected.stored)) this.#failed.set(task.ID, task);
    }
    const failures = this.#newFailures();
    const error = failures.map(errorOf).at(-1) ?? '';
    const fate = fateOfSpec(service, this.#expected);
    if (fate === 'replaced') return { state: fate, detail: 'another writer changed what it runs' };
    const { State: state = '', Message: message = '' } = service.UpdateStatus ?? {};
    if (fate === 'rolled back') return { state: fate, detail: error || message };
    if (state.endsWith('paused')) return { state: 'paused', detail: error || message };

    const { wanted, current, outdated, places } = this.#sortTasks(service, reading);
    const isJob = service.JobStatus !== undefined;
    const up = current.filter((task) => isDone(task) || (!isJob && isRunning(task)));
    const count = `${up.length} of ${wanted} ${isJob || (up.length > 0 && up.every(isDone)) ? 'completed' : 'running'}`;
    const obstacle = current.find((task) => !up.includes(task) && task.Status.Err)?.Status.Err ?? error;
    const surplus = current.filter((task) => !isDone(task)).length > wanted;
    const isUp = up.length >= wanted && outdated === 0 && !surplus;
    const tally = outdated > 0 ? `${count}, ${outdated} outdated` : count;
    const progress = { detail: !isUp && obstacle ? `${tally}; ${obstacle}` : tally };
    const now = this.#clusterTime(service, reading);

    // Swarm may yet pause or roll back. It never ends the rollback of a job, or of a global service with no task.
    if ((state === 'updating' || state === 'rollback_started') && !isJob && wanted > 0) return progress;
    if (isUp && up.every((task) => isDone(task) || now - Date.parse(task.UpdatedAt) >= this.#proofMs(task, service))) {
      const note = wanted === 0 && isGlobal(service.Spec) ? 'no node meets its constraints' : count;
      return { state: 'healthy', detail: note };
    }
    for (const failure of isUp ? [] : failures.toReversed()) {
      const place = placeOf(failure, service);
      if (up.some((task) => placeOf(task, service) === place)) continue;
      const times = failures.filter((other) => placeOf(other, service) === place).length;
      if (times >= CRASH_LOOP_FAILURES) return { state: 'failed', detail: `${errorOf(failure)}, ${times} times` };
      // Swarm creates the next task in the same write that gives up on the failed one.
      const isGivenUp = tasks.some(({ ID, DesiredState }) => ID === failure.ID && DesiredState === 'shutdown');
      if (isGivenUp && !places.has(place)) return { state: 'failed', detail: errorOf(failure) };
    }
    return progress;
  }

  /** Those that had not ended before the command wrote, oldest first. */
  #newFailures(): Task[] {
    const earlier = this.#expected.updates.at(-1)?.tasks ?? [];
    const old = new Set(earlier.filter(({ Status }) => ENDED_STATES.has(Status.State)).map(({ ID }) => ID));
    const failures = [...this.#failed.values()].filter(({ ID }) => !old.has(ID));
    return failures.sort((a, b) => Date.parse(a.UpdatedAt) - Date.parse(b.UpdatedAt));
  }

  /** Of the tasks that Swarm wants, those that have the service's spec, at most one to a place, and how many do not. */
  #sortTasks(service: Service, { tasks, nodes }: Reading): SortedTasks {
    const { Spec, JobStatus, UpdateStatus } = service;
    const constraints = constraintsOf(Spec.TaskTemplate);
    const eligible = isGlobal(Spec) ? eligibleNodes(nodes, constraints).map(({ ID }) => ID) : undefined;
    const oldestFirst = tasks.toSorted((a, b) => Date.parse(a.CreatedAt) - Date.parse(b.CreatedAt));
    const newest = new Map(oldestFirst.map((task) => [placeOf(task, service), task]));
    // Swarm gives up a task that is done, but it stands for its place until another comes.
    const stands = (task: Task): boolean => isDone(task) && newest.get(placeOf(task, service)) === task;
    const live = oldestFirst.filter(
      (task) =>
        (WANTED_STATES.has(task.DesiredState) || stands(task)) &&
        isOfThisRun(task, service) &&
        (!eligible || eligible.includes(task.NodeID ?? '')),
    );
    // A task does not show its ports, so after they have changed only Swarm can vouch for one from before.
    const withOldPorts = UpdateStatus?.CompletedAt ? [] : this.#expected.updates.filter(changesPorts);
    const old = new Set(withOldPorts.flatMap((update) => update.tasks.map(({ ID }) => ID)));
    // Swarm keeps a task whose placement alone has changed, if its node still qualifies.
    const isPlaced = (task: Task): boolean =>
      equal(constraintsOf(task.Spec), constraints) ||
      constraints.length === 0 ||
      nodes.some((node) => node.ID === task.NodeID && meets(node, constraints));
    const isCurrent = (task: Task): boolean => runs(task, Spec.TaskTemplate) && isPlaced(task) && !old.has(task.ID);
    const asked = JobStatus ? ['ReplicatedJob', 'TotalCompletions'] : ['Replicated', 'Replicas'];
    return {
      wanted: eligible?.length ?? Number(field(Spec, 'Mode', ...asked) ?? 1),
      current: [...new Map(live.filter(isCurrent).map((task) => [placeOf(task, service), task])).values()],
      outdated: live.filter((task) => !isCurrent(task) && !isDone(task)).length,
      places: new Set(live.map((task) => placeOf(task, service))),
    };
  }

  /** How long a task must have run. Swarm waits as long before it calls a rollout complete. */
  #proofMs(task: Task, service: Service): number {
    const { Spec, UpdateStatus } = service;
    const config = UpdateStatus?.State?.startsWith('rollback') ? Spec.RollbackConfig : Spec.UpdateConfig;
    const monitorMs = Number(field(config, 'Monitor') ?? 0) / 1e6 || DEFAULT_MONITOR_MS;
    const followsFailure = [...this.#failed.values()].some(
      (failure) => placeOf(failure, service) === placeOf(task, service),
    );
    return followsFailure ? Math.max(monitorMs, DEFAULT_MONITOR_MS) : monitorMs;
  }

  /** A time by the managers' clock at which the tasks were still as they were read. Our wall clock plays no part. */
  #clusterTime(service: Service, { tasks, startedAt, endedAt }: Reading): number {
    const latest = tasks.reduce(
      (max, task) => Math.max(max, Date.parse(task.UpdatedAt)),
      Date.parse(service.UpdatedAt),
    );
    this.#clockOffsetMs = Math.max(this.#clockOffsetMs, latest - endedAt);
    return Math.max(latest, startedAt + this.#clockOffsetMs);
  }
}

interface SortedTasks {
  readonly wanted: number;
  readonly current: readonly Task[];
  readonly outdated: number;
  /** The places that have a task, current or not. */
  readonly places: ReadonlySet<string>;
}

/** Undefined while the service runs what the command stored. Another's scale, labels or restart do not change that. */
function fateOfSpec(service: Service, { stored, updates }: Expectation): 'rolled back' | 'replaced' | undefined {
  const { Spec } = service;
  if (equal(Spec, stored)) return undefined;
  if (wentBack(service) && updates.some(({ before }) => equal(Spec, before))) return 'rolled back';
  return sameWorkload(Spec, stored) ? undefined : 'replaced';
}

/** Swarm's own rollback leaves no previous spec, whatever becomes of the status. */
export function wentBack({ PreviousSpec, UpdateStatus }: Service): boolean {
  return !PreviousSpec || Boolean(UpdateStatus?.State?.startsWith('rollback'));
}

/** The CLI sorts mounts and adds `:latest` whenever it edits a service, so the specs are compared by meaning. */
function sameWorkload(a: JsonObject, b: JsonObject): boolean {
  const workload = ({ TaskTemplate = null, EndpointSpec, Networks }: JsonObject): Json => ({
    TaskTemplate: without(TaskTemplate, ['ForceUpdate']),
    EndpointSpec,
    Networks,
  });
  return same(workload(a), workload(b), SERVICE);
}

function changesPorts({ before, stored }: Pick<Update, 'before' | 'stored'>): boolean {
  const endpoint = (spec: Json): Json => [
    field(spec, 'EndpointSpec', 'Mode') ?? 'vip',
    field(spec, 'EndpointSpec', 'Ports') ?? [],
  ];
  return !equal(endpoint(before), endpoint(stored));
}

/** Whether a task was made from this template, wherever it was placed. A task's spec does not name its runtime. */
export function runs(task: Task, template: Json | undefined): boolean {
  const essence = (spec: Json): Json => without(without(spec, ['Placement']), ['Runtime']);
  return equal(essence(task.Spec), essence(template ?? null));
}

/** After another's edit or restart, the release goes on under the service's current template. */
function isOfRelease(task: Task, service: Service, stored: JsonObject): boolean {
  const isEdited = sameWorkload(service.Spec, stored) && runs(task, service.Spec.TaskTemplate);
  return isOfThisRun(task, service) && (isEdited || runs(task, stored.TaskTemplate));
}

function isOfThisRun({ JobIteration }: Task, { JobStatus }: Service): boolean {
  return (JobIteration?.Index ?? 0) === (JobStatus?.JobIteration?.Index ?? 0);
}

function isRunning({ Status, DesiredState }: Task): boolean {
  return Status.State === 'running' && DesiredState === 'running';
}

/** It exited with 0, and was meant to: it is a job's, or its service restarts no such task. */
function isDone({ Status, Spec, JobIteration }: Task): boolean {
  const restartsAlways = (field(Spec, 'RestartPolicy', 'Condition') ?? 'any') === 'any';
  return Status.State === 'complete' && (JobIteration !== undefined || !restartsAlways);
}

export function hasFailed(task: Task): boolean {
  const { State } = task.Status;
  return State === 'failed' || State === 'rejected' || (State === 'complete' && !isDone(task));
}

export function errorOf({ Status }: Task): string {
  return Status.Err ?? (Status.State === 'complete' ? 'task: exited with 0' : `task: ${Status.State}`);
}

/** A slot, or a global service's node. A job counts its slots from 0, which the daemon leaves out. */
function placeOf({ Slot = 0, NodeID = '' }: Task, { Spec }: Service): string {
  return isGlobal(Spec) ? NodeID : String(Slot);
}
