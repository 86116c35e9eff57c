// Answers a merged register that would leave the job as it is. Nomad would write a version for another token's.
import { isObject, type Json, stringifyJson } from '../../../json/value.ts';
import { type HttpReply, withoutHeaders } from '../../../relay/http/message.ts';
import type { Job } from '../job.ts';
import type { Reader } from '../side-reads.ts';
import { alike } from './equals-stored.ts';
import { asStored } from './predict-stored.ts';

const OF_A_READ: ReadonlySet<string> = new Set(['x-nomad-index', 'x-nomad-knownleader', 'x-nomad-lastcontact']);

/** The reply that the write which stored this version got. Undefined if the register has to be sent. */
export async function acknowledgeDuplicate(
  merged: Json,
  { spec, index }: Job,
  reader: Reader,
  deadline: AbortSignal,
): Promise<HttpReply | undefined> {
  if (!isObject(merged) || !alike(asStored(merged, spec), spec, 'job')) return undefined;
  const JobModifyIndex = BigInt(index);
  // The CLI follows the evaluation to its deployment, and fails without one unless the job only launches others.
  const launches = Boolean(spec.Periodic ?? spec.ParameterizedJob);
  const evaluations = launches ? [] : await reader.evaluations(deadline);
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
  const headers = [...withoutHeaders(reader.replyHeaders, OF_A_READ), 'X-Nomad-Index', index];
  return { status: 200, headers, body: Buffer.from(stringifyJson(body)) };
}
