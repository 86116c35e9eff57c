// The failed tasks of one release of a service: which of them count against it, and what a later task must outlast.
import { STALL_MS } from '../../release/verdicts.ts';
import type { Service, Task } from './daemon.ts';
import { lengthOf, type Run } from './history.ts';
import type { Place } from './places.ts';
import { restartDelayMs } from './specs.ts';
import { hasEnded, isRunning, placeOf } from './tasks.ts';

/** Swarm starts a stack's services in no order, so a task may fail once or twice while what it needs comes up. */
const CRASH_LOOP_FAILURES = 3;
/** After a failure, the next task must outlast the longest failed run by this much, or by its `monitor`. */
const MIN_MARGIN_MS = 5_000;

export class Failures {
  readonly #old: ReadonlySet<string>;
  readonly #wasDown: boolean;
  readonly #excused = new Set<string>();
  #all: readonly Run[] = [];
  #byPlace = new Map<string, Run[]>();
  #fresh: readonly Run[] = [];

  /** `earlier` are the tasks from before the write. Their failures matter only if the service had not got over them. */
  constructor(earlier: readonly Task[], wasDown: boolean) {
    this.#old = new Set(earlier.filter(hasEnded).map(({ ID }) => ID));
    this.#wasDown = wasDown;
  }

  /** Takes every failed run of the release so far, oldest first. */
  update(failed: readonly Run[], service: Service, excused: boolean): void {
    const known = new Set(this.#all);
    this.#all = failed.filter(({ task }) => this.#wasDown || !this.isOld(task));
    this.#fresh = this.#all.filter((run) => !known.has(run) && run.runningSince !== undefined);
    this.#byPlace = new Map();
    for (const run of this.#all) {
      const place = placeOf(run.task, service);
      this.#byPlace.set(place, [...this.in(place), run]);
      if (excused) this.#excused.add(run.task.ID);
    }
  }

  get latest(): Run | undefined {
    return this.#all.at(-1);
  }

  isOld({ ID }: Task): boolean {
    return this.#old.has(ID);
  }

  in(place: string): Run[] {
    return this.#byPlace.get(place) ?? [];
  }

  /** The failures in this place that count against the release, if they are enough to call it a crash loop. */
  loopIn({ id, current }: Place): Run[] | undefined {
    const counted = this.in(id).filter(({ task }) => !this.isOld(task) && !this.#excused.has(task.ID));
    // A task that runs may be the one that lasts, but with quick restarts no reading would ever find the place empty.
    const mayLast = current && isRunning(current) && !counted.some((run) => this.#fresh.includes(run));
    return counted.length >= CRASH_LOOP_FAILURES && !mayLast ? counted : undefined;
  }

  /** How long a task in this place must have run to pass. */
  proofMs(place: string, monitorMs: number): number {
    const failed = this.in(place);
    if (failed.length === 0) return monitorMs;
    // A task that served for days before it failed says nothing of how long a crash takes to come.
    const lengths = failed.map(lengthOf).filter((lengthMs) => lengthMs <= STALL_MS);
    return Math.max(0, ...lengths) + Math.max(monitorMs, MIN_MARGIN_MS);
  }
}

/** Swarm creates the next task in the same write that gives up on a failed one. A restart in hours is as good as none. */
export function willNotRestart({ current, ended }: Place): boolean {
  // A job's task that its health check stopped is `complete`, and Swarm is content with that.
  if (ended?.DesiredState === 'complete') return ended.Status.State === 'complete';
  if (ended?.DesiredState !== 'shutdown') return false;
  return !current || (current.DesiredState === 'ready' && restartDelayMs(ended.Spec) > STALL_MS);
}
