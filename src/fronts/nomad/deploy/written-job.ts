// What the command has done to one job, and the Change that a wait and an undo get for it.
import { setTimeout as sleep } from 'node:timers/promises';
import { NotSent } from '../../../guard/contract.ts';
import { alwaysFailed, type Change, PermanentError, type Subject, type Watch } from '../../../release/contract.ts';
import type { NomadContext } from '../context.ts';
import type { Address, JobRef } from '../identify-job.ts';
import type { Job } from '../job.ts';
import { jobName } from '../regions.ts';
import { HOLD_AFTER_LOST_REPLY_MS } from '../sends.ts';
import { JobReads } from './api.ts';
import type { Limiter } from '../../shared/limiter.ts';
import { isOneShot } from './spec.ts';
import { isUnchanged, type SentWrite, type Step, stepOf, withStep } from './steps.ts';
import { undoJob } from './undo.ts';
import { JobWatch, type Watching } from './watch.ts';

/** A read before a write is tried this often, so that a blip does not fail a write that would have gone through. */
const READ_TRIES = { count: 4, pauseMs: 500 };

/** What all the jobs of a deploy share. */
export interface Deploy extends Watching {
  readonly nomad: NomadContext;
  /** By the wall clock. */
  readonly startedAtMs: number;
  readonly undos: Limiter;
  dismissWaiters(job: WrittenJob, reason: string): void;
}

interface Unsettled extends SentWrite {
  /** Present if the reply was lost. It settles once the write's connection has closed. */
  readonly lost?: Promise<unknown>;
}

/** The guard gives a job one write at a time, so only one write changes this at a time. */
export class WrittenJob {
  /** That of the latest write, whose token the wait and the undo use. */
  address: Address;
  /** Whether the latest write turned out to be stored, whatever its caller was told. */
  isApplied = false;
  readonly #deploy: Deploy;
  #steps: Step[] = [];
  /** The source of the job from before the command. Nomad drops it with that version. */
  #submission: Buffer | undefined;
  #unsettled: Unsettled | undefined;
  #byProvisioner = false;
  #change: Change | undefined;

  constructor(deploy: Deploy, address: Address) {
    this.#deploy = deploy;
    this.address = address;
  }

  /** The job as it is before a write, once the last write is settled. Rejects with NotSent. */
  async readBefore(reads: JobReads, signal: AbortSignal): Promise<Job | undefined> {
    return readOrRefuse(signal, async () => {
      await this.settle(reads, signal);
      const job = await reads.job(signal);
      if (job && this.#steps.length === 0) this.#submission = await reads.submission(job, signal);
      return job;
    });
  }

  /** A write has gone out, and may have been applied. */
  sent(address: Address, write: Unsettled, byProvisioner: boolean): void {
    this.address = address;
    this.#unsettled = write;
    this.#byProvisioner ||= byProvisioner;
    this.#change = undefined;
  }

  /** A register has been acknowledged unsent, since the job was already as it asked. */
  confirmed(address: Address, stored: Job): void {
    this.address = address;
    this.#steps = withStep(this.#steps, { from: stored, to: stored, isCertain: true });
    this.#change = undefined;
  }

  /** Asks Nomad what the last write stored, if that is not known yet. */
  async settle(reads: JobReads, signal: AbortSignal): Promise<void> {
    const unsettled = this.#unsettled;
    if (!unsettled) return;
    if (unsettled.lost) {
      // A write whose reply was lost can still be on its way into the store for a moment after Nomad answers again.
      await unsettled.lost;
      await reads.job(signal);
      await sleep(HOLD_AFTER_LOST_REPLY_MS, undefined, { signal });
    }
    const step = await stepOf(unsettled, reads, signal);
    // A wait may have asked at the same time.
    if (this.#unsettled !== unsettled) return;
    if (step) this.#steps = withStep(this.#steps, step);
    this.isApplied = step?.isCertain === true;
    this.#unsettled = undefined;
    this.#change = undefined;
  }

  reads(): JobReads {
    const { nomad } = this.#deploy;
    return new JobReads(nomad, nomad.pools.ordinary, this.address);
  }

  /** Undefined if the command has done nothing to the job, in sum. */
  change(): Change | undefined {
    this.#change ??= this.#unsettled ? this.#unsettledChange(this.#unsettled) : this.#settledChange();
    return this.#change;
  }

  #settledChange(): Change | undefined {
    const [deploy, steps] = [this.#deploy, this.#steps];
    const [before, last] = [steps[0]?.from, steps.at(-1)];
    if (!last || (!before && !last.to && last.isCertain)) return undefined;
    const { to: stored, isCertain } = last;
    const written = { address: this.address, steps, submission: this.#submission };
    const isSame = stored !== undefined && isCertain && isUnchanged(before, stored);
    const watched = stored && isCertain ? { stored, isUnchanged: isSame, sinceMs: deploy.startedAtMs } : undefined;
    const watch = watched && new JobWatch(watched, this.reads(), deploy);
    const doubt = stored ? 'it is not known whether Nomad stored what the command sent' : 'another has purged the job';
    return {
      ...subjectOf(this.address.job),
      action: !stored && isCertain ? 'removed' : isSame ? 'unchanged' : before ? 'changed' : 'created',
      get isBystander() {
        return watch?.isBystander;
      },
      isOneShot: stored && isOneShot(stored),
      byProvisioner: this.#byProvisioner,
      watch: watch ?? alwaysFailed(doubt),
      // To end the call would fail the script, and with it a release that is not to blame.
      dismissWaiters: (reason) => (watch?.isBystander ? undefined : deploy.dismissWaiters(this, reason)),
      lastLines: watch && ((count, signal) => watch.lastLines(count, signal)),
      undo: (options) => deploy.undos.run(() => undoJob(deploy.nomad, written, deploy, options), options.signal),
    };
  }

  /** Stands in while Nomad cannot be asked, so that this job's trouble holds back no other. */
  #unsettledChange({ from }: Unsettled): Change {
    const settled = async (signal: AbortSignal): Promise<Change | undefined> => {
      await this.#deploy.readings.run(() => this.settle(this.reads(), signal), signal);
      return this.change();
    };
    let watch: Watch = alwaysFailed('Nomad did not store what the command sent');
    return {
      ...subjectOf(this.address.job),
      action: (this.#steps[0] ? this.#steps[0].from : from) ? 'changed' : 'created',
      byProvisioner: this.#byProvisioner,
      watch: {
        async look(excused, signal) {
          const change = await settled(signal);
          if (change?.action === 'removed') return { state: 'healthy', detail: 'purged', isFinal: true };
          watch = change?.watch ?? watch;
          return watch.look(excused, signal);
        },
        pause: (hurry, signal) => watch.pause(hurry, signal),
      },
      lastLines: async (count, signal) => (await settled(signal))?.lastLines?.(count, signal) ?? [],
      async undo(options) {
        const change = await settled(options.signal);
        if (change?.action === 'removed') return { outcome: 'left', reason: 'the command removed it' };
        return change?.undo(options) ?? { outcome: 'unchanged' };
      },
    };
  }
}

export function subjectOf(job: JobRef): Subject {
  return { kind: 'job', name: job.namespace === 'default' ? job.id : jobName(job) };
}

/** For a read without which a write must not be sent. Rejects with NotSent. */
export async function readOrRefuse<T>(signal: AbortSignal, read: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await read();
    } catch (error) {
      if (error instanceof PermanentError || signal.aborted || tries === READ_TRIES.count) {
        throw new NotSent(
          'cannot-record',
          `the deploy cannot record the job as it is now: ${(error as Error).message}`,
        );
      }
    }
    await sleep(READ_TRIES.pauseMs);
  }
}
