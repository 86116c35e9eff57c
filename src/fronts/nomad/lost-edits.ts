// Reports an edit that Nomad lost by accepting two writes at once. Turns prevent that, but a sidecar that restarts
// while Nomad is stalled does not know of the write that it left there. Both writes then show in the job's history.
import type { Counter } from '@opentelemetry/api';
import { LRUCache } from 'lru-cache';
import { equal, field, isObject, type Json, type JsonObject } from '../../json/value.ts';
import { truncate } from '../../telemetry/truncate.ts';
import type { Logger } from '../../telemetry/log.ts';
import type { FrontContext } from '../front.ts';
import type { Job } from './job.ts';
import type { SideReads } from './side-reads.ts';
import { jobName } from './regions.ts';
import { mapField, withFields } from '../../json/edit.ts';

/** Only a write that took this long is checked: one that raced another in a stalled server is slow itself. */
const SLOW_MS = 100;
/** The check waits this long, so that the rival's write has been committed too. */
const DELAY_MS = 250;
/** Two writes that waited out the same stall get SubmitTimes at most this far apart. */
const TOGETHER_NS = 500_000_000n;
const MAX_CHECKS = 256;
const MAX_REMEMBERED = 4096;

/** A write that Nomad acknowledged. */
export interface Applied {
  /** The JobModifyIndex in the reply. */
  readonly index: string;
  /** The index that a register enforced. */
  readonly enforced?: string;
  /** A scale with a count, which should change nothing else. */
  readonly isScale: boolean;
}

interface Loss {
  readonly lost: Job;
  readonly by: Job;
}

export class LostEdits {
  readonly #log: Logger;
  readonly #count: Counter;
  readonly #timeoutMs: number;
  /** The versions that were written in their turn through this sidecar. */
  readonly #own = new LRUCache<string, true>({ max: MAX_REMEMBERED });
  #checks = 0;

  constructor({ telemetry, limits }: FrontContext) {
    this.#log = telemetry.log;
    this.#timeoutMs = limits.writeTimeoutMs;
    this.#count = telemetry.meter.createCounter('specgate.nomad.lost_edits', {
      description: 'Edits that Nomad accepted and then overwrote with a write that had not seen them',
    });
    // An alert on an increase needs the series before the first loss.
    this.#count.add(0);
  }

  /** Returns at once. The history is read later, with the caller's token. */
  watch(applied: Applied, tookMs: number, reads: SideReads): void {
    this.#own.set(versionKey(reads, applied.index), true);
    if (tookMs < SLOW_MS || this.#checks >= MAX_CHECKS) return;
    this.#checks++;
    setTimeout(() => void this.#check(applied, reads), DELAY_MS).unref();
  }

  async #check(applied: Applied, reads: SideReads): Promise<void> {
    const fields = { front: 'nomad', id: truncate(jobName(reads.job)) };
    try {
      const history = await reads.history(AbortSignal.timeout(this.#timeoutMs));
      const loss = findLoss(applied, history, ({ index }) => this.#own.has(versionKey(reads, index)));
      if (!loss) return;
      this.#count.add(1);
      this.#log.error(
        { ...fields, lostJobVersion: loss.lost.version, byJobVersion: loss.by.version },
        'Nomad accepted two writes at once, and an edit was lost',
      );
    } catch {
      this.#log.debug(fields, "cannot check the job's history for a lost edit");
    } finally {
      this.#checks--;
    }
  }
}

function versionKey({ job }: SideReads, index: string): string {
  return `${index}/${truncate(jobName(job))}`;
}

export function findLoss(applied: Applied, history: readonly Job[], isOwn: (job: Job) => boolean): Loss | undefined {
  const written = history.find(({ index }) => index === applied.index);
  // A register that changed nothing names a version that it did not write.
  if (!written || applied.index === applied.enforced) return undefined;
  const before = history.find(({ version }) => version === written.version - 1);
  const after = history.find(({ version }) => version === written.version + 1);
  if (!before) return undefined;
  if (overwrote(applied, written, before, history)) return { lost: before, by: written };
  if (after && !isOwn(after) && wasOverwritten(written, before, after, history)) return { lost: written, by: after };
  return undefined;
}

/** Whether an edit got in between Nomad's reading of the job for this write, and its commit. */
function overwrote({ enforced, isScale }: Applied, written: Job, before: Job, history: readonly Job[]): boolean {
  if (isScale) return !equal(withoutCounts(written), withoutCounts(before));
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
  if (gapNs > TOGETHER_NS || gapNs < -TOGETHER_NS) return false;
  const isRevert = history.some(({ version, spec }) => version <= written.version && equal(spec, after.spec));
  if (isRevert || equal(withoutCounts(after), withoutCounts(written))) return false;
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

function withoutCounts({ spec }: Job): JsonObject {
  return mapField(spec, 'TaskGroups', (group) => withFields(group, { Count: null }));
}
