// The last lines that a task wrote.
import { mask } from '../../release/mask.ts';
import type { Cause } from './causes.ts';
import type { JobReads } from './job-reads.ts';
import type { Job } from './job.ts';
import { privateValues } from './spec.ts';

const MAX_LOG_BYTES = 16 * 1024;
const MAX_LINE_LENGTH = 400;

/** Nomad keeps the two streams apart, with no times. Errors go last, since they say more as a rule. */
export async function lastLinesOf(
  suspect: NonNullable<Cause['suspect']>,
  job: Job,
  count: number,
  reads: Pick<JobReads, 'logs'>,
  signal: AbortSignal,
): Promise<string[]> {
  const linesOf = async (type: 'stdout' | 'stderr'): Promise<string[]> => {
    const tail = await reads.logs(suspect, type, MAX_LOG_BYTES, signal);
    const lines = mask(tail.toString(), privateValues(job)).split('\n');
    // A line that was cut may begin in the middle of a password.
    return lines.slice(tail.length < MAX_LOG_BYTES ? 0 : 1).filter((line) => line.trim() !== '');
  };
  const lines = await Promise.all([linesOf('stdout'), linesOf('stderr')]);
  return lines
    .flat()
    .slice(-count)
    .map((line) => line.slice(0, MAX_LINE_LENGTH));
}
