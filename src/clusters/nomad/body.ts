// The job inside a register or plan request, for the few cases in which the sidecar changes it.
import { LRUCache } from 'lru-cache';
import { field, type Json, type JsonObject, parseUnambiguous, stringifyJson } from '../../json/value.ts';
import { members, struct } from '../../spec/shape.ts';
import { named } from './job.ts';
import { digits, pick, replace, slices } from '../../json/in-place.ts';

const STRUCT = struct({});
/** Only a body this small stays parsed, so that the cache holds a whole batch of ordinary jobs. */
export const MAX_CACHED_BYTES = 32 * 1024;
/** A write's merge and its record both need its job. */
const parsedJobs = new LRUCache<Buffer, JsonObject>({
  max: 64,
  maxSize: 16 * MAX_CACHED_BYTES,
  maxEntrySize: MAX_CACHED_BYTES,
  sizeCalculation: (_job, body) => body.length,
});

/** The job in a request. Undefined if repeated or case-folded keys might make Nomad read it differently. */
export function submittedJob(body: Buffer): JsonObject | undefined {
  const cached = parsedJobs.get(body);
  if (cached) return cached;
  const job = parseJob(body);
  if (job) parsedJobs.set(body, job);
  return job;
}

function parseJob(body: Buffer): JsonObject | undefined {
  const [only, another] = slices(body, ['job']);
  if (!only || another) return undefined;
  // Nomad ignores a submitted SubmitTime, and an integer that long would put our parser on its slow path.
  const { submittime } = pick(only.bytes, 'submittime');
  const job = parseUnambiguous(replace(only.bytes, [submittime, digits(submittime) && 'null']));
  const groups = [...named(job, 'TaskGroups').values()];
  const blocks = groups.flatMap((group) => [group, field(group, 'Scaling'), ...named(group, 'Tasks').values()]);
  return [job, ...blocks].every((block) => members(block, STRUCT)) ? job : undefined;
}

export function withJob(body: Buffer, job: Json): Buffer {
  return replace(body, [pick(body, 'job').job, stringifyJson(job)]);
}

/** The body with another enforced index and, if given, another job. A scale has no Job, and only gets the index. */
export function rewritten(body: Buffer, index: string, spec: Json | undefined): Buffer {
  const { jobmodifyindex, job } = pick(body, 'jobmodifyindex', 'job');
  return replace(body, [jobmodifyindex, index], [job, job && spec !== undefined ? stringifyJson(spec) : undefined]);
}

/** Whether a switch beside the job is on. `name` is in lower case. */
export function isSet(body: Buffer, name: string): boolean {
  return pick(body, name)[name]?.bytes.toString('latin1', 0, 5) === 'true';
}

/** The body with members set beside the job, each given as JSON text. */
export function withMembers(body: Buffer, fields: Record<string, string>): Buffer {
  let result = body;
  for (const [name, value] of Object.entries(fields)) {
    // Of a repeated member, Go takes the last.
    const last = [...slices(result, [name.toLowerCase()])].at(-1);
    const { job } = pick(result, 'job');
    result = replace(result, last ? [last, value] : [job, `${job?.bytes.toString()},"${name}":${value}`]);
  }
  return result;
}

/** A register with a check-index. Zero lets it only create the job. */
export function enforcing(body: Buffer, index: string): Buffer {
  return withMembers(body, { EnforceIndex: 'true', JobModifyIndex: index });
}

/** A request's body, made conditional on a newer index. */
export interface Rewritten {
  readonly index: string;
  readonly body: Buffer;
  readonly isMerged: boolean;
  /** The job in the body, where the sidecar has it parsed. */
  readonly job?: JsonObject;
  /** It carries the edits of several registers. */
  readonly isBatch?: boolean;
  /** Called if Nomad has stored the body as a new version, with that version's index. */
  readonly onStored?: (index: string) => void;
}
