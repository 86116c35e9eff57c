// Words why a rollout does not advance: which allocation, on which node, what went wrong, and what shows more.
import { mask } from '../../release/mask.ts';
import { shellWord } from '../../shell-word.ts';
import type { Job } from './job.ts';
import { type Allocation, type Check, hasFailed, type TaskEvent } from './reading.ts';
import { failuresIn, runsOf } from './runs.ts';
import { privateValues } from './spec.ts';

const MAX_QUOTE_LENGTH = 400;

export interface Cause {
  readonly text: string;
  /** A command that shows more. */
  readonly more?: string;
  /** The task whose logs would help. */
  readonly suspect?: { readonly allocation: string; readonly task: string };
}

/** The latest error of a task in these allocations. */
export function taskCause(allocations: readonly Allocation[], job: Job): Cause | undefined {
  const run = failuresIn(allocations.flatMap((allocation) => runsOf(allocation, job))).at(-1);
  if (run) return eventCause(run.allocation, run.task, run.failure, job);
  for (const allocation of allocations) {
    const symptom = symptomOf(allocation);
    if (symptom) return eventCause(allocation, ...symptom, job);
  }
  const failed = allocations.find(hasFailed);
  return failed && allocationCause(failed, quote(failed.ClientDescription || 'it has failed', job), job);
}

/** What stands in for an error: a deadline that has passed, or a template that waits for a value. */
export function symptomOf({ TaskStates }: Allocation): [task: string, event: TaskEvent] | undefined {
  for (const [task, { State, Events }] of Object.entries(TaskStates ?? {})) {
    const event = Events?.findLast(
      ({ Type }) => Type === 'Alloc Unhealthy' || (Type === 'Template' && State === 'pending'),
    );
    if (event) return [task, event];
  }
  return undefined;
}

export function eventCause(allocation: Allocation, task: string, event: TaskEvent, job: Job): Cause {
  const text = `task ${task}: ${event.Type}: ${quote(event.DisplayMessage, job)}`;
  const cause = allocationCause(allocation, text, job);
  // A task that never started has no logs.
  if (event.Type !== 'Terminated' && event.Type !== 'Restart Signaled') return cause;
  const more = `${nomadCommand('alloc logs', job)} -stderr ${shortId(allocation)} ${shellWord(task)}`;
  return { ...cause, more, suspect: { allocation: allocation.ID, task } };
}

/** `check` is a text if the checks could not be read. */
export function checkCause(allocation: Allocation, check: Check | string, job: Job): Cause {
  const more = `${nomadCommand('alloc checks', job)} ${shortId(allocation)}`;
  if (typeof check === 'string') return { ...allocationCause(allocation, check, job), more };
  const { Check: name, Status, StatusCode, Output } = check;
  const answer = [StatusCode && `status ${StatusCode}`, quote(Output, job)].filter(Boolean).join(': ');
  const text = `check "${name}" ${Status === 'failure' ? `fails: ${answer}` : 'has not answered yet'}`;
  const [task] = Object.entries(allocation.TaskStates ?? {}).find(([, { State }]) => State === 'running') ?? [];
  return {
    ...allocationCause(allocation, text, job),
    more,
    suspect: task ? { allocation: allocation.ID, task } : undefined,
  };
}

export function allocationCause(allocation: Allocation, text: string, job: Job): Cause {
  return {
    text: `${text} (allocation ${shortId(allocation)} on node ${allocation.NodeName})`,
    more: `${nomadCommand('alloc status', job)} ${shortId(allocation)}`,
  };
}

export function jobCause(text: string, job: Job): Cause {
  return { text, more: `${nomadCommand('job status', job)} ${shellWord(job.id)}` };
}

export function nomadCommand(words: string, { spec: { Namespace }, region }: Job): string {
  const namespace = typeof Namespace === 'string' && Namespace !== 'default' ? ` -namespace=${Namespace}` : '';
  return `nomad ${words}${region === 'global' || region === '' ? '' : ` -region=${shellWord(region)}`}${namespace}`;
}

export function shortId({ ID }: { readonly ID: string }): string {
  return ID.slice(0, 8);
}

/** Masks first, since a value that the cut has halved would no longer be found. */
function quote(text: string, job: Job): string {
  return mask(text, privateValues(job)).replace(/\s+/g, ' ').trim().slice(0, MAX_QUOTE_LENGTH);
}
