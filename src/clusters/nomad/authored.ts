// Tells a person's versions of a job from the cluster's: rollbacks, specgate's undos, and scales under a scaling policy.
import { equal, field, type Json, type JsonObject } from '../../json/value.ts';
import { type Job, named } from './job.ts';
import type { Sources } from './sources.ts';
import { mapField, withFields } from '../../json/edit.ts';

/** Nomad takes a scaling policy as enabled unless it says otherwise. */
export function isAutoscaled(group: JsonObject | undefined): group is JsonObject {
  return Boolean(field(group, 'Scaling')) && field(group, 'Scaling', 'Enabled') !== false;
}

export function authoredSpec({ spec }: Job): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => (isAutoscaled(group) ? withFields(group, { Count: null }) : group));
}

/** A version since which only the cluster has changed the job. */
export interface Authored {
  readonly job: Job;
  /** False if Nomad's history ends at this version, which may then be a rollback or an autoscaled count itself. */
  readonly isCertain: boolean;
}

/** The newest version up to `from` that a person wrote, or else the oldest that history reaches without a gap. */
export function lastAuthored(from: Job, history: readonly Job[], sources?: Sources): Authored {
  for (let job = from; ; ) {
    const before = history.find(({ version }) => version === job.version - 1);
    if (!before) return { job, isCertain: job.version === 0 };
    if (changeBetween(before, job, history, sources) === 'edit') return { job, isCertain: true };
    job = before;
  }
}

/**
 * The first change after a version, scales of autoscaled groups aside. A rollback goes on showing that version's index,
 * which then stands for two specs.
 */
export type NextChange = 'edit' | 'rollback' | 'nothing';

/** Undefined if the versions that would tell have left the history. */
export function nextChangeOf(base: Job, history: readonly Job[], sources?: Sources): NextChange | undefined {
  for (let job = base; ; ) {
    const after = history.find(({ version }) => version === job.version + 1);
    if (!after) return history.some(({ version }) => version > job.version) ? undefined : 'nothing';
    const change = changeBetween(job, after, history, sources);
    if (change !== 'nothing') return change;
    job = after;
  }
}

/** The last version before the first edit since `base` that set this group's count. A scale is no such edit. */
export function beforeCountEdit(
  group: Json | undefined,
  base: Job,
  history: readonly Job[],
  sources: Sources,
): Job | undefined {
  const countIn = ({ spec }: Job): Json | undefined => named(spec, 'TaskGroups').get(group)?.Count;
  const oldestFirst = history.filter(({ version }) => version >= base.version).sort((a, b) => a.version - b.version);
  return oldestFirst.find((before) => {
    const job = history.find(({ version }) => version === before.version + 1);
    return job && countIn(before) !== countIn(job) && changeBetween(before, job, history, sources) === 'edit';
  });
}

function changeBetween(before: Job, job: Job, history: readonly Job[], sources: Sources | undefined): NextChange {
  if (equal(job.spec, before.spec)) return 'nothing';
  const [was, is] = [before, job].map(({ version }) => sources?.get(version));
  // A scale copies the source, so a new count that comes with a new source is a file's.
  const isNewFile = is?.digest !== undefined && is.digest !== was?.digest;
  if (!isNewFile && equal(authoredSpec(job), authoredSpec(before))) return 'nothing';
  return is?.undid === before.index || isRollback(job, before, history) ? 'rollback' : 'edit';
}

/**
 * Nomad's rollback keeps the SubmitTime of the version that it restores, where a person's revert gets a new one. Once
 * the restored version has left the history, an earlier SubmitTime could also come from a leader with a slow clock.
 * Then the replaced version must be unstable too, and every older one stamped later than this one.
 */
export function isRollback(job: Job, before: Job, history: readonly Job[]): boolean {
  if (job.submitTime >= before.submitTime) return false;
  const older = history.filter(({ version }) => version < before.version);
  if (older.some(({ submitTime }) => submitTime === job.submitTime)) return true;
  return !before.stable && older.every(({ submitTime }) => submitTime > job.submitTime);
}
