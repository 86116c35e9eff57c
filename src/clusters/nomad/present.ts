// Asks the judge how a job runs now, whoever deployed it.
import type { HttpClient } from '../../relay/http/client.ts';
import { GONE, type State, stateOf } from '../present.ts';
import type { JobRequest } from './api.ts';
import { isRollback } from './authored.ts';
import { taskCause } from './causes.ts';
import { judgeNow } from './explain/job.ts';
import { JobReads } from './job-reads.ts';
import { type Job, MAX_JOB_DEPTH } from './job.ts';
import { hasFailed } from './reading.ts';
import { read } from './watch.ts';

/**
 * `written` are the indexes of one caller's writes. If they are given, it tells only of the versions that those made,
 * and resolves to undefined once another writer has replaced them.
 */
export async function jobState(
  client: HttpClient,
  address: JobRequest,
  signal: AbortSignal,
  written?: readonly string[],
): Promise<State | undefined> {
  const reads = new JobReads(client, address, MAX_JOB_DEPTH);
  const reading = await read(reads, signal);
  const { job, allocations } = reading;
  if (!job) return GONE;
  const failed = allocations.filter(hasFailed);
  const needsHistory = failed.some(({ JobVersion }) => JobVersion !== job.version) || !isOwn(job, [], written);
  const history = needsHistory ? await reads.history(signal) : [job];
  if (!isOwn(job, history, written)) return undefined;
  // An error is masked with the values of the version that it ran, so one whose version is gone is left out.
  const versions = history.filter((version) => isOwn(version, history, written));
  const errors = failed.flatMap((allocation) => {
    const ran = versions.find(({ version }) => version === allocation.JobVersion);
    const cause = ran && taskCause([allocation], ran);
    return cause ? { time: new Date(allocation.ModifyTime / 1e6).toISOString(), text: cause.text } : [];
  });
  const state = stateOf(judgeNow(job, reading, Date.now()), errors);
  return job.spec.Stop ? { ...state, state: 'stopped' } : state;
}

/** Nomad's own revert is the outcome of the write that it takes back. */
function isOwn(job: Job, history: readonly Job[], written: readonly string[] | undefined): boolean {
  if (!written || written.includes(job.index)) return true;
  const before = history.find(({ version }) => version === job.version - 1);
  return before !== undefined && written.includes(before.index) && isRollback(job, before, history);
}
