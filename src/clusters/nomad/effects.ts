// What each write has done to a job: the stored job before it, and the stored job after it.
import { digits, pick } from '../../json/in-place.ts';
import { field, type JsonObject, parseJson, parseUnambiguous, stringifyJson } from '../../json/value.ts';
import { same } from '../../spec/compare.ts';
import type { JobRef } from './api.ts';
import type { JobReads } from './job-reads.ts';
import { type Job, named, withCountsOf, withoutCounts } from './job.ts';
import { JOB } from './shapes.ts';

export type Verb = 'register' | 'revert' | 'scale' | 'stop' | 'purge';

/** As the record keeps it, with each job as Nomad's own text. */
export interface Intent {
  /** `keep` is a register that was acknowledged unsent. */
  readonly verb: Verb | 'keep';
  readonly job: JobRef;
  readonly body: string;
  readonly from?: string;
  /** The source of `from`. Nomad drops it with that version. */
  readonly submission?: string;
  /** For a job that a dispatch or a forced launch has made: the index in that call's reply. */
  readonly launchedAt?: string;
}

/** A job that is undefined does not exist. A write that changed nothing has the same job on both sides. */
export interface Effect<Stored = Job> {
  readonly from: Stored | undefined;
  readonly to: Stored | undefined;
  /** False if `to` could be another's work, as after a lost reply. Without `to`, another has purged the job. */
  readonly isCertain: boolean;
}

/** A write that went out, and whose effect is not known yet. */
export interface SentWrite {
  readonly verb: Verb;
  readonly body: Buffer;
  readonly from: Job | undefined;
  /** The JobModifyIndex in Nomad's acknowledgement. Absent if none came. */
  readonly acknowledged?: string;
}

/** Asks Nomad what a write stored. Undefined if it was not applied. */
export async function effectOf(write: SentWrite, reads: JobReads, signal?: AbortSignal): Promise<Effect | undefined> {
  const { verb, from, acknowledged } = write;
  if (verb === 'purge' && acknowledged) return { from, to: undefined, isCertain: true };
  const current = await reads.job(signal);
  // An acknowledged register has left a job, so finding none must not pass for a write that changed nothing.
  const isMissing = !current && acknowledged !== undefined && verb !== 'stop';
  if (current?.index === from?.index && !isMissing)
    return acknowledged ? { from, to: from, isCertain: true } : undefined;
  // Nomad itself purges a job that has been stopped.
  if (!current) return { from, to: undefined, isCertain: verb === 'purge' || verb === 'stop' };
  const isNext = current.version === (from ? from.version + 1 : 0);
  const versions = isNext ? [current] : await reads.history(signal);
  if (!acknowledged) {
    const to = versions.findLast(({ index }) => BigInt(index) > BigInt(from?.index ?? 0)) ?? current;
    const isCertain = await isResultOf(write, to, reads, signal);
    // A register of the job as it was leaves no version, so the next one is somebody else's.
    const sent = isCertain ? undefined : pick(write.body, 'job').job;
    const changesNothing = sent && from && (await reads.wasStored(sent.bytes, from, signal));
    return changesNothing ? undefined : { from, to, isCertain };
  }
  // Indexes are positions in the Raft log, so a version past the acknowledged one is somebody else's.
  const to = versions.find(({ index }) => BigInt(index) <= BigInt(acknowledged));
  if (!to) return isNext ? { from, to: from, isCertain: true } : { from, to: current, isCertain: false };
  // Another may have written between our read and the write.
  return {
    from: versions.find(({ version }) => version === to.version - 1 && to.index !== from?.index) ?? from,
    to,
    isCertain: true,
  };
}

async function isResultOf(
  { verb, body, from }: SentWrite,
  to: Job,
  reads: JobReads,
  signal?: AbortSignal,
): Promise<boolean> {
  switch (verb) {
    case 'register': {
      const { job } = pick(body, 'job');
      if (!job) return false;
      if (await reads.wasStored(job.bytes, to, signal)) return true;
      // `-preserve-counts` or a later scale may have set other counts. A version that changed only those may be a scale.
      if (from && sameButForCounts(from.spec, to.spec)) return false;
      const counted = withCountsOf(parseJson(job.bytes.toString()) as JsonObject, to.spec);
      return reads.wasStored(Buffer.from(stringifyJson(counted)), to, signal);
    }
    case 'revert': {
      const wanted = Number(digits(pick(body, 'jobversion').jobversion) ?? 0);
      const source = (await reads.history(signal)).find(({ version }) => version === wanted);
      return same(source?.spec, to.spec, JOB);
    }
    case 'scale': {
      const request = parseUnambiguous(body);
      const group = named(to.spec, 'TaskGroups').get(field(request, 'Target', 'Group'));
      return from !== undefined && group?.Count === field(request, 'Count') && sameButForCounts(from.spec, to.spec);
    }
    case 'stop':
      return to.spec.Stop === true;
    case 'purge':
      return false;
  }
}

/** Joins writes that nobody came between, unless to collect a job that the first had stopped. */
export function withEffect(effects: readonly Effect[], effect: Effect): Effect[] {
  const last = effects.at(-1);
  if (!last || (!last.to && !last.isCertain)) return [effect];
  const wasCollected = !effect.from && last.to?.spec.Stop === true;
  if ((last.to?.index === effect.from?.index || wasCollected) && last.isCertain && effect.isCertain) {
    return [...effects.slice(0, -1), { ...effect, from: last.from }];
  }
  // Another has purged or created the job in between, so the earlier writes were to a job that is gone.
  return last.to?.createIndex === effect.from?.createIndex ? [...effects, effect] : [effect];
}

export function sameButForCounts(one: JsonObject, other: JsonObject): boolean {
  return same(withoutCounts(one), withoutCounts(other), JOB);
}

/** Nomad stores a new version for the same spec from another token, and that is no change. */
export function isUnchanged(before: Job | undefined, after: Job): boolean {
  return (
    before?.createIndex === after.createIndex && (before.index === after.index || same(before.spec, after.spec, JOB))
  );
}
