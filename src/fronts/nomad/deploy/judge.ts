// Decides from one reading whether a rollout has ended, and how. In doubt it goes on waiting.
import { field, type JsonObject } from '../../../json/value.ts';
import type { Failure } from '../../../release/contract.ts';
import { type Job, named } from '../job.ts';
import {
  type Allocation,
  type Deployment,
  describePlacement,
  type Evaluation,
  newest,
  placementFailures,
  type Reading,
  taskError,
} from './reading.ts';
import { sameButForCounts } from './steps.ts';

/** Nomad's default `min_healthy_time`. */
const MIN_HEALTHY_MS = 10_000;

type Verdict = { readonly state: 'healthy' | Failure; readonly detail: string };
export type Finding = Verdict | { readonly status: string; readonly lookAgainMs?: number };

/** For each allocation, its tasks' last start, and when the watch first saw them running since that start. */
export type Uptimes = Map<string, { readonly start: string; readonly seenAtMs: number }>;

/** A reading of a job that still has the spec that is watched, with the evaluations since its current version. */
interface Rollout extends Reading {
  readonly job: Job;
  /** The allocations of the current version. */
  readonly own: readonly Allocation[];
}

export function judge(stored: Job, reading: Reading, uptimes: Uptimes): Finding {
  const { job, deployments } = reading;
  if (job?.createIndex !== stored.createIndex) return { state: 'replaced', detail: 'another has purged the job' };
  const isReplaced = !sameButForCounts(stored.spec, job.spec);
  // Another's scale makes a new version of the same release, whose deployment then counts as this one's.
  const lastIndex = Number(isReplaced ? stored.index : job.index);
  const ofRelease = deployments.filter(({ JobSpecModifyIndex: at }) => at >= Number(stored.index) && at <= lastIndex);
  const failed = newest(ofRelease.filter(({ Status }) => Status === 'failed'));
  if (failed) return failedDeployment(failed, stored, reading);
  // Only Nomad's own rollback stores a version with an earlier SubmitTime.
  if (job.submitTime < stored.submitTime)
    return { state: 'rolled back', detail: `Nomad stored version ${job.version}` };
  if (isReplaced) {
    const deed = job.spec.Stop === true ? 'stopped the job' : `registered version ${job.version}`;
    return { state: 'replaced', detail: `another has ${deed}` };
  }

  const rollout = {
    ...reading,
    job,
    evaluations: reading.evaluations.filter(({ CreateIndex }) => CreateIndex >= Number(job.index)),
    own: reading.allocations.filter(({ JobVersion }) => JobVersion === job.version),
  };
  if (job.spec.Stop === true) {
    const left = reading.allocations.filter(isLive).length;
    return left > 0 ? { status: `${left} still stopping` } : { state: 'healthy', detail: 'stopped' };
  }
  if (field(job.spec, 'Periodic')) return { state: 'healthy', detail: 'registered; its runs are not waited for' };
  if (job.spec.ParameterizedJob && !job.isChild)
    return { state: 'healthy', detail: 'registered; it runs when dispatched' };
  const deployment = newest(ofRelease.filter(({ JobSpecModifyIndex }) => JobSpecModifyIndex === lastIndex));
  if (deployment && deployment.Status !== 'successful') return activeDeployment(deployment, rollout);
  // A deployment may have succeeded long ago, so the allocations have the last word.
  return judgeAllocations(rollout, uptimes);
}

function failedDeployment(
  { StatusDescription }: Deployment,
  stored: Job,
  { allocations, evaluations }: Reading,
): Verdict {
  const since = evaluations.filter(({ CreateIndex }) => CreateIndex >= Number(stored.index));
  const unplaced = Object.entries(newest(since.filter(({ FailedTGAllocs }) => FailedTGAllocs))?.FailedTGAllocs ?? {});
  const ofRelease = allocations.filter(({ JobVersion }) => JobVersion === stored.version);
  const cause = taskError(ofRelease) ?? unplaced.map(describePlacement)[0];
  return {
    state: StatusDescription.includes('- rolling back') ? 'rolled back' : 'failed',
    detail: cause ? `${cause} (${StatusDescription})` : StatusDescription,
  };
}

function activeDeployment({ ID, Namespace, Status, TaskGroups }: Deployment, rollout: Rollout): Finding {
  const command = (verb: string): string =>
    `nomad deployment ${verb}${Namespace === 'default' ? '' : ` -namespace=${Namespace}`} ${ID.slice(0, 8)}`;
  if (Status === 'paused') return { state: 'paused', detail: `its deployment goes on after \`${command('resume')}\`` };
  const groups = Object.values(TaskGroups ?? {});
  const canaries = groups.filter(({ DesiredCanaries, Promoted }) => DesiredCanaries > 0 && !Promoted);
  const areHealthy = canaries.every(({ HealthyAllocs, DesiredCanaries }) => HealthyAllocs >= DesiredCanaries);
  if (areHealthy && canaries.some(({ AutoPromote }) => !AutoPromote)) {
    return { status: `its canaries are healthy, and wait for \`${command('promote')}\`` };
  }
  const healthy = sum(groups.map(({ HealthyAllocs }) => HealthyAllocs));
  return { status: withCause(`${healthy} of ${sum(groups.map(({ DesiredTotal }) => DesiredTotal))} healthy`, rollout) };
}

function judgeAllocations(rollout: Rollout, uptimes: Uptimes): Finding {
  const { job, evaluations, allocations, own } = rollout;
  const runsToEnd = job.spec.Type === 'batch' || job.spec.Type === 'sysbatch';
  const isOnEveryNode = job.spec.Type === 'system' || job.spec.Type === 'sysbatch';
  const groups = [...named(job.spec, 'TaskGroups').values()].map((group) => {
    const ofGroup = own.filter(({ TaskGroup }) => TaskGroup === group.Name);
    const latest = latestBy(ofGroup, ({ NodeID, Name, ID }) => (isOnEveryNode ? NodeID : runsToEnd ? Name : ID));
    const placed = latest.filter((each) => !each.NextAllocation && (each.DesiredStatus === 'run' || isFailed(each)));
    const count = Number(group.Count);
    const wanted = isOnEveryNode && count > 0 ? Math.max(placed.length, 1) : count;
    const waitsMs = placed.map((each) =>
      runsToEnd ? untilComplete(each) : untilHealthy(each, group, rollout, uptimes),
    );
    const ready = Math.min(waitsMs.filter((ms) => ms <= 0).length, wanted);
    const mayBeReady = waitsMs.filter(Number.isFinite).length >= wanted;
    return { wanted, ready, waitsMs, failed: mayBeReady ? [] : placed.filter(isFailed) };
  });
  // Nomad tries a failed batch allocation again after a delay, and the job may then still complete.
  const isScheduling = evaluations.some((each) => each.Status === 'pending' && (runsToEnd || !isDelayed(each)));
  const failed = groups.flatMap((group) => group.failed);
  if (failed.length > 0 && !isScheduling)
    return { state: 'failed', detail: taskError(failed) ?? 'an allocation has failed' };

  const [ready, wanted] = [sum(groups.map((group) => group.ready)), sum(groups.map((group) => group.wanted))];
  const tally = `${ready} of ${wanted} ${runsToEnd ? 'complete' : 'healthy'}`;
  const lacksRoom =
    isOnEveryNode && placementFailures(evaluations).some(([, { NodesExhausted }]) => NodesExhausted > 0);
  // Only the scheduler knows on how many nodes a system job belongs, so it must have had its say.
  if (ready < wanted || isScheduling || lacksRoom) {
    const status = isOnEveryNode && own.length === 0 && !isScheduling ? 'no node runs it' : tally;
    const lookAgainMs = Math.min(...groups.flatMap(({ waitsMs }) => waitsMs.filter((ms) => ms > 0)));
    return { status: withCause(status, rollout), lookAgainMs };
  }
  const old = allocations.filter((each) => isLive(each) && each.JobVersion !== job.version).length;
  return old > 0
    ? { status: `${tally}, and ${old} of an earlier version still running` }
    : { state: 'healthy', detail: tally };
}

function untilComplete({ ClientStatus }: Allocation): number {
  return ClientStatus === 'complete' ? 0 : Infinity;
}

/**
 * How much longer an allocation must stay up, in milliseconds. A crash loop looks like a running task between its
 * crashes, so one that no deployment vouches for is timed here, as a deployment would time it.
 */
function untilHealthy(allocation: Allocation, group: JsonObject, { atMs }: Reading, uptimes: Uptimes): number {
  const { ID, ClientStatus, DeploymentStatus, TaskStates } = allocation;
  const states = Object.entries(TaskStates ?? {});
  const lasting = states.filter(([name]) => isLasting(named(group, 'Tasks').get(name))).map(([, state]) => state);
  const isUp = ClientStatus === 'running' && lasting.length > 0 && lasting.every(({ State }) => State === 'running');
  if (!isUp || DeploymentStatus?.Healthy === false || states.some(([, { Failed }]) => Failed)) return Infinity;
  if (DeploymentStatus?.Healthy && lasting.every(({ Restarts }) => Restarts === 0)) return 0;
  const start = lasting
    .map(({ Restarts, StartedAt }) => `${Restarts} ${StartedAt}`)
    .sort()
    .join();
  const known = uptimes.get(ID);
  const seenAtMs = known?.start === start ? known.seenAtMs : atMs;
  uptimes.set(ID, { start, seenAtMs });
  return seenAtMs + (Number(field(group, 'Update', 'MinHealthyTime')) / 1e6 || MIN_HEALTHY_MS) - atMs;
}

/** A task with a lifecycle hook runs once, unless it is a sidecar. */
function isLasting(task: JsonObject | undefined): boolean {
  return !field(task, 'Lifecycle', 'Hook') || field(task, 'Lifecycle', 'Sidecar') === true;
}

function withCause(status: string, { own, evaluations }: Rollout): string {
  const cause = placementFailures(evaluations).map(describePlacement)[0] ?? taskError(own);
  return cause ? `${status}; ${cause}` : status;
}

/** Go writes a time that was never set as the year 1. */
function isDelayed({ WaitUntil }: Evaluation): boolean {
  return Date.parse(WaitUntil ?? '') > 0;
}

function isLive({ ClientStatus }: Allocation): boolean {
  return ClientStatus === 'running' || ClientStatus === 'pending';
}

function isFailed({ ClientStatus }: Allocation): boolean {
  return ClientStatus === 'failed';
}

function latestBy(allocations: readonly Allocation[], key: (allocation: Allocation) => string): Allocation[] {
  const oldestFirst = allocations.toSorted((a, b) => a.CreateIndex - b.CreateIndex);
  return [...new Map(oldestFirst.map((each) => [key(each), each])).values()];
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
