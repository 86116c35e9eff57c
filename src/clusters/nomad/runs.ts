// Reads a task's events as runs: when each began and ended, and whether it failed. Nomad keeps the last ten events.
import type { JsonObject } from '../../json/value.ts';
import { type Job, named } from './job.ts';
import type { Allocation, TaskEvent } from './reading.ts';
import { isBatch, isLasting } from './spec.ts';

/** The events that end a try before its task has started. */
const CANNOT_START = /^(Driver Failure|Setup Failure|Failed Validation|Failed Artifact Download|Task hook failed)$/;

export interface Run {
  readonly allocation: Allocation;
  readonly task: string;
  /** By the node's clock. Absent if the task did not start, or that event has gone. */
  readonly startMs?: number;
  /** Absent while it runs. */
  readonly endMs?: number;
  /** The event that shows why it failed. */
  readonly failure?: TaskEvent;
  /** It exited with 0, and nobody had asked it to. */
  readonly isCompleted?: boolean;
}

export type FailedRun = Run & { readonly endMs: number; readonly failure: TaskEvent };

export function runsOf(allocation: Allocation, job: Job, mayComplete = isBatch(job)): Run[] {
  const tasks = named(named(job.spec, 'TaskGroups').get(allocation.TaskGroup), 'Tasks');
  const mustLast = (task: JsonObject | undefined): boolean => isLasting(task) && !mayComplete;
  return Object.entries(allocation.TaskStates ?? {}).flatMap(([task, { Events }]) =>
    runsIn(Events ?? [], mustLast(tasks.get(task))).map((run) => ({ ...run, allocation, task })),
  );
}

function runsIn(events: readonly TaskEvent[], mustLast: boolean): Omit<Run, 'allocation' | 'task'>[] {
  const runs: Omit<Run, 'allocation' | 'task'>[] = [];
  let startMs: number | undefined;
  // A task that Nomad stops also ends with an exit code, which then says nothing about the task.
  let isPrompted = false;
  const end = (event: TaskEvent, isFailure: boolean, isCompleted = false): void => {
    runs.push({ startMs, endMs: event.Time / 1e6, failure: isFailure ? event : undefined, isCompleted });
    startMs = undefined;
  };
  for (const [at, event] of events.entries()) {
    const { Type, ExitCode, FailsTask, DisplayMessage } = event;
    if (Type === 'Started') {
      startMs = event.Time / 1e6;
      isPrompted = false;
    } else if (Type === 'Restart Signaled' || Type === 'Killing') {
      end(event, FailsTask || DisplayMessage.startsWith('healthcheck:'));
      isPrompted = true;
    } else if (Type === 'Terminated' && !isPrompted) {
      // The event before the oldest one is gone, and may have been a prompt.
      if (at > 0) end(event, ExitCode !== 0 || mustLast, ExitCode === 0);
    } else if (CANNOT_START.test(Type)) end(event, true);
  }
  return startMs === undefined ? runs : [...runs, { startMs }];
}

/** Oldest first. */
export function failuresIn(runs: readonly Run[]): FailedRun[] {
  return runs.filter((run): run is FailedRun => run.failure !== undefined).sort((a, b) => a.endMs - b.endMs);
}
