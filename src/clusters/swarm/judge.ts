// Says from one reading after another whether the spec that the command stored runs, or has failed. It reads nothing.
// UpdateStatus is absent on a first deploy, is cleared by any edit, says `completed` of a rollout that was told to
// continue past failures, and `paused` of a migration that succeeded. So only the spec and the tasks decide.
import { equal, type JsonObject } from '../../json/value.ts';
import type { Failure, Finding } from '../../release/contract.ts';
import { commandForMore, describeFailure, errorOf } from './causes.ts';
import type { Service, Task } from './daemon.ts';
import { Failures, willNotRestart } from './failures.ts';
import { describeReplacement, fateOf, runsTheSame } from './fate.ts';
import { checkAllowanceMs, History, type Run, wasStoppedByCheck } from './history.ts';
import { whyNowhere } from './placement.ts';
import { type Place, placesOf } from './places.ts';
import type { Reading } from './readings.ts';
import { handoverMs, isGlobal, isJob, monitorMs, restartCondition, restartDelayMs } from './specs.ts';
import {
  isActive,
  isDraining,
  isOfThisRun,
  isRunning,
  isUnplaced,
  LAST_STAGE,
  placeOf,
  reportLagMs,
  runs,
  stageOf,
} from './tasks.ts';
import { awaitsUpdater, configOf, hasReacted, isPaused, isRolling, mayRollBack } from './update-status.ts';
import type { Update } from './update.ts';
import { declaredIn, labelledAs, WAIT_LABEL, type Workload, workloadOf } from './workload.ts';

export interface Expectation {
  readonly stored: JsonObject;
  /** The writes that led to it, oldest first. A service that was only created has none. */
  readonly updates: readonly Pick<Update, 'before' | 'stored' | 'tasks' | 'wasDown'>[];
  /** Known if an undo stored the spec. */
  readonly workload?: Workload;
}

/** A reading of a service that is there, with its tasks sorted. */
interface Scene extends Reading {
  readonly service: Service;
  readonly wanted: number;
  readonly places: readonly Place[];
  /** By the managers' clock. */
  readonly now: number;
}

export class RolloutJudge {
  readonly #expected: Expectation;
  readonly #earlier: readonly Task[];
  readonly #history = new History();
  readonly #failures: Failures;
  /** The managers' clock is at least this far ahead of our monotonic one. */
  #clockOffsetMs = Number.NEGATIVE_INFINITY;
  #writtenAt: number | undefined;
  #workload: Workload;
  #wasStuck = false;

  constructor(expected: Expectation) {
    const last = expected.updates.at(-1);
    this.#expected = expected;
    this.#earlier = expected.updates[0]?.tasks ?? [];
    this.#failures = new Failures(last?.tasks ?? [], last?.wasDown ?? false);
    this.#history.note(this.#earlier, {}, 0);
    this.#workload = this.#classify();
  }

  /** As far as the readings so far show. */
  get workload(): Workload {
    return this.#workload;
  }

  get lastFailure(): Task | undefined {
    return this.#failures.latest?.task;
  }

  judge(reading: Reading, excused: boolean): Finding {
    const { service, tasks, nodes, checks } = reading;
    const { stored, updates } = this.#expected;
    if (this.#workload === 'unwatched') return { state: 'healthy', detail: 'stored, and not watched', isFinal: true };
    if (!service) return { state: 'replaced', detail: 'another writer removed it' };
    const now = this.#clusterTime(service, reading);
    this.#writtenAt ??= Date.parse(service.UpdatedAt);
    this.#history.note(tasks, checks, now);
    this.#workload = this.#classify();
    const failed = this.#history.all().filter((run) => this.#hasFailed(run) && isOfRelease(run.task, service, stored));
    this.#failures.update(failed, service, excused);

    const earlierSpecs = updates.map(({ before }) => before);
    const fate = fateOf(service, stored, earlierSpecs);
    if (fate === 'replaced') return { state: fate, detail: describeReplacement(service, stored) };
    const scene = { ...reading, service, now, ...placesOf(service, tasks, nodes, updates) };
    if (fate === 'rolled back') return this.#afterRollback(scene);
    if (scene.wanted === 0 && isGlobal(service.Spec)) return this.#withoutNodes(scene);
    return this.#workload === 'one-shot' ? this.#judgeOneShot(scene) : this.#judgeServer(scene);
  }

  #judgeServer(scene: Scene): Finding {
    const { service, wanted, places, now } = scene;
    const up = places.filter(({ current }) => current && isRunning(current));
    const outdated = places.reduce((sum, place) => sum + place.outdated, 0);
    const hasLasted = (place: Place): boolean =>
      now - Date.parse(place.current?.UpdatedAt ?? '') >= this.#proofMs(place, service);
    const proven = up.filter(hasLasted);
    const count = `${up.length} of ${wanted} running`;
    const isExact = places.filter(({ current }) => current).length === wanted && outdated === 0;
    if (isExact && proven.length === wanted && (!isRolling(service) || wanted === 0)) {
      const drains = scene.tasks.some((task) => isDraining(task, now) && !runs(task, service.Spec.TaskTemplate));
      return { state: 'healthy', detail: count, isDraining: drains || undefined };
    }

    // Swarm restarts the tasks of a paused rollout, but replaces no further task.
    const isLeftBehind = ({ id, current, outdated: left }: Place): boolean =>
      left > 0 && (!current || this.#failures.in(id).length > 0);
    const open = places.filter((place) => !proven.includes(place) && (!isExact || place.current));
    return (
      this.#failureIn(open, scene) ??
      this.#pauseIf(places.some(isLeftBehind), scene) ??
      this.#underWay(outdated > 0 ? `${count}, ${outdated} outdated` : count, proven, scene)
    );
  }

  #judgeOneShot(scene: Scene): Finding {
    const { service, wanted, places, now } = scene;
    // A task that Swarm starts after one has completed is the schedule's next run, and no part of this deploy.
    const repeats = !isJob(service.Spec) && restartCondition(service.Spec.TaskTemplate) === 'any';
    const done = places.filter(({ current, ended }) => ended && this.#isDone(ended) && (repeats || !current));
    const open = places.filter((place) => !done.includes(place));
    const count = `${done.length} of ${wanted} completed`;
    if (open.some((place) => place.current && isActive(place.current) && !this.#failures.loopIn(place))) {
      const isGuess = !declaredIn(service.Spec);
      return {
        state: 'running',
        detail: isGuess ? `${count}; if it is a server, label it ${WAIT_LABEL}=healthy` : count,
      };
    }
    if (done.length >= wanted) {
      const isOld = done.some(({ ended }) => ended && this.#failures.isOld(ended));
      const mayRunAgain = mayRollBack(service) || (isOld && !hasReacted(service, now));
      return mayRunAgain ? this.#underWay(count, done, scene) : { state: 'healthy', detail: count, isFinal: true };
    }
    const advice = `${count}, and Swarm stops a rollout when a task ends; set update_config.failure_action to continue`;
    const isLeftBehind = open.some(({ current, ended }) => !current && !ended);
    return (
      this.#failureIn(open, scene) ?? this.#pauseIf(isLeftBehind, scene, advice) ?? this.#underWay(count, done, scene)
    );
  }

  /** Under `failure_action: rollback`, Swarm takes even a migration's success for a failure. */
  #afterRollback(scene: Scene): Finding {
    const { service, tasks, wanted, now } = scene;
    if (this.#workload === 'one-shot') {
      const own = this.#history.all().filter(({ task }) => runs(task, this.#expected.stored.TaskTemplate));
      const done = own.filter(({ task }) => this.#isDone(task) && !this.#failures.isOld(task));
      const count = new Set(done.map(({ task }) => placeOf(task, service))).size;
      const detail = `${count} of ${wanted} completed, and Swarm then ran its earlier spec (failure_action: rollback)`;
      if (tasks.some(isActive) || isRolling(service) || !hasReacted(service, now)) return { state: 'running', detail };
      if (count >= wanted) return { state: 'healthy', detail, isFinal: true };
    }
    return this.#failure('rolled back', scene);
  }

  /** A global service may be meant for a kind of node that this cluster lacks, but then it never ran here. */
  #withoutNodes(scene: Scene): Finding {
    const { service, nodes } = scene;
    const { before = service.Spec } = this.#expected.updates[0] ?? {};
    const isUnchanged = equal(before, service.Spec);
    const hasRun = (task: Task): boolean => isUnchanged || isRunning(task) || this.#isDone(task);
    const { reason, isLasting, isMistake } = whyNowhere(nodes, service.Spec);
    const isUndo = this.#expected.workload !== undefined;
    if (isUndo || (!isMistake && !this.#earlier.some(hasRun))) return { state: 'healthy', detail: reason };
    const more = 'docker node ls';
    if (isLasting) return { state: 'failed', detail: `it runs nowhere: ${reason}`, more };
    return { state: 'starting', detail: reason, more, progress: 0, allowanceMs: 0, isTroubled: true };
  }

  #failureIn(open: readonly Place[], scene: Scene): Finding | undefined {
    const { service, now } = scene;
    const verdict = isPaused(service) ? 'paused' : 'failed';
    for (const place of open) {
      const loop = this.#failures.loopIn(place);
      if (loop) return this.#failure(verdict, scene, loop.at(-1), loop.length);
      const run = place.ended && this.#history.of(place.ended);
      if (!run || !this.#hasFailed(run) || !willNotRestart(place) || awaitsUpdater(service, run.task, now)) continue;
      if (!this.#failures.isOld(run.task) || hasReacted(service, now)) return this.#failure(verdict, scene, run);
    }
    return undefined;
  }

  /** The task that Swarm was creating as it paused may be missing from the first reading, so it takes two. */
  #pauseIf(isLeftBehind: boolean, scene: Scene, advice?: string): Finding | undefined {
    const wasStuck = this.#wasStuck;
    this.#wasStuck = isLeftBehind && isPaused(scene.service);
    if (!wasStuck || !this.#wasStuck) return undefined;
    const failure = this.#failure('paused', scene);
    return advice && !this.#failures.latest ? { ...failure, detail: advice } : failure;
  }

  #failure(state: Failure, { service, nodes }: Scene, run = this.#failures.latest, times = 1): Finding {
    const detail = run ? describeFailure(run, times, nodes) : (service.UpdateStatus?.Message ?? '');
    return { state, detail, more: commandForMore(service, run?.task) };
  }

  #underWay(count: string, passed: readonly Place[], { service, places, nodes, tasks }: Scene): Finding {
    const { TaskTemplate: template } = service.Spec;
    const open = places.filter((place) => !passed.includes(place));
    const coming = open.flatMap(({ current }) => current ?? []);
    const unplaced = coming.find(isUnplaced);
    const failure = open.flatMap(({ id }) => this.#failures.in(id)).at(-1);
    const obstacle = unplaced ? errorOf(unplaced) : failure && describeFailure(failure, 1, nodes);
    const longest = (lengths: number[]): number => lengths.reduce((most, length) => Math.max(most, length), 0);
    return {
      state: 'starting',
      detail: obstacle ? `${count}; ${obstacle}` : count,
      more: commandForMore(service, unplaced ?? failure?.task),
      progress: passed.length * (LAST_STAGE + 1) + coming.reduce((sum, task) => sum + stageOf(task), 0),
      allowanceMs:
        handoverMs(template, configOf(service)) +
        (failure ? restartDelayMs(template) : 0) +
        longest(coming.map((task) => checkAllowanceMs(this.#history.of(task)))) +
        longest([monitorMs(configOf(service)), ...open.map((place) => this.#proofMs(place, service))]),
      isTroubled: obstacle !== undefined,
      isDown: this.#workload !== 'one-shot' && !tasks.some(isRunning),
    };
  }

  #proofMs({ id, current }: Place, service: Service): number {
    return this.#failures.proofMs(id, Math.max(monitorMs(configOf(service)), current ? reportLagMs(current) : 0));
  }

  #classify(): Workload {
    const { stored, workload } = this.#expected;
    if (workload) return labelledAs(stored) === 'unwatched' ? 'unwatched' : workload;
    return workloadOf(stored, { history: this.#history, earlier: this.#earlier, writtenAt: this.#writtenAt ?? 0 });
  }

  #isDone(task: Task): boolean {
    if (this.#workload !== 'one-shot' || task.Status.State !== 'complete') return false;
    return !wasStoppedByCheck(this.#history.of(task), true);
  }

  #hasFailed({ task }: Run): boolean {
    const { State: state } = task.Status;
    return state === 'failed' || state === 'rejected' || (state === 'complete' && !this.#isDone(task));
  }

  /** A time by the managers' clock at which the tasks were still as they were read. Our wall clock plays no part. */
  #clusterTime(service: Service, { tasks, startedAt, endedAt }: Reading): number {
    const latest = [service, ...tasks].reduce((max, { UpdatedAt }) => Math.max(max, Date.parse(UpdatedAt)), 0);
    this.#clockOffsetMs = Math.max(this.#clockOffsetMs, latest - endedAt);
    return Math.max(latest, startedAt + this.#clockOffsetMs);
  }
}

/** After another's edit or restart, the release goes on under the service's current template. */
function isOfRelease(task: Task, service: Service, stored: JsonObject): boolean {
  const isEdited = (): boolean => runs(task, service.Spec.TaskTemplate) && runsTheSame(service.Spec, stored);
  return isOfThisRun(task, service) && (runs(task, stored.TaskTemplate) || isEdited());
}
