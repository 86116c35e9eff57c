// What Nomad shows of a job's rollout, and the words in which a user is told why it does not advance.
import type { Job } from './job.ts';

export interface Reading {
  readonly job: Job | undefined;
  readonly evaluations: readonly Evaluation[];
  readonly allocations: readonly Allocation[];
  readonly deployments: readonly Deployment[];
  /** By allocation, for those that run and have checks of Nomad's own. A text says why they could not be read. */
  readonly checks: Readonly<Record<string, readonly Check[] | string>>;
  /** Of a sysbatch job whose version has no allocation: its last allocation ran the very tasks that it has now. */
  readonly hasRunTheseTasks?: boolean;
  /** By the monotonic clock. */
  readonly atMs: number;
}

export interface Evaluation {
  readonly Status: string;
  readonly StatusDescription?: string;
  readonly CreateIndex: number;
  /** Set on one that waits to reschedule a failed allocation. */
  readonly WaitUntil?: string;
  readonly FailedTGAllocs?: Record<string, PlacementFailure> | null;
}

export interface PlacementFailure {
  readonly NodesEvaluated: number;
  readonly NodesExhausted: number;
  readonly ConstraintFiltered: Record<string, number> | null;
  readonly DimensionExhausted: Record<string, number> | null;
  readonly QuotaExhausted: readonly string[] | null;
}

export interface Allocation {
  readonly ID: string;
  readonly Name: string;
  readonly NodeID: string;
  readonly NodeName: string;
  readonly TaskGroup: string;
  readonly JobVersion: number;
  readonly CreateIndex: number;
  readonly ModifyIndex: number;
  readonly DesiredStatus: string;
  readonly ClientStatus: string;
  readonly ClientDescription?: string;
  /** In nanoseconds, as is every time that is a number. */
  readonly ModifyTime: number;
  readonly RescheduleTracker?: { readonly Events: readonly { readonly RescheduleTime: number }[] | null } | null;
  readonly NextAllocation?: string;
  readonly DeploymentStatus: { readonly Healthy: boolean | null; readonly Canary?: boolean } | null;
  readonly TaskStates: Record<string, TaskState> | null;
}

export interface TaskState {
  readonly State: string;
  readonly Failed: boolean;
  readonly Restarts: number;
  readonly StartedAt: string | null;
  readonly Events: readonly TaskEvent[] | null;
}

export interface TaskEvent {
  readonly Type: string;
  /** By the node's clock. */
  readonly Time: number;
  readonly DisplayMessage: string;
  readonly ExitCode: number;
  readonly FailsTask: boolean;
}

export interface Check {
  readonly Check: string;
  /** `readiness` for one with `on_update = "ignore"`. */
  readonly Mode: string;
  readonly Status: string;
  readonly StatusCode?: number;
  readonly Output: string;
}

export interface Deployment {
  readonly ID: string;
  readonly Namespace: string;
  /** The JobModifyIndex of the version that it deploys. */
  readonly JobSpecModifyIndex: number;
  readonly CreateIndex: number;
  readonly Status: string;
  readonly StatusDescription: string;
  readonly TaskGroups: Record<string, DeploymentGroup> | null;
}

interface DeploymentGroup {
  readonly DesiredTotal: number;
  readonly DesiredCanaries: number;
  readonly HealthyAllocs: number;
  readonly Promoted: boolean;
  readonly AutoPromote: boolean;
}

export function newest<Item extends { readonly CreateIndex: number }>(items: readonly Item[]): Item | undefined {
  return items.toSorted((a, b) => b.CreateIndex - a.CreateIndex)[0];
}

export function isLive({ ClientStatus }: Allocation): boolean {
  return ClientStatus === 'running' || ClientStatus === 'pending';
}

/** An allocation has failed as soon as one task has, even while its other tasks are being stopped. */
export function hasFailed({ ClientStatus, ClientDescription = '', TaskStates }: Allocation): boolean {
  // Nomad calls an allocation that it has killed for its time limit complete.
  if (ClientStatus === 'failed' || ClientDescription.includes('max_run_duration')) return true;
  return Object.values(TaskStates ?? {}).some(({ Failed }) => Failed);
}

export function hasStarted({ TaskStates }: Allocation): boolean {
  return Object.values(TaskStates ?? {}).some(({ StartedAt }) => isSet(StartedAt));
}

/** Go writes a time that was never set as the year 1. */
export function isSet(time: string | null | undefined): boolean {
  return Date.parse(time ?? '') > 0;
}

/** The groups that the scheduler could not place at its last try, and why. */
export function placementFailures(evaluations: readonly Evaluation[]): [string, PlacementFailure][] {
  const isBlocked = evaluations.some(({ Status }) => Status === 'blocked');
  const tries = evaluations.filter(({ Status, FailedTGAllocs }) =>
    isBlocked ? FailedTGAllocs : Status === 'complete',
  );
  return Object.entries(newest(tries)?.FailedTGAllocs ?? {});
}

export function describePlacement([group, failure]: [string, PlacementFailure]): string {
  const reasons = [
    ...Object.keys(failure.DimensionExhausted ?? {}).map((dimension) => `${dimension} is exhausted`),
    ...Object.keys(failure.ConstraintFiltered ?? {}).map((constraint) => `nodes are ruled out by ${constraint}`),
    ...(failure.QuotaExhausted ?? []).map((quota) => `the quota is used up (${quota})`),
  ];
  const otherwise = failure.NodesEvaluated === 0 ? 'no node is ready in its datacenters and node pool' : 'no node fits';
  return `group ${group} cannot be placed: ${reasons.join(', ') || otherwise}`;
}
