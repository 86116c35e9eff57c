// Asks the judge how a job runs now, whoever deployed it.
import type { HttpClient } from '../../relay/http/client.ts';
import { GONE, type State, stateOf } from '../present.ts';
import type { JobRequest } from './api.ts';
import { taskCause } from './causes.ts';
import { judgeNow } from './explain/job.ts';
import { JobReads } from './job-reads.ts';
import { MAX_JOB_DEPTH } from './job.ts';
import { hasFailed } from './reading.ts';
import { read } from './watch.ts';

export async function jobState(client: HttpClient, address: JobRequest, signal: AbortSignal): Promise<State> {
  const reads = new JobReads(client, address, MAX_JOB_DEPTH);
  const reading = await read(reads, signal);
  const { job, allocations } = reading;
  if (!job) return GONE;
  const failed = allocations.filter(hasFailed);
  // An error is masked with the values of the version that it ran, so one whose version is gone is left out.
  const versions = failed.some(({ JobVersion }) => JobVersion !== job.version) ? await reads.history(signal) : [job];
  const errors = failed.flatMap((allocation) => {
    const ran = versions.find(({ version }) => version === allocation.JobVersion);
    const cause = ran && taskCause([allocation], ran);
    return cause ? { time: new Date(allocation.ModifyTime / 1e6).toISOString(), text: cause.text } : [];
  });
  const state = stateOf(judgeNow(job, reading, Date.now()), errors);
  return job.spec.Stop ? { ...state, state: 'stopped' } : state;
}
