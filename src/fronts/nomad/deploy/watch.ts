// Follows a job until its rollout has a verdict. It reads Nomad whenever an event mentions the job.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Watch } from '../../../release/contract.ts';
import type { Job } from '../job.ts';
import type { JobReads } from './api.ts';
import type { JobEvents } from './events.ts';
import { judge, type Uptimes } from './judge.ts';
import type { Allocation, Deployment, Evaluation, Reading } from './reading.ts';

/** For a server whose event stream is turned off, or a gateway that holds it back. */
const WITHOUT_EVENT_MS = 2_000;
/** A large job has many events a second, and each reading lists all its allocations. */
const BETWEEN_READINGS_MS = 100;

export function watchJob(stored: Job, reads: JobReads, events: JobEvents): Watch {
  const uptimes: Uptimes = new Map();
  return {
    async look(_excused, signal) {
      let finding = judge(stored, await read(reads, signal), uptimes);
      // A reading is four calls, and Nomad may have acted between them. So a failure must show in two readings.
      if ('state' in finding && finding.state !== 'healthy')
        finding = judge(stored, await read(reads, signal), uptimes);
      if ('state' in finding) return finding;
      return { state: 'starting', detail: finding.status, progress: 0, allowanceMs: 0, isTroubled: false };
    },
    async pause(hurry, signal) {
      const mentioned = new AbortController();
      const unsubscribe = events.subscribe(reads.address, () => mentioned.abort());
      await sleep(BETWEEN_READINGS_MS, undefined, { signal })
        .then(() => sleep(WITHOUT_EVENT_MS, undefined, { signal: AbortSignal.any([hurry, mentioned.signal]) }))
        .finally(unsubscribe);
    },
  };
}

/**
 * The order matters. Once an evaluation has ended, the allocations that it placed are there, and an allocation is never
 * there before its deployment.
 */
async function read(reads: JobReads, signal: AbortSignal): Promise<Reading> {
  const job = await reads.job(signal);
  const evaluations = await reads.list<Evaluation>('evaluations', signal);
  const allocations = await reads.list<Allocation>('allocations', signal);
  const deployments = await reads.list<Deployment>('deployments', signal);
  return { job, evaluations, allocations, deployments, atMs: performance.now() };
}
