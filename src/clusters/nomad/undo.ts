// Puts a job back as it was before the command, keeping what others have changed since.
import { mapField, withFields } from '../../json/edit.ts';
import { field, type JsonObject, stringifyJson } from '../../json/value.ts';
import type { Undone, Watch } from '../../release/contract.ts';
import { same } from '../../spec/compare.ts';
import { merge, type Merge } from '../../spec/merge.ts';
import { shortlist } from '../../spec/paths.ts';
import { taskCause } from './causes.ts';
import { describeMissingPasswords, withoutMissingPasswords } from './credentials.ts';
import { type Effect, effectOf, isUnchanged, sameButForCounts } from './effects.ts';
import { JobReads } from './job-reads.ts';
import { jobStateOf } from './job-state.ts';
import { type Job, named } from './job.ts';
import { judgeOneShot } from './judge-one-shot.ts';
import type { Watched } from './judge.ts';
import { hasStarted, isLive } from './reading.ts';
import { JOB } from './shapes.ts';
import { withSource } from './source.ts';
import { isMultiregion, isOneShot, needsDeployment } from './spec.ts';
import { markedAsUndo } from './undo-mark.ts';
import { UndoWrites } from './undo-writes.ts';
import { JobWatch, read } from './watch.ts';

const IN_DOUBT = 'a reply was lost, and the job may have been changed by another instead';

export interface Written {
  readonly effects: readonly Effect[];
  /** The source of the job from before the first write. */
  readonly submission: string | undefined;
  readonly reads: JobReads;
  readonly writes: UndoWrites;
  watch(watched: Watched): JobWatch;
}

export async function undoJob(written: Written, signal: AbortSignal): Promise<Undone> {
  const { effects, reads, writes } = written;
  const [before, stored] = [effects[0]?.from, effects.at(-1)?.to];
  if (!stored && before && effects.at(-1)?.isCertain) return recreate(before, written, signal);
  if (!stored) return before ? left('another has purged it') : { outcome: 'unchanged' };
  // To register a one-shot's earlier spec would run it again. An unchanged one may be running all the same.
  const runsOnce = [stored, before].some((job) => job && (isOneShot(job) || job.isChild));
  if (runsOnce && !(await isStuck(stored, reads, signal))) return { outcome: 'one-shot' };
  if (isUnchanged(before, stored)) return { outcome: 'unchanged' };
  if ([stored, before].some((job) => job && isMultiregion(job))) {
    const step = before ? `nomad job revert ${stored.id} ${before.version}` : `nomad job stop -global ${stored.id}`;
    return left(`it is a multiregion job, and its other regions are not watched; see to each, as with \`${step}\``);
  }

  const current = await reads.job(signal);
  if (!current && !before) return { outcome: 'removed' };
  // Nomad itself purges a job that has been stopped.
  if (!current && before && stored.spec.Stop === true) return recreate(before, written, signal);
  if (current?.createIndex !== stored.createIndex) return left('another has purged it');
  // Nomad's rollback keeps the SubmitTime of the version that it restores.
  const isRolledBack = current.submitTime < stored.submitTime;
  const isCertain = effects.every((effect) => effect.isCertain);
  if (!before || runsOnce) {
    if (current.spec.Stop === true) return { outcome: 'stopped' };
    if (!isCertain) return left(IN_DOUBT);
    if (!isRolledBack && !sameButForCounts(stored.spec, current.spec)) {
      return left(`the command ${before ? 'wrote' : 'created'} it, but another has changed it since`);
    }
    await writes.stop(current);
    return { outcome: 'stopped' };
  }

  const sinceMs = Date.now();
  const watch = (job: Job, mayPromote: boolean): Watch => {
    const plain = written.watch({ stored: job, isUnchanged: false, isUndo: true, sinceMs });
    return mayPromote ? promoting(plain, job, writes) : plain;
  };
  // Nomad goes back to the last stable version. That is better than a later one that failed, but not than one that had
  // no deployment to make it stable.
  const wentTooFar = current.submitTime < before.submitTime && !needsDeployment(before);
  if (isRolledBack && current.submitTime <= before.submitTime && !wentTooFar)
    return { outcome: 'rolled back', watch: watch(current, true) };
  // A rollback that gets here went too far, or to a version that the command itself wrote, and is undone with the rest.
  const reversal = reverse(effects, isRolledBack ? stored.spec : current.spec);
  if (reversal.outcome === 'conflict') {
    return left(isCertain ? `another has changed ${shortlist(reversal.paths).join(', ')} since` : IN_DOUBT);
  }
  const spec = withAllowedCounts(reversal.spec as JsonObject);
  const isEarlierSpec = sameButForCounts(spec, before.spec);
  // Canaries that hold another's edit, or a version that nobody had promoted, are not the undo's to promote.
  const mayPromote = isEarlierSpec && before.stable;
  if (same(spec, current.spec, JOB)) return { outcome: 'restored', watch: watch(current, mayPromote) };
  if (!isCertain) return left(IN_DOUBT);
  // A record leaves out a source that may hold a credential. After a purge, the version's number names another source.
  const sourceOfEarlier = async (): Promise<string | undefined> =>
    written.submission ??
    (before.createIndex === current.createIndex
      ? await reads.submission(before.version, signal)
      : undefined
    )?.toString();
  const restored = await store(spec, current, isEarlierSpec ? await sourceOfEarlier() : undefined, written, signal);
  return { outcome: 'restored', watch: watch(restored, mayPromote), caveat: caveatOf(spec) };
}

/** Whether a one-shot has never started and cannot start now. Left alone, it would run at some later time, unwatched. */
async function isStuck(stored: Job, reads: JobReads, signal: AbortSignal): Promise<boolean> {
  const reading = await read(reads, signal);
  const { job, allocations } = reading;
  const hasRun = allocations.some((each) => hasStarted(each) && (each.JobVersion >= stored.version || isLive(each)));
  if (job?.createIndex !== stored.createIndex || hasRun || !isOneShot(stored) || stored.spec.Stop === true)
    return false;
  if (job.spec.Stop === true) return true;
  const rollout = jobStateOf(reading, job);
  if (rollout.isScheduling && rollout.own.length === 0) throw new Error('Nomad has yet to schedule it');
  const judgement = judgeOneShot(rollout);
  // An allocation that is being set up could start before a stop reaches its node.
  const isAboutToStart = allocations.some((each) => isLive(each) && !taskCause([each], job));
  return !isAboutToStart && (judgement.state === 'failed' || (judgement.state === 'starting' && judgement.isTroubled));
}

/** The earlier version was approved once. Until its canaries are promoted, the rejected release goes on serving. */
function promoting(watch: JobWatch, job: Job, writes: UndoWrites): Watch {
  return {
    async look(excused, signal) {
      const { deployment, ...finding } = await watch.look(excused, signal);
      if (deployment === undefined) return finding;
      await writes.promote(deployment, job, signal);
      return { state: 'starting', detail: 'its canaries are promoted', progress: 0, allowanceMs: 0, isTroubled: false };
    },
    pause: (hurry, signal) => watch.pause(hurry, signal),
  };
}

function left(reason: string): Undone {
  return { outcome: 'left', reason };
}

/** Takes the command's writes out of a spec, the last one first. */
function reverse(effects: readonly Effect[], current: JsonObject): Merge {
  let spec = current;
  for (const { from, to } of effects.toReversed()) {
    if (!from || !to) continue;
    const merged = merge(to.spec, spec, withLaterCounts(from.spec, to.spec, spec), JOB);
    if (merged.outcome === 'conflict') return merged;
    spec = merged.spec as JsonObject;
  }
  return { outcome: 'merged', spec };
}

/** A count that another has set since the command stays, even if the command had changed that count too. */
export function withLaterCounts(from: JsonObject, to: JsonObject, current: JsonObject): JsonObject {
  return mapField(from, 'TaskGroups', (group) => {
    const [sent, now] = [to, current].map((spec) => named(spec, 'TaskGroups').get(group.Name)?.Count);
    return sent !== undefined && now !== undefined && sent !== now ? { ...group, Count: now } : group;
  });
}

/** Nomad refuses a count outside the group's scaling policy, and an autoscaler may have followed a wider one. */
export function withAllowedCounts(spec: JsonObject): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => {
    const [count, min, max] = [group.Count, field(group, 'Scaling', 'Min'), field(group, 'Scaling', 'Max')];
    if (typeof count !== 'number' || typeof min !== 'number' || typeof max !== 'number') return group;
    return { ...group, Count: Math.min(Math.max(count, min), max) };
  });
}

/** Without a current job it can only create one. The request alone says in which region, whatever a record holds. */
export function registration(spec: JsonObject, current: Job | undefined, submission?: string): Buffer {
  const job = stringifyJson(withFields(spec, { Region: current?.region }));
  const source = submission ? `,"Submission":${submission}` : '';
  return Buffer.from(`{"EnforceIndex":true,"JobModifyIndex":${current?.index ?? 0},"Job":${job}${source}}`);
}

/** Registers a spec, and resolves to the job that Nomad has stored for it. */
async function store(
  spec: JsonObject,
  current: Job | undefined,
  submission: string | undefined,
  { reads, writes }: Written,
  signal: AbortSignal,
): Promise<Job> {
  const plain = registration(withoutMissingPasswords(spec), current, submission);
  // Without a source of its own, Nomad would show the source of some other version beside this one.
  const sourced = submission ? plain : withSource(plain, { isMerged: true });
  const body = current ? markedAsUndo(sourced) : sourced;
  const acknowledged = await writes.register(body, current);
  const effect = await effectOf({ verb: 'register', body, from: current, acknowledged }, reads, signal);
  if (!effect?.to || !effect.isCertain) throw new Error('the job changed while it was put back');
  return effect.to;
}

/** For a job that the command purged, or stopped before Nomad did that. */
async function recreate(before: Job, written: Written, signal: AbortSignal): Promise<Undone> {
  if ((isOneShot(before) || before.isChild) && (before.isChild || before.spec.Stop !== true))
    return { outcome: 'stays removed' };
  if (isMultiregion(before))
    return left('it is a multiregion job, and its other regions are not watched; register it again');
  const current = await written.reads.job(signal);
  // An earlier try, whose reply was lost, may have registered it.
  if (current && !sameButForCounts(current.spec, withoutMissingPasswords(before.spec)))
    return left('another has registered a job of its name since');
  const stored = current ?? (await store(before.spec, undefined, written.submission, written, signal));
  return {
    outcome: 'restored',
    watch: written.watch({ stored, isUnchanged: false, isUndo: true, sinceMs: Date.now() }),
    caveat: caveatOf(before.spec),
  };
}

/** A node that still has the image runs the job without its password, which is better than not at all. */
function caveatOf(spec: JsonObject): string | undefined {
  const missing = describeMissingPasswords(spec);
  return missing && `${missing}, so it runs without; register the job's file again`;
}
