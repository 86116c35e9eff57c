// A job's versions as a timeline: what kind of change each was, when it came, who made it, and why its rollout failed.
import { pick, text } from '../../../json/in-place.ts';
import { equal, field, isObject, type Json, type JsonObject } from '../../../json/value.ts';
import type { Difference } from '../../../spec/difference.ts';
import type { TimelineEntry } from '../../explanation.ts';
import { isRollback } from '../authored.ts';
import { type Cause, taskCause } from '../causes.ts';
import { compareSpecs, publicValues } from '../compare.ts';
import { blocks, type Job } from '../job.ts';
import { type Allocation, type Deployment, type Evaluation, newest } from '../reading.ts';
import type { Sources } from '../sources.ts';

export interface DatedEvaluation extends Evaluation {
  /** In nanoseconds. */
  readonly CreateTime: number;
}

/** What Nomad keeps of one job. */
export interface JobFacts {
  /** Newest first. */
  readonly versions: readonly Job[];
  readonly sources?: Sources;
  readonly deployments: readonly Deployment[];
  readonly evaluations: readonly DatedEvaluation[];
  readonly allocations: readonly Allocation[];
  /** The job's scale status, which has its scaling events. */
  readonly scaling: Json;
  /** By accessor id. */
  readonly tokenNames: ReadonlyMap<string, string>;
}

export function timelineOf(kept: JobFacts): TimelineEntry[] {
  return kept.versions.toReversed().map((job) => {
    const before = kept.versions.find(({ version }) => version === job.version - 1);
    const change = before ? changeOf(job, before, kept) : oldestChange(job, kept);
    const { version, index } = job;
    return { version, index, time: timeOf(job, before, kept), ...change, failure: failureOf(job, kept) };
  });
}

function changeOf(job: Job, before: Job, kept: JobFacts): TimelineEntry {
  const change = compare(before, job);
  const { changed } = change;
  const same = kept.versions.find(({ version, spec }) => version < before.version && equal(spec, job.spec));
  const note = same && `back to version ${same.version}`;
  if (isRollback(job, before, kept.versions)) return { kind: 'rollback', by: 'Nomad', note, ...change };
  if (wasUndone(before, kept)) return { kind: 'rollback', by: tokenOf(job, kept), note: 'undo', ...change };
  const event = scalingEvent(job, kept);
  if (event && job.submitTime !== before.submitTime) return { kind: 'scale', by: scalerOf(event), ...change };

  const by = tokenOf(job, kept);
  // A scale or a stop leaves the last register's token on the job, so only a new token names the author.
  const byNewToken = accessorOf(job) === accessorOf(before) ? undefined : by;
  if (changed.length === 0) return { kind: 'status only', by: byNewToken, ...change };
  if (isScale(changed, job)) return { kind: 'scale', by: byNewToken, ...change };
  if (changed.includes('Stop') && changed.every((path) => /^Stop$|\.Scaling\.Enabled$/.test(path)))
    return job.spec.Stop ? { kind: 'stop', by: byNewToken, ...change } : { kind: 'restart', by, ...change };
  return { kind: same ? 'rollback' : 'edit', by, note, ...change };
}

function isScale(changed: readonly string[], job: Job): boolean {
  return changed.every((path) => path.endsWith('.Count') && publicValues(job.spec).has(path));
}

/** The version before this one has left the history, if there was one. */
function oldestChange(job: Job, kept: JobFacts): TimelineEntry {
  if (job.version === 0) return { kind: 'create', by: tokenOf(job, kept) };
  const event = scalingEvent(job, kept);
  if (event) return { kind: 'scale', by: scalerOf(event), note: 'the oldest version that Nomad keeps' };
  // It may be a rollback or a stop, which would bear another's token.
  return { kind: 'edit', note: 'the oldest version that Nomad keeps, so its kind is not certain' };
}

/** A scale gives its version and its event the same time, to the nanosecond. */
function scalingEvent({ submitTime }: Job, { scaling }: JobFacts): JsonObject | undefined {
  const groups = field(scaling, 'TaskGroups');
  const events = Object.values(isObject(groups) ? groups : {}).flatMap((group) => blocks(group, 'Events'));
  return events.find(({ Time }) => Time === submitTime);
}

/** An event names no token. The Nomad Autoscaler adds the id of its policy. */
function scalerOf(event: JsonObject): string | undefined {
  return field(event, 'Meta', 'nomad_policy_id') ? 'the Nomad Autoscaler' : undefined;
}

export function accessorOf({ json }: Job): string {
  return text(pick(json, 'nomadtokenid').nomadtokenid);
}

function tokenOf(job: Job, { tokenNames }: JobFacts): string | undefined {
  const accessor = accessorOf(job);
  return accessor ? `token "${tokenNames.get(accessor) || accessor}"` : undefined;
}

/** Nomad's own rollback keeps an older SubmitTime. The evaluation that was committed with it has the true time. */
function timeOf(job: Job, before: Job | undefined, { evaluations }: JobFacts): string | undefined {
  const isOwnTime = before ? job.submitTime > before.submitTime : job.version === 0;
  const evaluation = evaluations.find(({ CreateIndex }) => String(CreateIndex) === job.index);
  const fallback = before ? undefined : Number(job.submitTime);
  const nanoseconds = isOwnTime ? Number(job.submitTime) : (evaluation?.CreateTime ?? fallback);
  return nanoseconds ? new Date(nanoseconds / 1e6).toISOString() : undefined;
}

export function deploymentOf({ index }: Job, { deployments }: JobFacts): Deployment | undefined {
  return newest(deployments.filter(({ JobSpecModifyIndex }) => String(JobSpecModifyIndex) === index));
}

export function causeIn(job: Job, { allocations }: JobFacts): Cause | undefined {
  const own = allocations.filter(({ JobVersion }) => JobVersion === job.version);
  return taskCause(own, job);
}

function wasUndone({ version, index }: Job, { sources }: JobFacts): boolean {
  return sources?.get(version + 1)?.undid === index;
}

function failureOf(job: Job, kept: JobFacts): string | undefined {
  const { Status, StatusDescription } = deploymentOf(job, kept) ?? {};
  const error = causeIn(job, kept)?.text;
  if (Status === 'failed') return [StatusDescription, error].filter(Boolean).join('; ');
  if (wasUndone(job, kept)) return error ?? 'specgate undid the deploy that it was a part of';
  // A revert or a stop cancels a deployment before Nomad gives up on it.
  return Status === 'cancelled' ? error : undefined;
}

export function compare(before: Job, after: Job): Required<Difference> {
  return compareSpecs(before.spec, after.spec);
}
