// Follows a job for a wait. It reads Nomad whenever an event mentions the job.
import { setTimeout as sleep } from 'node:timers/promises';
import { anyOf, unlessAborted } from '../../abort.ts';
import type { Watch } from '../../release/contract.ts';
import { isFailure, isTroubled } from '../../release/verdicts.ts';
import type { JobEvents } from './events.ts';
import type { JobReads } from './job-reads.ts';
import type { Judgement } from './job-state.ts';
import { type Job, named } from './job.ts';
import { JobJudge, type Watched } from './judge.ts';
import { lastLinesOf } from './logs.ts';
import { type Allocation, type Deployment, type Evaluation, newest, type Reading } from './reading.ts';
import type { SharedReads } from './shared-reads.ts';
import { countChecks, haveSameTasks, isOneShot } from './spec.ts';

/** For checks, which make no event, and for a server whose event stream is turned off or held back. */
const WITHOUT_EVENT_MS = { starting: 2_000, healthy: 10_000 };
/** While events arrive, the pause between readings without one is at least this long for each job that is watched. */
const BESIDE_EVENTS_MS = 100;
/** A large job has many events a second, and each reading lists all its allocations. */
const BETWEEN_READINGS_MS = 100;
const CHECKS_AT_ONCE = 4;

/** What all the watches of a deploy share. */
export interface Watching {
  readonly events: JobEvents;
  readonly reads: SharedReads;
  /** When the command last wrote a variable, by the monotonic clock. */
  variableAtMs?: number;
}

export class JobWatch implements Watch {
  readonly #stored: Job;
  readonly #judge: JobJudge;
  readonly #reads: JobReads;
  readonly #shared: Watching;
  readonly #together: ReturnType<SharedReads['of']>;
  readonly #waits = new WeakSet<AbortSignal>();
  #mentioned = new AbortController();
  #latest: Judgement | undefined;
  #hangsOnChecks = false;

  constructor(watched: Watched, reads: JobReads, shared: Watching) {
    this.#stored = watched.stored;
    this.#judge = new JobJudge(watched);
    this.#reads = reads;
    this.#shared = shared;
    this.#together = shared.reads.of(reads);
  }

  get isBystander(): boolean {
    return this.#judge.isBystander;
  }

  async look(excused: boolean, signal: AbortSignal): Promise<Judgement> {
    const judge = async (): Promise<Judgement> => {
      this.#mentioned = new AbortController();
      const reading = await unlessAborted(read(this.#together, signal), signal);
      if (!reading) throw new Error('the wait has ended');
      const judgement = this.#judge.judge(reading, { excused, variableAtMs: this.#shared.variableAtMs });
      this.#hangsOnChecks = hangsOnChecks(reading, judgement);
      return judgement;
    };
    const first = await judge();
    // A reading is several calls, and Nomad may have acted between them. So a failure must show in two readings.
    this.#latest = isFailure(first) ? await judge() : first;
    return this.#latest;
  }

  async pause(hurry: AbortSignal, signal: AbortSignal): Promise<void> {
    if (!this.#waits.has(signal) && !signal.aborted) {
      this.#waits.add(signal);
      const unsubscribe = this.#shared.events.subscribe(this.#reads.address, () => this.#mentioned.abort());
      signal.addEventListener('abort', unsubscribe);
    }
    await sleep(BETWEEN_READINGS_MS, undefined, { signal: hurry });
    const { state, lookAgainMs = Infinity } = this.#latest ?? {};
    const audience = this.#hangsOnChecks ? 0 : this.#shared.events.audienceOf(this.#reads.address);
    const quietMs = Math.max(WITHOUT_EVENT_MS[state === 'healthy' ? state : 'starting'], audience * BESIDE_EVENTS_MS);
    // On the same beat, so that the jobs share their requests.
    const delayMs = Math.min(lookAgainMs, quietMs - (performance.now() % quietMs));
    await sleep(delayMs, undefined, { signal: anyOf([hurry, this.#mentioned.signal]).signal });
  }

  async lastLines(count: number, signal: AbortSignal): Promise<string[]> {
    const suspect = this.#latest?.cause?.suspect;
    return suspect ? lastLinesOf(suspect, this.#stored, count, this.#reads, signal) : [];
  }
}

/** A check makes no event, except through the verdict of a deployment that is under way. */
function hangsOnChecks({ checks, deployments }: Reading, judgement: Judgement): boolean {
  if (Object.keys(checks).length === 0 || judgement.state === 'healthy') return false;
  return isTroubled(judgement) || newest(deployments)?.Status !== 'running';
}

/**
 * The order matters. Once an evaluation has ended, the allocations that it placed are there, and an allocation is never
 * there before its deployment. `stop` is heeded only between calls, since a call that is cut short costs its connection.
 */
export async function read(
  reads: Pick<JobReads, 'job' | 'list' | 'checks' | 'allocatedJob'>,
  stop: AbortSignal,
): Promise<Reading> {
  const next = <T>(call: () => Promise<T>): Promise<T> => {
    stop.throwIfAborted();
    return call();
  };
  const job = await reads.job();
  const evaluations = await next(() => reads.list<Evaluation>('evaluations'));
  const allocations = await next(() => reads.list<Allocation>('allocations'));
  const deployments = await next(() => reads.list<Deployment>('deployments'));
  const groups = named(job && !isOneShot(job) ? job.spec : undefined, 'TaskGroups');
  const checked = allocations.filter(
    ({ ClientStatus, DesiredStatus, TaskGroup }) =>
      ClientStatus === 'running' && DesiredStatus === 'run' && countChecks(groups.get(TaskGroup) ?? {}) > 0,
  );
  const checks: Record<string, Reading['checks'][string]> = {};
  for (let at = 0; at < checked.length; at += CHECKS_AT_ONCE) {
    const readOne = async ({ ID }: Allocation): Promise<void> => {
      checks[ID] = await reads.checks(ID).catch(({ message }: Error) => message);
    };
    await next(() => Promise.all(checked.slice(at, at + CHECKS_AT_ONCE).map(readOne)));
  }
  const last = job?.spec.Type === 'sysbatch' ? newest(allocations) : undefined;
  const hasRunTheseTasks =
    last && last.JobVersion !== job?.version && haveSameTasks(await next(() => reads.allocatedJob(last.ID)), job?.spec);
  return { job, evaluations, allocations, deployments, checks, hasRunTheseTasks, atMs: performance.now() };
}
