// The job inside a register or plan request, for the few cases in which the sidecar changes it.
import { field, type Json, type JsonObject, parseUnambiguous, stringifyJson } from '../../json/value.ts';
import { members, struct } from '../../guard/shape.ts';
import { named } from './job.ts';
import { digits, pick, replace, slices } from '../../json/in-place.ts';

const STRUCT = struct({});

/** The job in a request. Undefined if repeated or case-folded keys might make Nomad read it differently. */
export function submittedJob(body: Buffer): JsonObject | undefined {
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
