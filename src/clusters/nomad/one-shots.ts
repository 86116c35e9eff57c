// Tells whether a write would stop a one-shot that an earlier deploy, or this one, has started.
import { digits, pick, text } from '../../json/in-place.ts';
import { field, parseUnambiguous } from '../../json/value.ts';
import { PermanentError } from '../../release/contract.ts';
import type { SentWrite } from './effects.ts';
import { type JobReads, readOrRefuse } from './job-reads.ts';
import { jobStateOf } from './job-state.ts';
import { type Job, named } from './job.ts';
import { judgeOneShot } from './judge-one-shot.ts';
import { isLive } from './reading.ts';
import { isOneShot, WAIT_KEY } from './spec.ts';
import { read } from './watch.ts';

type Write = Pick<SentWrite, 'verb' | 'body'>;

/** Rejects with NotSent if Nomad cannot be asked. */
export async function wouldStopOneShot(write: Write, reads: JobReads, signal: AbortSignal): Promise<boolean> {
  if (isPlainService(write)) return false;
  return readOrRefuse(signal, async () => {
    // A token that may not read the job can still deploy it under a lock alone.
    const job = await reads.job(signal).catch(unlessPermanent);
    if (!job || !isOneShot(job) || !(await isOneShotRunning(reads, signal))) return false;
    return stopsTasks(write, job, reads, signal);
  });
}

export async function isOneShotRunning(reads: JobReads, signal: AbortSignal): Promise<boolean> {
  const reading = await read(reads, signal);
  if (!reading.job || reading.job.spec.Stop === true) return false;
  const rollout = jobStateOf(reading, reading.job);
  const judgement = judgeOneShot(rollout);
  // One that is being set up may have started by the time that the write reaches its node.
  const isSetUp = rollout.isScheduling || reading.allocations.some(isLive);
  return judgement.state === 'running' || (judgement.state === 'starting' && !judgement.isTroubled && isSetUp);
}

/** Nomad refuses to change a job's type, so most registers need no read. */
function isPlainService({ verb, body }: Write): boolean {
  const job = verb === 'register' ? pick(body, 'job').job : undefined;
  return job !== undefined && !text(pick(job.bytes, 'type').type).endsWith('batch') && !job.bytes.includes(WAIT_KEY);
}

/** A write that stops nothing is not held back: after the job has ended, Nomad would run it again for the new version. */
async function stopsTasks({ verb, body }: Write, job: Job, reads: JobReads, signal: AbortSignal): Promise<boolean> {
  if (verb === 'scale') {
    const group = named(job.spec, 'TaskGroups').get(field(parseUnambiguous(body), 'Target', 'Group'));
    return Number(digits(pick(body, 'count').count)) < Number(group?.Count);
  }
  const submitted = verb === 'register' ? pick(body, 'job').job : undefined;
  return !submitted || !(await reads.isStored(submitted.bytes, job, signal));
}

function unlessPermanent(error: unknown): undefined {
  if (error instanceof PermanentError) return undefined;
  throw error;
}
