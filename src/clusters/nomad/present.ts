// Asks the judge how a job runs now, whoever deployed it.
import type { HttpClient } from '../../relay/http/client.ts';
import { REMOVED, type State, stateOf } from '../present.ts';
import type { JobRequest } from './api.ts';
import { taskCause } from './causes.ts';
import { JobReads } from './job-reads.ts';
import { MAX_JOB_DEPTH } from './job.ts';
import { JobJudge } from './judge.ts';
import { hasFailed } from './reading.ts';
import { read } from './watch.ts';

/** A task that failed before this, and has run since, has got over it. */
const RECENT_MS = 60_000;

export async function jobState(client: HttpClient, address: JobRequest, signal: AbortSignal): Promise<State> {
  const reads = new JobReads(client, address, MAX_JOB_DEPTH);
  const reading = await read(reads, signal);
  const { job, allocations } = reading;
  if (!job) return REMOVED;
  const failed = allocations.filter(hasFailed);
  // An error is masked with the values of the version that it ran, so one whose version is gone is left out.
  const versions = failed.some(({ JobVersion }) => JobVersion !== job.version) ? await reads.history(signal) : [job];
  const errors = failed.flatMap((allocation) => {
    const ran = versions.find(({ version }) => version === allocation.JobVersion);
    const cause = ran && taskCause([allocation], ran);
    return cause ? { time: new Date(allocation.ModifyTime / 1e6).toISOString(), text: cause.text } : [];
  });
  const judge = new JobJudge({ stored: job, isUnchanged: true, sinceMs: Date.now() - RECENT_MS });
  return stateOf(judge.judge(reading, { excused: false }), errors);
}
