// Judges a job that runs to an end. It has no verdict while any of it runs, since the lock must outlast it.
import { field } from '../../json/value.ts';
import { blocks, type Job } from './job.ts';
import { allocationCause, symptomOf, taskCause } from './causes.ts';
import { type Allocation, hasFailed, hasStarted, isLive } from './reading.ts';
import { described, failed, failedEvaluation, type Group, type Judgement, type JobState, sum } from './job-state.ts';
import { failuresIn, runsOf } from './runs.ts';
import { isBatch, pausesMs } from './spec.ts';

export function judgeOneShot(rollout: JobState): Judgement {
  const { job, groups, own, allocations, isScheduling, obstacle } = rollout;
  const tallies = groups.map((group) => {
    const open = group.placed.filter((each) => !hasCompleted(each, group, job));
    return { open, completed: Math.min(group.placed.length - open.length, group.wanted) };
  });
  const open = tallies.flatMap((each) => each.open);
  const [completed, wanted] = [sum(tallies.map((each) => each.completed)), sum(groups.map((group) => group.wanted))];
  const tally = `${completed} of ${wanted} complete`;
  const unfinished = completed < wanted ? own.filter((each) => each.NextAllocation || open.includes(each)) : [];
  const cause = taskCause(unfinished, job);
  const live = (isBatch(job) ? allocations : open).filter(isLive);
  const isBetweenTries = (isScheduling || live.length > 0) && unfinished.some(hasStarted);
  if (live.some(hasStarted) || isBetweenTries) return { state: 'running', ...described(tally, cause) };

  if (!isScheduling && live.length === 0) {
    const unscheduled = failedEvaluation(rollout);
    if (unscheduled) return failed(unscheduled);
    if (completed >= wanted) return { state: 'healthy', detail: tally, isFinal: true };
    const ended = open.filter(hasFailed);
    if (ended[0]) return failed(taskCause(ended, job) ?? allocationCause(ended[0], 'it has failed', job));
  }
  const hasFailure = failuresIn(unfinished.flatMap((each) => runsOf(each, job))).length > 0;
  return {
    state: 'starting',
    ...described(tally, obstacle ?? cause),
    progress: completed + sum(groups.map(({ placed }) => placed.length)),
    allowanceMs: Math.max(0, ...groups.map(({ spec }) => pausesMs(spec))),
    isTroubled: obstacle !== undefined || hasFailure || open.some(symptomOf),
  };
}

function hasCompleted(allocation: Allocation, { spec }: Group, job: Job): boolean {
  if (isBatch(job)) return allocation.ClientStatus === 'complete' && !hasFailed(allocation);
  // The owner says that this service runs once, but Nomad takes its end for a failure.
  const completed = runsOf(allocation, job, true).filter(({ isCompleted }) => isCompleted);
  const main = blocks(spec, 'Tasks').filter((task) => !field(task, 'Lifecycle', 'Hook'));
  return main.every(({ Name }) => completed.some(({ task }) => task === Name));
}
