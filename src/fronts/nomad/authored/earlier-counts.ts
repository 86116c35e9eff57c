// Tells whether a register's caller has changed the count of an autoscaled group, or has left it alone. The running job
// cannot tell, since the autoscaler has moved its count since.
import { lastAuthored } from '../../../clusters/nomad/authored.ts';
import { type Job, named } from '../../../clusters/nomad/job.ts';
import { field, isObject, type Json, type JsonObject, parseUnambiguous, word } from '../../../json/value.ts';
import { withCount } from '../merge/predict-stored.ts';
import type { SideReads } from '../side-reads.ts';

/** Whether the caller changed the count of this group to this value. Undefined if nothing shows it. */
export type IsChanged = (group: string, count: number) => boolean | undefined;

/** Rejects if a read fails that might succeed later. */
export async function changedCounts(sent: Json, live: Job, reads: SideReads, signal: AbortSignal): Promise<IsChanged> {
  if (isPostedBack(sent)) {
    const read = versionRead(sent, await reads.history(signal));
    return (group, count) => differs(read?.spec, group, count);
  }
  // The stored source is also what `terraform plan` shows the file's changes against.
  const file = await storedFile(live, reads, signal);
  if (file) return (group, count) => differs(file, group, count);

  const history = await reads.history(signal);
  const { job: registered, isCertain } = lastAuthored(live, history);
  return (group, count) => {
    if (!isCertain) return undefined;
    if (differs(registered.spec, group, count) === false) return false;
    // A count that another version had may be the file's, which an earlier register kept or set alone.
    return history.some(({ spec }) => differs(spec, group, count) === false) ? undefined : true;
  };
}

function isPostedBack(sent: Json | undefined): boolean {
  return Boolean(field(sent, 'JobModifyIndex'));
}

/** A stored job that is posted back names the version that its caller edited. */
export function versionRead(sent: Json | undefined, history: readonly Job[]): Job | undefined {
  return isPostedBack(sent) ? history.find(({ version }) => version === field(sent, 'Version')) : undefined;
}

function differs(job: Json | undefined, name: string, count: number): boolean | undefined {
  const group = named(job, 'TaskGroups').get(name);
  return group && field(withCount(group), 'Count') !== count;
}

/** The job in the live version's source. Undefined if there is none, or it cannot be parsed. */
async function storedFile(live: Job, reads: SideReads, signal: AbortSignal): Promise<Json | undefined> {
  const submission = parseUnambiguous((await reads.submission(live.version, signal)) ?? Buffer.alloc(0));
  if (!isObject(submission)) return undefined;
  const source = word(submission, 'Source');
  if (word(submission, 'Format') === 'json') {
    const file = parseUnambiguous(Buffer.from(source));
    return field(file, 'Job') ?? file;
  }
  // Nomad's parser reads no files. The name of a template does as well as its text, since only the counts matter.
  const JobHCL = source.replace(/\b(file|filebase64|abspath)\(/g, 'trimspace(');
  for (const Variables of new Set([variablesOf(submission, true), variablesOf(submission, false)])) {
    const job = await reads.parse({ JobHCL, Variables, HCLv1: word(submission, 'Format') === 'hcl1' }, signal);
    if (job) return job;
  }
  return undefined;
}

/** The source's variables as one file. A flag that starts like a list or a map may be one, or may be a string. */
function variablesOf(submission: JsonObject, hasCollections: boolean): string {
  const flags = field(submission, 'VariableFlags');
  const lines = Object.entries(isObject(flags) ? flags : {}).map(([name, value]) => {
    const isCollection = hasCollections && typeof value === 'string' && /^\s*[[{]/.test(value);
    return `${name} = ${isCollection ? value : JSON.stringify(value).replace(/([$%])\{/g, '$1$1{')}`;
  });
  return [word(submission, 'Variables'), ...lines].join('\n');
}
