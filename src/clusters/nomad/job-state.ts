// One reading, sorted by task group: what each group should run, and which allocations stand for that now.
import type { JsonObject } from '../../json/value.ts';
import type { Finding } from '../../release/contract.ts';
import { blocks, type Job } from './job.ts';
import { type Cause, jobCause } from './causes.ts';
import {
  type Allocation,
  describePlacement,
  hasFailed,
  isSet,
  newest,
  placementFailures,
  type Reading,
} from './reading.ts';
import { isBatch, isOnEveryNode } from './spec.ts';

/** A finding, and what only the watch needs to know beside it. */
export type Judgement = Finding & {
  readonly cause?: Cause;
  /** The finding may change after this long with no event. */
  readonly lookAgainMs?: number;
  /** The deployment whose canaries await promotion. */
  readonly deployment?: string;
};

/** A reading of a job that still has the spec that is watched, with the evaluations since its current version. */
export interface JobState extends Reading {
  readonly job: Job;
  /** The allocations of the current version, with those that have been replaced. */
  readonly own: readonly Allocation[];
  readonly groups: readonly Group[];
  /** The scheduler has yet to have its say. */
  readonly isScheduling: boolean;
  /** Why something cannot be placed now. */
  readonly obstacle?: Cause;
}

export interface Group {
  readonly spec: JsonObject;
  readonly wanted: number;
  /** Those that Nomad wants to run, or that have failed and have no successor yet. */
  readonly placed: readonly Allocation[];
}

export function jobStateOf(reading: Reading, job: Job): JobState {
  const evaluations = reading.evaluations.filter(({ CreateIndex }) => CreateIndex >= Number(job.index));
  // An evaluation with a time waits to replace a failed allocation. A batch job may then still complete.
  const isScheduling = evaluations.some(
    (each) => each.Status === 'pending' && (isBatch(job) || !isSet(each.WaitUntil)),
  );
  const unplaced = new Map(placementFailures(evaluations));
  const current = reading.allocations.filter(({ JobVersion }) => JobVersion === job.version);
  // A sysbatch job runs again only where its tasks have changed, and its finished allocations keep their version.
  const ranNothing = reading.hasRunTheseTasks && !isScheduling && unplaced.size === 0;
  const own = ranNothing ? reading.allocations : current;
  const groups = blocks(job.spec, 'TaskGroups').map((spec): Group => {
    const ofGroup = own.filter(({ TaskGroup }) => TaskGroup === spec.Name);
    const latest = latestBy(ofGroup, (each) => (isOnEveryNode(job) || isBatch(job) ? placeOf(each, job) : each.ID));
    const placed = latest.filter((each) => !each.NextAllocation && (each.DesiredStatus === 'run' || hasFailed(each)));
    const count = Number(spec.Count);
    if (!isOnEveryNode(job) || count === 0) return { spec, wanted: count, placed };
    // Only the scheduler knows on how many nodes a group belongs. It may be none, if another group has a node.
    const lacksRoom = unplaced.get(spec.Name as string)?.NodesExhausted ?? 0;
    return { spec, wanted: Math.max(placed.length + lacksRoom, own.length === 0 ? 1 : 0), placed };
  });
  const short = groups.filter(({ wanted, placed }) => placed.length < wanted).map(({ spec }) => spec.Name);
  const [reason] = [...unplaced].filter(([name]) => short.includes(name)).map(describePlacement);
  const nowhere = isOnEveryNode(job) && short.length > 0 && own.length === 0 && !isScheduling;
  const text = nowhere ? ['no node runs it', ...(reason ? [reason] : [])].join(': ') : reason;
  return { ...reading, job, evaluations, own, groups, isScheduling, obstacle: text ? jobCause(text, job) : undefined };
}

/** Equal for an allocation and those that replace it. */
export function placeOf({ Name, NodeID }: Allocation, job: Job): string {
  return isOnEveryNode(job) ? `${Name} ${NodeID}` : Name;
}

/** The scheduler has given up, perhaps with only some nodes placed, and no later evaluation makes up for that. */
export function failedEvaluation({ evaluations, job, isScheduling }: JobState): Cause | undefined {
  const last = newest(evaluations.filter(({ Status }) => Status !== 'canceled'));
  if (last?.Status !== 'failed' || isScheduling) return undefined;
  return jobCause(`Nomad could not schedule it: ${last.StatusDescription}`, job);
}

export function failed(cause: Cause): Judgement {
  return { state: 'failed', detail: cause.text, more: cause.more, cause };
}

/** The fields of a finding that say how far a rollout is, and why. */
export function described(tally: string, cause: Cause | undefined): Pick<Judgement, 'detail' | 'more' | 'cause'> {
  return { detail: cause ? `${tally}; ${cause.text}` : tally, more: cause?.more, cause };
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}

function latestBy(allocations: readonly Allocation[], key: (allocation: Allocation) => string): Allocation[] {
  const oldestFirst = allocations.toSorted((a, b) => a.CreateIndex - b.CreateIndex);
  return [...new Map(oldestFirst.map((each) => [key(each), each])).values()];
}
