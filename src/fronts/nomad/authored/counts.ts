// Keeps the live count of each autoscaled group whose count the job file has left alone, and would otherwise set back.
import { field, type Json, type JsonObject } from '../../../json/value.ts';
import { NotSent } from '../../../guard/contract.ts';
import { shortlist } from '../../../spec/paths.ts';
import type { Reservation } from '../../../relay/buffer-budget.ts';
import { submittedJob, withJob, withMembers } from '../../../clusters/nomad/body.ts';
import { countPath, type Job, named } from '../../../clusters/nomad/job.ts';
import { withCount } from '../merge/predict-stored.ts';
import { jobName } from '../../../clusters/nomad/regions.ts';
import { mayPass, type SideReads } from '../side-reads.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { isAutoscaled } from '../../../clusters/nomad/authored.ts';
import { pick } from '../../../json/in-place.ts';
import { withSource } from '../../../clusters/nomad/source.ts';
import { truncate } from '../../../telemetry/truncate.ts';
import { changedCounts } from './earlier-counts.ts';

export interface Counts {
  /** With the kept counts written in. */
  readonly body: Buffer;
  /** Whether the job as it came, with PreserveCounts, would store the same. */
  readonly keepsAll: boolean;
  /** The paths of the kept counts. */
  readonly kept: string[];
  readonly warning: string | undefined;
  /** What `run` says of each group whose count in the request is not the live one. */
  readonly remarks: string[];
}

/**
 * Undefined if the job has no autoscaled group, or cannot be read. `body` is what the guard has made of `request`.
 * Throws NotSent where sending it as it is could set a count back, or keeping a count could drop the file's.
 */
export async function keepCounts(
  { body, request }: { body: Buffer; request: Buffer },
  reads: SideReads,
  reservation: Reservation,
  signal: AbortSignal,
): Promise<Counts | undefined> {
  const job = reservation.take(body.length) ? submittedJob(body) : undefined;
  const { lastCurrent } = reads;
  // Once the guard has read the job, it may have let a new count pass because that will be kept.
  if (!job && lastCurrent && hasAutoscaled(lastCurrent.spec))
    throw cannotKeep('the job in the request cannot be read, or --max-buffered has no room for it');
  if (!job || !hasAutoscaled(job)) return undefined;
  const current = lastCurrent ?? (await reads.current(signal).catch(unlessItMayPass));
  const live = named(current?.spec, 'TaskGroups');
  const contested = [...named(job, 'TaskGroups').values()].flatMap((group) => contest(group, live) ?? []);
  const sent = submittedJob(request) ?? job;
  const isChanged =
    current && contested.length > 0
      ? await changedCounts(sent, current, reads, signal).catch(unlessItMayPass)
      : undefined;

  const counts = new Map<Json | undefined, number>();
  const remarks = contested.map(({ name, asked, running, kept }) => {
    const own = field(named(sent, 'TaskGroups').get(name), 'Count');
    const isSet = typeof own === 'number' && isChanged?.(name, own);
    const group = `group ${truncate(name)} of job ${truncate(jobName(reads.job))}`;
    if (isSet) return `set the count of ${group} from ${running} to ${asked}, because the file has changed it`;
    counts.set(name, kept);
    const what =
      kept === running
        ? `kept the live count of ${running}`
        : `moved the live count from ${running} to the policy's limit of ${kept}`;
    return isSet === false
      ? `${what} for ${group}, because the file has not changed its own count of ${asked}`
      : `${what} for ${group}: Nomad has no earlier file to show whether the count of ${asked} is new. If it is, set it with: nomad job scale`;
  });
  const written = mapField(job, 'TaskGroups', (group) => {
    const Count = counts.get(field(group, 'Name'));
    return Count === undefined ? group : withFields(withCount(group), { Count });
  });
  const kept = shortlist(contested.filter(({ name }) => counts.has(name)).map(({ name }) => countPath(name)));
  if (kept.length === 0) return { body, keepsAll: false, kept, warning: undefined, remarks };
  const keepsAll = [...named(written, 'TaskGroups')].every(
    ([name, group]) => !live.has(name) || live.get(name)?.Count === field(withCount(group), 'Count'),
  );
  const warning = `specgate: kept the live value of ${kept.join(', ')}, within the scaling policy's min and max`;
  return { body: withJob(body, written), keepsAll, kept, warning, remarks };
}

/** What to register in place of `body`. Its source has the caller's own counts, for the next register to compare with. */
export function registerWith(counts: Counts, body: Buffer, request: Buffer): Buffer {
  // Nomad does not store the source of a register that changes nothing, so Terraform would plan the same change for
  // ever. With PreserveCounts, the caller's own count makes it a change.
  if (counts.keepsAll && pick(request, 'submission').submission) return withMembers(body, { PreserveCounts: 'true' });
  return withSource(counts.body, { isMerged: false, job: submittedJob(body) });
}

/** An autoscaled group for which the request's count and the live one would store different jobs. */
interface Contest {
  readonly name: string;
  readonly asked: number;
  readonly running: number;
  /** The running count, within the request's scaling policy. */
  readonly kept: number;
}

function contest(sent: JsonObject, live: ReadonlyMap<Json | undefined, JsonObject>): Contest | undefined {
  const name = field(sent, 'Name');
  if (typeof name !== 'string' || !isAutoscaled(sent) || !isAutoscaled(live.get(name))) return undefined;
  const group = withCount(sent);
  const asked = field(group, 'Count');
  const min = field(group, 'Scaling', 'Min');
  const max = field(group, 'Scaling', 'Max');
  // A count that is missing or outside the job's own scaling policy goes as sent, for Nomad to refuse.
  if (typeof asked !== 'number' || typeof min !== 'number' || typeof max !== 'number') return undefined;
  const running = Number(live.get(name)?.Count);
  const kept = Math.min(Math.max(running, min), max);
  return kept === asked || asked < min || asked > max ? undefined : { name, asked, running, kept };
}

function hasAutoscaled(job: Json | undefined): boolean {
  return [...named(job, 'TaskGroups').values()].some(isAutoscaled);
}

/** A job that is new, or that this token or this Nomad will never show, has no count to keep. */
function unlessItMayPass(error: Error): undefined {
  if (mayPass(error)) throw cannotKeep(error.message);
  return undefined;
}

function cannotKeep(cause: string): NotSent {
  return new NotSent('cannot-keep', `cannot keep the live counts of autoscaled groups: ${cause}`);
}

/** An older spec, in which each autoscaled group has its count from the version that `sourceOf` gives for it. */
export function withCountsOf(spec: JsonObject, sourceOf: (group: Json | undefined) => Job): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => {
    const later = named(sourceOf(group.Name).spec, 'TaskGroups').get(group.Name);
    return isAutoscaled(group) && isAutoscaled(later) ? { ...group, Count: later.Count } : group;
  });
}
