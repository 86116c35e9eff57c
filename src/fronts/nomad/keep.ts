// `--keep` on Nomad, and Nomad's own PreserveCounts and PreserveResources, which say the same of two fields.
import { enforcing, isSet, type Rewritten, submittedJob, withJob } from '../../clusters/nomad/body.ts';
import { named } from '../../clusters/nomad/job.ts';
import { JOB } from '../../clusters/nomad/shapes.ts';
import type { Write } from '../../guard/contract.ts';
import { mapField, withFields } from '../../json/edit.ts';
import { equal, field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import { keepLive, type Kept, type Selector } from '../../spec/keep.ts';
import { selectorsFor } from '../shared/keep-paths.ts';
import { JOB_FIELDS } from './fields.ts';
import { withCount } from './merge/predict-stored.ts';
import type { SideReads } from './side-reads.ts';

const COUNTS = jobSelectors(['replicas']);
export const RESOURCES = jobSelectors(['TaskGroups.*.Tasks.*.Resources']);

export function jobSelectors(paths: readonly string[]): Selector[] {
  return selectorsFor(paths, JOB_FIELDS);
}

/** The fields that a register asks Nomad itself to leave alone. */
export function preservedBy(body: Buffer): Selector[] {
  return [...(isSet(body, 'preservecounts') ? COUNTS : []), ...(isSet(body, 'preserveresources') ? RESOURCES : [])];
}

export function keepInJob(selectors: readonly Selector[], job: Json, live: JsonObject): Kept {
  if (selectors.length === 0 || !isObject(job)) return { spec: job, paths: [] };
  // A policy's minimum defaults to the count, and must not move with a kept one.
  const spelledOut = mapField(job, 'TaskGroups', withCount);
  const kept = keepLive(selectors, spelledOut, withoutForeignConfig(live, job), JOB);
  return kept.spec === spelledOut ? { spec: job, paths: [] } : kept;
}

/** For a job that is to be stored. Nomad refuses a count outside its scaling policy, so a kept one goes to the nearest limit. */
export function keepInRegister(selectors: readonly Selector[], job: Json, live: JsonObject): Kept {
  const kept = keepInJob(selectors, job, live);
  const groups = named(kept.spec, 'TaskGroups');
  const limited = mapField(live, 'TaskGroups', (group) => {
    const [min, max] = ['Min', 'Max'].map((limit) => field(groups.get(group.Name), 'Scaling', limit));
    if (typeof min !== 'number' || typeof max !== 'number') return group;
    return { ...group, Count: Math.min(Math.max(Number(group.Count), min), max) };
  });
  return equal(limited, live) ? kept : keepInJob(selectors, job, limited);
}

/** A register's or plan's body with the live values. Throws if its job cannot be read. */
export function keepInBody(
  selectors: readonly Selector[],
  body: Buffer,
  live: JsonObject,
): { body: Buffer; paths: readonly string[] } {
  const job = submittedJob(body);
  if (!job) throw new Error('the job in the request cannot be read');
  const { spec, paths } = keepInRegister(selectors, job, live);
  return { body: paths.length > 0 ? withJob(body, spec) : body, paths };
}

/** A register without a check-index enforces the one that its live values came from, so that no newer one is lost. */
export function keepUnchecked(
  selectors: readonly Selector[],
  body: Buffer,
  reads: SideReads,
): Write<HttpReply, Rewritten>['keepUnchecked'] {
  // An enforced index of zero asks for a create, which takes the caller's values. Nomad refuses a job without an id.
  if (selectors.length === 0 || isSet(body, 'enforceindex') || reads.job.id === '') return undefined;
  return async (deadline) => {
    const live = await reads.currentOnAnyServer(deadline).catch(async (error: unknown) => {
      if (await reads.isGone(reads.job.id, deadline)) return undefined;
      throw error;
    });
    const kept = live ? keepInBody(selectors, body, live.spec) : { body, paths: [] };
    const index = live?.index ?? '0';
    return { version: index, kept: kept.paths, request: { index, body: enforcing(kept.body, index), isMerged: false } };
  };
}

/** A task's config means nothing under another driver, so a task that changes its driver takes the caller's. */
function withoutForeignConfig(live: JsonObject, job: JsonObject): JsonObject {
  const groups = named(job, 'TaskGroups');
  return mapField(live, 'TaskGroups', (group) =>
    mapField(group, 'Tasks', (task) => {
      const sent = named(groups.get(group.Name), 'Tasks').get(task.Name);
      return sent && field(sent, 'Driver') !== task.Driver ? withFields(task, { Config: field(sent, 'Config') }) : task;
    }),
  );
}
