// Answers a merged register that would leave the job as it is. Nomad stores a new version when another token registers
// an identical job, so such a register is not sent.
import { isObject, type Json, stringifyJson } from '../../../json/value.ts';
import { type HttpReply, withoutHeaders } from '../../../relay/http/message.ts';
import type { JobSnapshot } from '../../../clusters/nomad/job.ts';
import type { SideReads } from '../side-reads.ts';
import { equalsStored } from './equals-stored.ts';
import { PlanCache } from './plan-cache.ts';
import { predictStored } from './predict-stored.ts';

const QUERY_META_HEADERS: ReadonlySet<string> = new Set([
  'x-nomad-index',
  'x-nomad-knownleader',
  'x-nomad-lastcontact',
]);

/** The reply that the write which stored this version got. Undefined if the register has to be sent. */
export async function acknowledgeDuplicate(
  merged: Json,
  { spec, version: index, replyHeaders }: JobSnapshot,
  reads: SideReads,
  deadline: AbortSignal,
): Promise<HttpReply | undefined> {
  if (!isObject(merged) || !equalsStored(predictStored(merged, spec), spec, 'job')) return undefined;
  // This reply claims a write that is never sent, so Nomad must agree. If it cannot say, the register is sent.
  const plans = new PlanCache((job) => reads.plan(job, deadline));
  if (!(await plans.isLive(merged, index).catch(() => false))) return undefined;
  const JobModifyIndex = BigInt(index);
  // The CLI follows the evaluation to its deployment, and fails without one unless the job only launches others.
  const launches = Boolean(spec.Periodic ?? spec.ParameterizedJob);
  const evaluations = launches ? [] : await reads.evaluations(deadline);
  const evaluation = evaluations.findLast((each) => each.JobModifyIndex === Number(index));
  if (!launches && !evaluation) return undefined;
  const body = {
    EvalCreateIndex: evaluation?.CreateIndex ?? 0,
    EvalID: evaluation?.ID ?? '',
    Index: JobModifyIndex,
    JobModifyIndex,
    KnownLeader: false,
    LastContact: 0,
    NextToken: '',
    Warnings: '',
  };
  const headers = [...withoutHeaders(replyHeaders, QUERY_META_HEADERS), 'X-Nomad-Index', index];
  return { status: 200, headers, body: Buffer.from(stringifyJson(body)) };
}
