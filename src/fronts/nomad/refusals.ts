// Words why Nomad, or specgate, would not take a job. A script may go on regardless.
import { isDecodable, MAX_JOB_DEPTH } from '../../clusters/nomad/job.ts';
import { privateValues } from '../../clusters/nomad/spec.ts';
import { pick, type Slice, text } from '../../json/in-place.ts';
import { parseUnambiguous } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import { mask } from '../../release/mask.ts';

const MAX_REASON_LENGTH = 400;

/** The words with which a parse, a validation or a plan calls a job invalid. Empty if it is valid, undefined if unknown. */
export function objectionIn({ status, body }: HttpReply): string | undefined {
  const isInvalid = status === 400 || (status === 500 && /errors? occurred/.test(body.toString()));
  return status === 200 ? text(pick(body, 'error').error) : isInvalid ? body.toString() : undefined;
}

/** The name in the HCL of a parse request. Empty if it has none. */
export function parsedJobId(request: Buffer): string {
  return /^\s*job\s+"([^"\n]+)"/m.exec(text(pick(request, 'jobhcl').jobhcl))?.[1] ?? '';
}

export function reasonOf(words: string, request: Buffer): string {
  const { job, jobhcl, variables, meta } = pick(request, 'job', 'jobhcl', 'variables', 'meta');
  const parsed = (slice?: Slice) =>
    slice && isDecodable(slice.bytes, MAX_JOB_DEPTH) ? parseUnambiguous(slice.bytes) : undefined;
  const spec = parsed(job) ?? { Meta: parsed(meta) };
  // Which strings of a file are variables is not known before it has been parsed.
  const inSource = [...`${text(jobhcl)}\n${text(variables)}`.matchAll(/"([^"\n]*)"/g)].map(([, value = '']) => value);
  const masked = mask(words, [...privateValues({ spec }), ...inSource]);
  return masked.replace(/\s+/g, ' ').trim().slice(0, MAX_REASON_LENGTH);
}
