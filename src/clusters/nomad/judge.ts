// Decides from a job's readings whether its rollout has ended, and how. It reads nothing and has no clock.
import { changedPaths } from '../../spec/compare.ts';
import { shortlist } from '../../spec/paths.ts';
import { field } from '../../json/value.ts';
import { type Job, withoutCounts } from './job.ts';
import { JOB } from './shapes.ts';
import { type Cause, jobCause, nomadCommand, shortId, taskCause } from './causes.ts';
import { HealthHistory } from './health.ts';
import { judgeOneShot } from './judge-one-shot.ts';
import { judgeService, vanishedGroup } from './judge-service.ts';
import { type Deployment, describePlacement, hasFailed, isLive, newest, type Reading } from './reading.ts';
import { type Judgement, type JobState, jobStateOf } from './job-state.ts';
import { declaredKind, isOneShot, isTemplate, pausesMs, reactionMs, WAIT_KEY } from './spec.ts';
import { sameButForCounts } from './effects.ts';

/** How long Nomad gets to begin its own rollback, so that an undo does not race with it. */
const AUTO_REVERT_MS = 3_000;
/** For a node to restart a task after its template has changed, and to tell the servers. */
const REPORT_MS = 3_000;

export interface Watched {
  /** The job as the write left it. */
  readonly stored: Job;
  /** The write left the spec as it was. */
  readonly isUnchanged: boolean;
  /** The write put an earlier spec back. */
  readonly isUndo?: boolean;
  /** When the deploy began, or its undo, by the wall clock. Earlier failures are history. */
  readonly sinceMs: number;
}

export interface Circumstances {
  /** See Watch.look. */
  readonly excused: boolean;
  /** When the command last wrote a variable, by the readings' clock. */
  readonly variableAtMs?: number;
}

export class JobJudge {
  /** The job is unchanged, and its first reading shows that it was not healthy when the deploy began. */
  isBystander = false;
  readonly #watched: Watched;
  readonly #history: HealthHistory;
  #isFirst = true;
  #cause: Cause | undefined;
  #failedAtMs: number | undefined;
  /** How a one-shot has ended, which Nomad forgets when it collects the job. */
  #ending: Judgement | undefined;

  constructor(watched: Watched) {
    this.#watched = watched;
    this.#history = new HealthHistory(watched.sinceMs, watched.isUnchanged ? Infinity : Number(watched.stored.index));
  }

  judge(reading: Reading, { excused, variableAtMs = -Infinity }: Circumstances): Judgement {
    const { stored, isUnchanged, isUndo } = this.#watched;
    const { job, atMs } = reading;
    if (!job && stored.spec.Stop === true) return { state: 'healthy', detail: 'stopped' };
    if (!job && this.#ending) return this.#ending;
    if (job?.createIndex !== stored.createIndex) return { state: 'replaced', detail: 'another has purged the job' };
    const isReplaced = !sameButForCounts(stored.spec, job.spec);
    // Another's scale makes a new version of the same release, whose deployment then counts as this one's.
    const lastIndex = Number(isReplaced ? stored.index : job.index);
    const deployment = newest(
      reading.deployments.filter(({ JobSpecModifyIndex: at }) => at >= Number(stored.index) && at <= lastIndex),
    );
    const isFailed = deployment?.Status === 'failed';
    // Only Nomad's own rollback stores a version with an earlier SubmitTime.
    if (isReplaced || job.submitTime < stored.submitTime) {
      return isFailed ? failedDeployment(deployment, stored, reading, this.#cause) : replacement(stored, job);
    }
    const rollout = jobStateOf(reading, job);
    const settled = withoutRollout(rollout);
    if (settled) return settled;
    if (isOneShot(job)) return this.#judgeOneShot(rollout);

    const isActive = deployment?.JobSpecModifyIndex === lastIndex && !/^(successful|failed)$/.test(deployment.Status);
    if (this.#isFirst && isUnchanged) this.isBystander = !this.#wasHealthy(rollout);
    this.#isFirst = false;
    this.#history.note(rollout, excused);
    const vanished = isUnchanged || isUndo ? undefined : vanishedGroup(rollout);
    const judgement = vanished ?? judgeService(rollout, isActive ? deployment : undefined, this.#history);
    // Canaries that have become healthy are not rejected for what ailed them while they started.
    this.#cause = judgement.state === 'awaiting promotion' ? undefined : (judgement.cause ?? this.#cause);
    // The deployment of an unchanged job may have failed long ago, for a reason that has passed.
    if (isFailed && !(isUnchanged && isWell(judgement, rollout))) {
      return failedDeployment(deployment, stored, reading, this.#cause);
    }
    if (isActive && deployment.Status === 'paused') {
      const resume = `${nomadCommand('deployment resume', job)} ${shortId(deployment)}`;
      return { state: 'paused', detail: `its deployment goes on after \`${resume}\`` };
    }
    if (
      judgement.state === 'failed' &&
      isActive &&
      rollout.groups.some(({ spec }) => field(spec, 'Update', 'AutoRevert'))
    ) {
      const leftMs = (this.#failedAtMs ??= atMs) + AUTO_REVERT_MS - atMs;
      if (leftMs > 0) return { ...pending(leftMs), ...judgement, state: 'starting', isTroubled: true };
    }
    const reactsForMs = reactionMs(job) > 0 ? variableAtMs + reactionMs(job) + REPORT_MS - atMs : 0;
    if (judgement.state !== 'healthy' || reactsForMs <= 0) return judgement;
    return { ...pending(reactsForMs), detail: `${judgement.detail}, but a template may yet take up a new variable` };
  }

  #judgeOneShot(rollout: JobState): Judgement {
    const { isUnchanged, sinceMs } = this.#watched;
    const judgement = judgeOneShot(rollout);
    // A reading is several calls, and the job may have been collected between them.
    if (judgement.state === 'healthy' || judgement.state === 'failed') this.#ending = judgement;
    else if (rollout.allocations.length > 0) this.#ending = undefined;
    const isOld = isUnchanged && rollout.own.every(({ ModifyTime }) => ModifyTime / 1e6 < sinceMs);
    if (judgement.state !== 'failed' || !isOld) return judgement;
    const advice = 'Nomad runs it again only if it changes, as with `meta { run = uuidv4() }`';
    return { ...judgement, detail: `${judgement.detail}; that was before this deploy, and ${advice}` };
  }

  #wasHealthy(rollout: JobState): boolean {
    const { job, groups, allocations } = rollout;
    // The same spec from another token is a new version, which its allocations may not have been given yet.
    const candidates = allocations.filter(
      (each) => each.DesiredStatus === 'run' || each.ModifyIndex > Number(job.index),
    );
    return groups.every(({ spec, wanted }) => {
      const healthy = candidates.filter(
        (each) =>
          each.TaskGroup === spec.Name &&
          (rollout.isScheduling || each.JobVersion === job.version) &&
          this.#history.wasHealthy(each, spec, rollout),
      );
      return healthy.length >= wanted;
    });
  }
}

function pending(forMs: number): Extract<Judgement, { state: 'starting' }> {
  return { state: 'starting', detail: '', progress: 0, allowanceMs: forMs, isTroubled: false, lookAgainMs: forMs };
}

/** All its allocations are in place and none is in trouble, although some may still be being timed. */
function isWell(judgement: Judgement, { groups }: JobState): boolean {
  if (judgement.state !== 'starting') return judgement.state === 'healthy';
  return !judgement.isTroubled && groups.every(({ wanted, placed }) => placed.filter(isLive).length >= wanted);
}

/** The verdict on a job that has nothing to roll out, or that its owner does not want watched. */
function withoutRollout({ job, allocations, groups }: JobState): Judgement | undefined {
  const kind = declaredKind(job) ?? 'healthy';
  if (kind === 'none') return { state: 'healthy', detail: `stored; its ${WAIT_KEY} is "none"`, isFinal: true };
  if (kind !== 'healthy' && kind !== 'complete') {
    return { state: 'failed', detail: `its meta key ${WAIT_KEY} must be "healthy", "complete" or "none"` };
  }
  if (job.spec.Stop === true) {
    const left = allocations.filter(isLive).length;
    if (left === 0) return { state: 'healthy', detail: 'stopped' };
    const allowanceMs = Math.max(0, ...groups.map(({ spec }) => pausesMs(spec)));
    return { ...pending(allowanceMs), detail: `${left} still stopping`, progress: allocations.length - left };
  }
  if (!isTemplate(job)) return undefined;
  return {
    state: 'healthy',
    detail: `registered; ${job.spec.Periodic ? 'it runs on its schedule' : 'it runs when dispatched'}`,
  };
}

function replacement(stored: Job, job: Job): Judgement {
  if (job.submitTime < stored.submitTime)
    return { state: 'rolled back', detail: `Nomad stored version ${job.version}` };
  if (job.spec.Stop === true && stored.spec.Stop !== true)
    return { state: 'replaced', detail: 'another has stopped the job' };
  const fields = shortlist(changedPaths(withoutCounts(stored.spec), withoutCounts(job.spec), JOB)).join(', ');
  return { state: 'replaced', detail: `another has registered version ${job.version}, which changes ${fields}` };
}

/** `seen` is the last cause that the allocations showed. A check's answer goes with its allocation. */
function failedDeployment(
  { StatusDescription }: Deployment,
  stored: Job,
  reading: Reading,
  seen: Cause | undefined,
): Judgement {
  const state = StatusDescription.includes('- rolling back') ? 'rolled back' : 'failed';
  const since = reading.evaluations.filter(({ CreateIndex }) => CreateIndex >= Number(stored.index));
  const unplaced = Object.entries(newest(since.filter(({ FailedTGAllocs }) => FailedTGAllocs))?.FailedTGAllocs ?? {});
  const ofRelease = reading.allocations.filter(({ JobVersion }) => JobVersion === stored.version);
  const cause =
    taskCause(ofRelease.filter(hasFailed), stored) ??
    seen ??
    taskCause(ofRelease, stored) ??
    jobCause(unplaced.map(describePlacement)[0] ?? '', stored);
  return { state, detail: [cause.text, StatusDescription].filter(Boolean).join('; '), more: cause.more, cause };
}
