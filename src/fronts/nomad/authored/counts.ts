// Keeps the live count of each autoscaled group, which a job file would otherwise set back.
import { field, type JsonObject } from '../../../json/value.ts';
import { NotSent } from '../../../guard/contract.ts';
import { shortlist } from '../../../guard/paths.ts';
import type { Reservation } from '../../../relay/buffer-budget.ts';
import { submittedJob, withJob, withMembers } from '../body.ts';
import { countPath, type Job, named } from '../job.ts';
import { withCount } from '../merge/predict-stored.ts';
import type { SideReads } from '../side-reads.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { isAutoscaled } from './history.ts';
import { pick } from '../../../json/in-place.ts';

export interface Kept {
  /** With the counts written in. */
  readonly body: Buffer;
  /** What to register: `body`, or the request as it came with PreserveCounts, if it has a source and that stores the same job. */
  readonly register: Buffer;
  /** The paths of the counts. */
  readonly groups: string[];
  readonly warning: string;
}

/**
 * Undefined if the body goes as it is: there is nothing to keep, or it or the live job cannot be read. Once the guard
 * has read the job, it may have let a new count pass because that will be kept. Then this keeps it, or throws NotSent.
 */
export async function keepCounts(
  body: Buffer,
  reads: SideReads,
  reservation: Reservation,
  signal: AbortSignal,
): Promise<Kept | undefined> {
  const job = reservation.take(body.length) ? submittedJob(body) : undefined;
  const { lastCurrent } = reads;
  if (!job && lastCurrent && [...named(lastCurrent.spec, 'TaskGroups').values()].some(isAutoscaled)) {
    const cause = 'the job in the request cannot be read, or --max-buffered has no room for it';
    throw new NotSent('cannot-keep', `cannot keep the live counts (--nomad-index authored): ${cause}`);
  }
  if (!job || ![...named(job, 'TaskGroups').values()].some(isAutoscaled)) return undefined;
  const current = lastCurrent ?? (await reads.current(signal).catch(() => undefined));
  const live = current && named(current.spec, 'TaskGroups');
  const paths: string[] = [];
  const kept = mapField(job, 'TaskGroups', (sent) => {
    const name = field(sent, 'Name');
    const running = live?.get(name);
    if (typeof name !== 'string' || !isAutoscaled(sent) || !isAutoscaled(running)) return sent;
    const group = withCount(sent);
    const asked = field(group, 'Count');
    const min = field(group, 'Scaling', 'Min');
    const max = field(group, 'Scaling', 'Max');
    // A count that is missing or outside the job's own scaling policy goes as sent, for Nomad to refuse.
    if (typeof asked !== 'number' || typeof min !== 'number' || typeof max !== 'number') return sent;
    const Count = Math.min(Math.max(Number(running.Count), min), max);
    if (Count === asked || asked < min || asked > max) return sent;
    paths.push(countPath(name));
    return withFields(group, { Count });
  });
  if (paths.length === 0) return undefined;
  const groups = shortlist(paths);
  const warning = `specgate: kept the live value of ${groups.join(', ')}, within the scaling policy's min and max`;
  // Nomad does not store the source of a register that changes nothing, so Terraform would plan the same change for
  // ever. With PreserveCounts, the caller's own count makes it a change.
  const keepsAll = [...named(kept, 'TaskGroups')].every(
    ([name, group]) => !live?.has(name) || live.get(name)?.Count === field(withCount(group), 'Count'),
  );
  const written = withJob(body, kept);
  return {
    body: written,
    register: keepsAll && pick(body, 'submission').submission ? withMembers(body, { PreserveCounts: 'true' }) : written,
    groups,
    warning,
  };
}

/** An older spec with the counts that autoscaled groups have now, so that they show as no change. */
export function withCountsOf(live: Job, spec: JsonObject): JsonObject {
  const groups = named(live.spec, 'TaskGroups');
  return mapField(spec, 'TaskGroups', (group) => {
    const running = groups.get(group.Name);
    return isAutoscaled(group) && isAutoscaled(running) ? { ...group, Count: running.Count } : group;
  });
}
