// Judges a job that is meant to go on running. A deployment may have succeeded long ago, so allocations have the last word.
import { field } from '../../json/value.ts';
import { jobCause, nomadCommand, shortId } from './causes.ts';
import type { HealthHistory } from './health.ts';
import { type Deployment, hasFailed, hasStarted, isLive } from './reading.ts';
import { described, failed, failedEvaluation, type Judgement, type JobState, sum } from './job-state.ts';
import { isBatch, isOnEveryNode, pausesMs } from './spec.ts';

const WELL = { waitMs: 0, probationMs: 0, isTroubled: false, isLost: false, cause: undefined };

/** `deployment` is the current version's, while it is under way. */
export function judgeService(rollout: JobState, deployment: Deployment | undefined, history: HealthHistory): Judgement {
  const { job, allocations, isScheduling, obstacle } = rollout;
  const groups = rollout.groups.map((group) => {
    const { spec, wanted, placed } = group;
    const healths = placed.map((each) =>
      isBatch(job) && each.ClientStatus === 'complete' && !hasFailed(each) ? WELL : history.of(each, spec, rollout),
    );
    const ready = Math.min(healths.filter(({ waitMs }) => waitMs <= 0).length, wanted);
    // After a count was lowered, a failed allocation may be one that is no longer wanted.
    const hasEnough = healths.filter(({ waitMs }) => Number.isFinite(waitMs)).length >= wanted;
    return { ...group, ready, healths: hasEnough ? healths.filter(({ waitMs }) => Number.isFinite(waitMs)) : healths };
  });
  const healths = groups.flatMap((group) => group.healths);
  const lost = healths.find(({ isLost }) => isLost);
  const failure = lost ? (lost.cause ?? jobCause('an allocation has failed', job)) : failedEvaluation(rollout);
  if (failure && !isScheduling) return failed(failure);

  const [ready, wanted] = [sum(groups.map((group) => group.ready)), sum(groups.map((group) => group.wanted))];
  const isTroubled = obstacle !== undefined || healths.some((health) => health.isTroubled);
  const promotion = deployment && !isTroubled ? awaitedPromotion(deployment, rollout) : undefined;
  if (promotion) return promotion;
  const old = allocations.filter((each) => isLive(each) && !rollout.own.includes(each)).length;
  const tally = `${ready} of ${wanted} ready`;
  if (ready >= wanted && !deployment && !isScheduling && old === 0) return { state: 'healthy', detail: tally };

  const cause =
    obstacle ?? (healths.find((health) => health.isTroubled) ?? healths.find((health) => health.cause))?.cause;
  const placed = groups.flatMap((group) => group.placed);
  return {
    state: 'starting',
    ...described(
      ready >= wanted && old > 0 ? `${tally}, and ${old} of an earlier version still running` : tally,
      cause,
    ),
    progress: placed.length + placed.filter(hasStarted).length + ready,
    allowanceMs:
      Math.max(0, ...groups.map(({ spec }) => pausesMs(spec))) +
      Math.max(0, ...healths.map((each) => each.probationMs)),
    isTroubled,
    isDown: old === 0 && !healths.some(({ waitMs }) => Number.isFinite(waitMs)),
    lookAgainMs: Math.min(...healths.map(({ waitMs }) => waitMs).filter((waitMs) => waitMs > 0)),
  };
}

/** A group that ran until this version, which matches no node: as a rule a mistyped constraint, and an outage. */
export function vanishedGroup({ groups, allocations, job, isScheduling, obstacle }: JobState): Judgement | undefined {
  if (!isOnEveryNode(job) || isScheduling) return undefined;
  const stopped = allocations.filter(
    ({ DesiredStatus, JobVersion, ModifyIndex }) =>
      DesiredStatus === 'stop' && JobVersion < job.version && ModifyIndex > Number(job.index),
  );
  const isEmpty = (name: string): boolean =>
    groups.some(({ spec }) => spec.Name === name && Number(spec.Count) > 0) &&
    !allocations.some(({ TaskGroup, DesiredStatus }) => TaskGroup === name && DesiredStatus === 'run');
  const name = stopped.map(({ TaskGroup }) => TaskGroup).find(isEmpty);
  if (name === undefined) return undefined;
  return failed(jobCause(`no node runs group ${name} any more${obstacle ? `; ${obstacle.text}` : ''}`, job));
}

function awaitedPromotion(deployment: Deployment, { job, groups, own }: JobState): Judgement | undefined {
  const canaries = Object.entries(deployment.TaskGroups ?? {}).filter(
    ([, each]) => each.DesiredCanaries > 0 && !each.Promoted,
  );
  // The deployment's own tally also counts allocations that were updated in place, and those do not allow a promotion.
  const healthy = own.filter(({ DeploymentStatus }) => DeploymentStatus?.Canary && DeploymentStatus.Healthy);
  const areHealthy = canaries.every(
    ([name, { DesiredCanaries }]) => healthy.filter(({ TaskGroup }) => TaskGroup === name).length >= DesiredCanaries,
  );
  if (areHealthy && canaries.some(([, { AutoPromote }]) => !AutoPromote)) {
    const command = `${nomadCommand('deployment promote', job)} ${shortId(deployment)}`;
    const detail = `its canaries are healthy, and wait for \`${command}\``;
    return { state: 'awaiting promotion', detail, deployment: deployment.ID };
  }
  const manual = groups.filter(({ spec }) => field(spec, 'Update', 'HealthCheck') === 'manual');
  const unjudged = manual
    .flatMap(({ placed }) => placed)
    .filter((each) => typeof each.DeploymentStatus?.Healthy !== 'boolean');
  if (unjudged.length === 0 || unjudged.some(({ ClientStatus }) => ClientStatus !== 'running')) return undefined;
  const route = `/v1/deployment/allocation-health/${deployment.ID}`;
  return { state: 'awaiting promotion', detail: `its health_check is "manual", so it waits for a call to ${route}` };
}
