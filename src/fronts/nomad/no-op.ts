// When a register changes nothing, Nomad puts the job's ModifyIndex in the reply's JobModifyIndex. No check accepts it.
import type { HttpReply } from '../../relay/http/message.ts';
import type { Reader } from './side-reads.ts';
import { digits, pick } from '../../json/in-place.ts';

/** The job's true JobModifyIndex after a register or revert, which had passed a check of `enforced` if that is given. */
export async function indexAfterRegister(
  { body }: HttpReply,
  enforced: string | undefined,
  reader: Reader,
  deadline: AbortSignal,
): Promise<string | undefined> {
  const found = pick(body, 'jobmodifyindex', 'evalcreateindex');
  const [reported, evaluation] = [digits(found.jobmodifyindex), digits(found.evalcreateindex)];
  // A real write commits the job and its evaluation together.
  if (reported === undefined || reported === evaluation) return reported;
  // A periodic or parameterized job gets no evaluation, so its reply does not show whether it was written.
  if (enforced !== undefined && evaluation !== '0') return enforced;
  const job = await reader.currentOnAnyRelease(deadline).catch(() => undefined);
  // Both are positions in the Raft log. A later one is a rival's, which this caller has not seen.
  return job && BigInt(job.index) <= BigInt(reported) ? job.index : reported;
}
