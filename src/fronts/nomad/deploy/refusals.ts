// The jobs that the command meant to deploy and Nomad, or specgate, would not take. A script may go on regardless.
import { pick, type Slice, text } from '../../../json/in-place.ts';
import { parseUnambiguous } from '../../../json/value.ts';
import type { HttpReply } from '../../../relay/http/message.ts';
import type { Refusal } from '../../../release/contract.ts';
import { mask } from '../../../release/mask.ts';
import type { JobRef } from '../identify-job.ts';
import { isDecodable } from '../job.ts';
import { privateValues } from './spec.ts';
import { subjectOf } from './written-job.ts';

const MAX_REASON_LENGTH = 400;
/** Far more than a job has. A body may have been refused for its very depth. */
const MAX_DEPTH = 64;

interface Entry {
  readonly job: JobRef;
  readonly reason: string;
  /** Only a parse, a validation or a plan was refused. Such a call need not name the job's namespace. */
  readonly isTrial: boolean;
  /** Whether a write that seemed to fail has turned out to be stored. */
  readonly isWithdrawn: () => boolean;
}

export class Refusals {
  #entries: Entry[] = [];

  list(): Refusal[] {
    return this.#entries
      .filter((entry) => !entry.isWithdrawn())
      .map(({ job, reason }) => ({ ...subjectOf(job), reason }));
  }

  accepted(job: JobRef): void {
    this.#entries = this.#entries.filter((entry) => !isAbout(entry, job));
  }

  refused(job: JobRef, words: string, request: Buffer, isWithdrawn: () => boolean): void {
    this.accepted(job);
    this.#entries.push({ job, reason: reasonOf(words, request), isTrial: false, isWithdrawn });
  }

  /** Notes the answer to a parse, a validation or a plan. A script that finds its job invalid there never sends it. */
  tried(job: JobRef, request: Buffer, { status, body }: HttpReply): void {
    const isInvalid = status === 400 || (status === 500 && /errors? occurred/.test(body.toString()));
    const words = status === 200 ? text(pick(body, 'error').error) : isInvalid ? body.toString() : undefined;
    if (words === undefined) return;
    this.#entries = this.#entries.filter((entry) => !(entry.isTrial && isAbout(entry, job)));
    if (words === '' || job.id === '') return;
    this.#entries.push({ job, reason: reasonOf(words, request), isTrial: true, isWithdrawn: () => false });
  }
}

/** The name in the HCL of a parse request. Empty if it has none. */
export function parsedJobId(request: Buffer): string {
  return /^\s*job\s+"([^"\n]+)"/m.exec(text(pick(request, 'jobhcl').jobhcl))?.[1] ?? '';
}

function isAbout({ job, isTrial }: Entry, other: JobRef): boolean {
  return job.id === other.id && (isTrial || job.namespace === other.namespace);
}

function reasonOf(words: string, request: Buffer): string {
  const { job, jobhcl, variables, meta } = pick(request, 'job', 'jobhcl', 'variables', 'meta');
  const parsed = (slice?: Slice) =>
    slice && isDecodable(slice.bytes, MAX_DEPTH) ? parseUnambiguous(slice.bytes) : undefined;
  const spec = parsed(job) ?? { Meta: parsed(meta) };
  // Which strings of a file are variables is not known before it has been parsed.
  const inSource = [...`${text(jobhcl)}\n${text(variables)}`.matchAll(/"([^"\n]*)"/g)].map(([, value = '']) => value);
  const masked = mask(words, [...privateValues({ spec }), ...inSource]);
  return masked.replace(/\s+/g, ' ').trim().slice(0, MAX_REASON_LENGTH);
}
