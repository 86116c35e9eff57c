// The versions of jobs that the sidecar has seen, kept in the ledger as bases for later writes. Nomad's own history
// keeps only six versions, so the seventh of several concurrent writers would not find its base there.
import type { IncomingMessage } from 'node:http';
import { gunzipSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import type { JobRef } from '../../clusters/nomad/api.ts';
import type { NextChange } from '../../clusters/nomad/authored.ts';
import { MAX_CACHED_BYTES } from '../../clusters/nomad/body.ts';
import { type Job, readJob } from '../../clusters/nomad/job.ts';
import type { Ledger, LedgerKey } from '../../guard/ledger.ts';
import type { WatchRoute } from '../../relay/http/route.ts';
import { unlessThrown } from '../../unless-thrown.ts';

/** A larger job is not recorded, so its base can come only from Nomad's history. */
const MAX_JOB_BYTES = 1024 * 1024;

export class Bases {
  readonly #ledger: Ledger;
  readonly #maxDepth: number;
  /** The newest entries of the ledger as objects, so that writes with one base, and their records, parse it once. */
  readonly #recent = new LRUCache<string, Job>({
    max: 64,
    maxSize: 16 * MAX_CACHED_BYTES,
    maxEntrySize: MAX_CACHED_BYTES,
    sizeCalculation: (job) => job.json.length,
  });
  #clock = 0;

  constructor(ledger: Ledger, maxDepth: number) {
    this.#ledger = ledger;
    this.#maxDepth = maxDepth;
  }

  /**
   * Reads a job and records its text unparsed. It replaces an earlier entry for the same index, since a cluster that
   * was restored from a snapshot uses its indexes again.
   */
  record(ref: JobRef, json: Buffer): Job | undefined {
    // A job that is cached is copied, since it may be a slice of a whole history.
    const job = readJob(json.length <= MAX_CACHED_BYTES ? Buffer.from(json) : json, this.#maxDepth);
    if (job?.id !== ref.id) return undefined;
    // A job that is too large to keep still replaces what its index stood for.
    this.#ledger.remember(key(ref, job.index), json.length <= MAX_JOB_BYTES ? json.toString() : '', 'read');
    this.#recent.set(recentKey(ref, job.index), job);
    return job;
  }

  /** Records the job in a reply as it streams past, before the client's next request can arrive. */
  recorder(ref: JobRef): Pick<WatchRoute, 'watch' | 'keptBytes'> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const record = ({ headers }: IncomingMessage): void => {
      if (bytes > MAX_JOB_BYTES) return;
      const body = Buffer.concat(chunks);
      const zipped = headers['content-encoding'] === 'gzip';
      // A job that is too large once it is unzipped is not recorded.
      unlessThrown(() => this.record(ref, zipped ? gunzipSync(body, { maxOutputLength: MAX_JOB_BYTES }) : body));
    };
    return {
      watch(reply) {
        if (reply.statusCode !== 200) return undefined;
        reply.once('end', () => record(reply));
        return (chunk) => {
          bytes += chunk.length;
          if (bytes <= MAX_JOB_BYTES) chunks.push(chunk);
        };
      },
      keptBytes: () => Math.min(bytes, MAX_JOB_BYTES),
    };
  }

  /** Keeps a version from eviction while its write waits. It may belong to a job of the same name in another region. */
  hold(ref: JobRef, index: string): (() => Job | undefined) | undefined {
    const held = this.#ledger.hold(key(ref, index));
    const recent = held && this.#recent.get(recentKey(ref, index));
    if (recent) return () => recent;
    return held && (() => readJob(Buffer.from(held() as string), this.#maxDepth));
  }

  /** A count that orders the arrival of writes and the reading of jobs and histories. */
  now(): number {
    return ++this.#clock;
  }

  /** Notes that a job's history was read, by a request that began at `time`. */
  markChecked(ref: JobRef, live: Job, time: number): void {
    this.#ledger.remember(key(ref, '', `checked ${live.region}`), time, 'read');
  }

  /** Whether a read of the job's history that began after `time` has refreshed its recorded versions. */
  isCheckedSince(ref: JobRef, live: Job, time: number): boolean {
    return Number(this.#ledger.hold(key(ref, '', `checked ${live.region}`))?.() ?? 0) > time;
  }

  /** Records which change came after a version, for use once that version has left Nomad's history. */
  recordNextChange(ref: JobRef, job: Job, nextChange: NextChange): void {
    this.#ledger.remember(nextChangeKey(ref, job), nextChange, 'read');
  }

  nextChangeOf(ref: JobRef, job: Job): NextChange | undefined {
    return this.#ledger.hold(nextChangeKey(ref, job))?.() as NextChange | undefined;
  }
}

/**
 * The key leaves out the region: a read rarely names one, while a job that is posted back always does. Callers check
 * the region in the recorded job itself.
 */
function key({ namespace, id }: JobRef, version: string, view = ''): LedgerKey {
  return { cluster: 'nomad', kind: 'job', id: `${namespace}/${id}`, version, view };
}

function recentKey({ namespace, id }: JobRef, index: string): string {
  return `${index} ${namespace}/${id}`;
}

/** SubmitTime tells apart two versions that had the same index, before and after a restore. */
function nextChangeKey(ref: JobRef, { index, submitTime }: Job): LedgerKey {
  return key(ref, index, `nextChange ${submitTime}`);
}
