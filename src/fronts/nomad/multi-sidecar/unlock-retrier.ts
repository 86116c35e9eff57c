// Releases the locks of jobs, and tries again until each is gone. A lock that stays blocks its job until it expires.
import { setTimeout as sleep } from 'node:timers/promises';
import { unlessAborted, withTimeout } from '../../../abort.ts';
import type { JobRef } from '../../../clusters/nomad/api.ts';
import { jobName } from '../../../clusters/nomad/regions.ts';
import { digits, pick } from '../../../json/in-place.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { truncate } from '../../../telemetry/truncate.ts';
import { requireOk, type Variable } from './variables.ts';

/** How long a write's reply, or a shutdown, waits for a release. */
const WAIT_MS = 3_000;
/** After a burst a try may queue for long, and one that is cut short would start again at the back. */
const TRY_TIMEOUT_MS = 30_000;
const RETRY_MS = { first: 100, most: 1_000 };
const GIVE_UP_MS = 120_000;
/** Past this many unfinished releases, one that fails is not tried again. */
const MAX_UNFINISHED = 4096;
/** Nomad's words for a lock that is no longer ours. Their status differs between its releases. */
const NOT_HELD = /variable doesn't (exist|hold a lock)/;

/** A lock that Nomad has granted to this sidecar, or may have. */
export interface Grant {
  readonly job: JobRef;
  readonly variable: Variable;
  readonly id: string;
}

export class UnlockRetrier {
  readonly #log: Logger;
  readonly #unfinished = new Map<Grant, Promise<void>>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Never rejects. If Nomad is slow, it resolves while the tries go on. */
  release(grant: Grant): Promise<void> {
    const tries = this.#untilGone(grant).finally(() => this.#unfinished.delete(grant));
    this.#unfinished.set(grant, tries);
    return withTimeout(WAIT_MS, [], (signal) => unlessAborted(tries, signal));
  }

  /** Gives the unfinished releases a last moment, and logs those that remain. */
  async drain(): Promise<void> {
    await unlessAborted(Promise.all(this.#unfinished.values()), AbortSignal.timeout(WAIT_MS));
    for (const grant of this.#unfinished.keys()) this.#leave(grant, 'the sidecar is shutting down');
  }

  async #untilGone(grant: Grant): Promise<void> {
    const giveUpAt = performance.now() + GIVE_UP_MS;
    for (let pauseMs = RETRY_MS.first; ; pauseMs = Math.min(2 * pauseMs, RETRY_MS.most)) {
      try {
        return await releaseAndDelete(grant, AbortSignal.timeout(TRY_TIMEOUT_MS));
      } catch (error) {
        const givesUp = performance.now() > giveUpAt || this.#unfinished.size > MAX_UNFINISHED;
        if (givesUp) return this.#leave(grant, (error as Error).message);
      }
      await sleep(pauseMs);
    }
  }

  #leave({ job }: Grant, cause: string): void {
    this.#log.error({ front: 'nomad', id: truncate(jobName(job)), cause }, "the job's lock may be left behind");
  }
}

/**
 * Deleting leaves nothing behind for a job id that somebody made up, and gives other sidecars a moment to take the lock.
 * Nomad deletes no variable that is locked or has moved on, so the next holder's lock is safe.
 */
async function releaseAndDelete({ variable, id }: Grant, signal: AbortSignal): Promise<void> {
  const released = await variable('PUT', signal, { 'lock-release': '' }, { Lock: { ID: id } });
  // Another sidecar holds the lock by now, and will delete the variable.
  if (released.status === 409) return;
  // An earlier try may have released the lock and then failed, which leaves the variable.
  const { body } = NOT_HELD.test(released.body.toString())
    ? requireOk(await variable('GET', signal), 404, 403)
    : requireOk(released, 404);
  const cas = digits(pick(body, 'modifyindex').modifyindex);
  // A token that may only write leaves an empty variable, which blocks nobody.
  if (cas) requireOk(await variable('DELETE', signal, { cas }), 409, 403);
}
