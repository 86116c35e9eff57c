// Reports an edit that Nomad lost by accepting two writes at once. Turns and locks prevent that, but a token may
// lack the right to the lock, and a sidecar that restarts while Nomad is stalled does not know of the write that it left
// there. Both writes then show in the job's history.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Counter } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { type Job, withoutCounts } from '../../clusters/nomad/job.ts';
import { jobName } from '../../clusters/nomad/regions.ts';
import { equal, field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import type { Logger } from '../../telemetry/log.ts';
import { truncate } from '../../telemetry/truncate.ts';
import type { FrontContext } from '../front.ts';
import type { NoLockReason } from './multi-sidecar/shared-turns.ts';
import { THE_POLICY } from './multi-sidecar/variables.ts';
import type { Remarks } from './remarks.ts';
import type { SideReads } from './side-reads.ts';

/** A write that took this long is checked even if it had the lock: one that raced another in a stalled server is slow. */
const SLOW_MS = 100;
/** The check waits this long, so that the rival's write has been committed too. */
const DELAY_MS = 250;
/** Two writes that waited out the same stall get SubmitTimes at most this far apart. */
const STALL_MS = 500;
/** Otherwise a rival was checked before this write's reply, and got its SubmitTime at most this much later. */
const STAMP_MS = 20;
const MAX_CHECKS = 256;
const MAX_REMEMBERED = 4096;

/** A write that Nomad acknowledged. */
export interface Applied {
  /** The JobModifyIndex in the reply. */
  readonly index: string;
  /** The index that a register enforced, which is zero for a create. */
  readonly enforced?: string;
  /** A scale with a count, which should change nothing else. */
  readonly isScale: boolean;
}

/** A write's own account of itself, which decides how it is checked. */
export interface Acknowledged extends Applied {
  readonly tookMs: number;
  /** Absent if the write had the job's lock. */
  readonly noLock: NoLockReason | undefined;
}

interface Loss {
  readonly lost: Job;
  readonly by: Job;
}

export class LostEdits {
  readonly #log: Logger;
  readonly #count: Counter;
  readonly #timeoutMs: number;
  readonly #remarks: Remarks;
  /** The versions that were written in their turn through this sidecar. */
  readonly #own = new LRUCache<string, true>({ max: MAX_REMEMBERED });
  readonly #checks = new Set<Promise<void>>();

  constructor({ telemetry, limits }: FrontContext, remarks: Remarks) {
    this.#log = telemetry.log;
    this.#timeoutMs = limits.writeTimeoutMs;
    this.#remarks = remarks;
    this.#count = telemetry.meter.createCounter('specgate.nomad.lost_edits', {
      description: 'Edits that Nomad accepted and then overwrote with a write that had not seen them',
    });
    // An alert on an increase needs the series before the first loss.
    this.#count.add(0);
  }

  /** Returns at once. The history is read with the caller's token. */
  watch(write: Acknowledged, reads: SideReads): void {
    this.#own.set(versionKey(reads, write.index), true);
    const looks = looksAt(write, this.#remarks.areRead);
    if (looks.length === 0) return;
    if (this.#checks.size >= MAX_CHECKS) return this.#sayUnchecked(write, reads);
    const check = this.#check(write, looks, reads).finally(() => this.#checks.delete(check));
    this.#checks.add(check);
  }

  /** Resolves when the checks that are under way have ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#checks);
  }

  async #check(write: Acknowledged, looks: readonly Look[], reads: SideReads): Promise<void> {
    try {
      for (const look of looks) {
        if (look === 'later') await sleep(DELAY_MS, undefined, { ref: this.#remarks.areRead });
        const history = await reads.history(AbortSignal.timeout(this.#timeoutMs));
        const isCleared = (next: Job): boolean => look === 'now' || this.#own.has(versionKey(reads, next.index));
        const loss = findLoss(write, history, isCleared, write.tookMs < SLOW_MS ? write.tookMs + STAMP_MS : STALL_MS);
        if (loss) return this.#report(loss, reads);
      }
    } catch {
      this.#log.debug({ front: 'nomad', id: nameOf(reads) }, "cannot check the job's history for a lost edit");
      this.#sayUnchecked(write, reads);
    }
  }

  #report({ lost, by }: Loss, reads: SideReads): void {
    const id = nameOf(reads);
    this.#count.add(1);
    this.#log.error(
      { front: 'nomad', id, lostJobVersion: lost.version, byJobVersion: by.version },
      'Nomad accepted two writes at once, and an edit was lost',
    );
    const history = `nomad job history -p -namespace ${truncate(reads.job.namespace)} ${truncate(reads.job.id)}`;
    this.#remarks.add(
      `an edit of job ${id} was lost: Nomad accepted two writes at once, and version ${by.version} overwrote version ${lost.version}. ` +
        `To prevent that, send every write through specgate, with a token that has ${THE_POLICY}. See the lost edit with: ${history}`,
      { fails: true },
    );
  }

  #sayUnchecked({ noLock }: Acknowledged, reads: SideReads): void {
    if (noLock !== 'denied') return;
    this.#remarks.add(
      `cannot tell whether an edit of job ${nameOf(reads)} was lost: the token may not take the job's lock, and the job's history could not be read. Give the token ${THE_POLICY}`,
    );
  }
}

/**
 * A look `now` shows for certain whether a write overwrote another. A look `later` also shows, by signs, whether another
 * overwrote it.
 */
type Look = 'now' | 'later';

function looksAt({ enforced, isScale, noLock, tookMs }: Acknowledged, isRun: boolean): Look[] {
  if (noLock === 'atomic') return [];
  // A register without a check-index overwrites whatever came before it, and asks for no protection.
  const isProtected = enforced !== undefined || isScale;
  const isSlow = tookMs >= SLOW_MS;
  if (!isRun) return isSlow || (isProtected && (noLock === 'denied' || noLock === 'without-locks')) ? ['later'] : [];
  if (!isProtected) return [];
  // A write with the lock can still overwrite one without it. Signs fail a run only if it may have had no lock.
  return noLock === undefined || (noLock === 'off' && !isSlow) ? ['now'] : ['now', 'later'];
}

function nameOf({ job }: SideReads): string {
  return truncate(jobName(job));
}

function versionKey({ job }: SideReads, index: string): string {
  return `${index}/${truncate(jobName(job))}`;
}

export function findLoss(
  applied: Applied,
  history: readonly Job[],
  isCleared: (next: Job) => boolean,
  withinMs = STALL_MS,
): Loss | undefined {
  const written = history.find(({ index }) => index === applied.index);
  // A register that changed nothing names a version that it did not write.
  if (!written || applied.index === applied.enforced) return undefined;
  const before = history.find(({ version }) => version === written.version - 1);
  const after = history.find(({ version }) => version === written.version + 1);
  if (!before) return undefined;
  if (overwrote(applied, written, before, history)) return { lost: before, by: written };
  if (!after || isCleared(after) || Number(after.submitTime - written.submitTime) > withinMs * 1e6) return undefined;
  return wasOverwritten(written, before, after, history) ? { lost: written, by: after } : undefined;
}

/** Whether an edit got in between Nomad's reading of the job for this write, and its commit. */
function overwrote({ enforced, isScale }: Applied, written: Job, before: Job, history: readonly Job[]): boolean {
  if (isScale) return !equal(withoutCounts(written.spec), withoutCounts(before.spec));
  if (enforced === undefined || BigInt(before.index) <= BigInt(enforced)) return false;
  const base = history.find(({ index }) => index === enforced);
  return !equal(before.spec, written.spec) && !(base && equal(before.spec, base.spec));
}

/**
 * Whether the next version overwrote this write. Nomad's history does not say which index a write enforced, so this
 * looks for signs that no ordinary write gives.
 */
function wasOverwritten(written: Job, before: Job, after: Job, history: readonly Job[]): boolean {
  const gapNs = after.submitTime - written.submitTime;
  if (gapNs < -STALL_MS * 1e6) return false;
  const isRevert = history.some(({ version, spec }) => version <= written.version && equal(spec, after.spec));
  if (isRevert || equal(withoutCounts(after.spec), withoutCounts(written.spec))) return false;
  // Nomad stamps a write after its check, so one with an earlier stamp was checked before this one was committed.
  return gapNs < 0n || undoes(before.spec, written.spec, after.spec);
}

/** Whether some value that the edit changed is as it was before. */
function undoes(before: Json | undefined, edited: Json | undefined, after: Json | undefined): boolean {
  if (equal(before ?? null, edited ?? null)) return false;
  if (equal(before ?? null, after ?? null)) return true;
  const was = members(before);
  const now = members(after);
  return Object.entries(members(edited)).some(([name, value]) => undoes(field(was, name), value, field(now, name)));
}

/** An object's fields, or a list's groups, tasks or other named members. */
function members(value: Json | undefined): JsonObject {
  if (!Array.isArray(value)) return isObject(value) ? value : {};
  return Object.fromEntries(
    value.flatMap((member) => {
      const name = field(member, 'Name');
      return typeof name === 'string' ? [[name, member]] : [];
    }),
  );
}
