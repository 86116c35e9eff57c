// The jobs that passed through. Nomad keeps six versions, which a seventh concurrent writer would already outrun.
import type { IncomingMessage } from 'node:http';
import { gunzipSync } from 'node:zlib';
import type { Ledger, LedgerKey } from '../../guard/ledger.ts';
import type { JobRef } from './identify-job.ts';
import type { Sequel } from './authored/history.ts';
import { type Job, readJob } from './job.ts';

/** A larger job is left to Nomad's history. */
const MAX_JOB_BYTES = 1024 * 1024;

export class Memory {
  readonly #ledger: Ledger;
  readonly #maxDepth: number;
  #clock = 0;

  constructor(ledger: Ledger, maxDepth: number) {
    this.#ledger = ledger;
    this.#maxDepth = maxDepth;
  }

  /** Reads a job, and keeps its text unparsed. It overwrites, since a restored cluster uses its indexes again. */
  learn(ref: JobRef, json: Buffer): Job | undefined {
    const job = readJob(json, this.#maxDepth);
    if (job?.id !== ref.id) return undefined;
    // A job that is too large to keep still replaces what its index stood for.
    this.#ledger.remember(key(ref, job.index), json.length <= MAX_JOB_BYTES ? json.toString() : '', 'read');
    return job;
  }

  /** Learns from a reply as it passes, before the client's next request can arrive. */
  learner(ref: JobRef, reply: IncomingMessage): ((chunk: Buffer) => void) | undefined {
    if (reply.statusCode !== 200) return undefined;
    const chunks: Buffer[] = [];
    let bytes = 0;
    reply.once('end', () => {
      if (bytes > MAX_JOB_BYTES) return;
      const body = Buffer.concat(chunks);
      const zipped = reply.headers['content-encoding'] === 'gzip';
      try {
        this.learn(ref, zipped ? gunzipSync(body, { maxOutputLength: MAX_JOB_BYTES }) : body);
      } catch {
        // Too large once unpacked.
      }
    });
    return (chunk) => {
      if ((bytes += chunk.length) <= MAX_JOB_BYTES) chunks.push(chunk);
    };
  }

  /** Holds on to a version while its write waits. It may be a namesake's in another region. */
  hold(ref: JobRef, index: string): (() => Job | undefined) | undefined {
    const held = this.#ledger.hold(key(ref, index));
    return held && (() => readJob(Buffer.from(held() as string), this.#maxDepth));
  }

  /** A count that orders the arrival of writes and the reading of histories. */
  now(): number {
    return ++this.#clock;
  }

  /** Notes that a job's history was read, by a request that began at `time`. */
  markChecked(ref: JobRef, live: Job, time: number): void {
    this.#ledger.remember(key(ref, '', `checked ${live.region}`), time, 'read');
  }

  /** Whether the job's history has replaced what is remembered of it, after `time`. */
  isCheckedSince(ref: JobRef, live: Job, time: number): boolean {
    return Number(this.#ledger.hold(key(ref, '', `checked ${live.region}`))?.() ?? 0) > time;
  }

  /** Keeps what history showed to follow a version, for when that version has left it. */
  markSequel(ref: JobRef, job: Job, sequel: Sequel): void {
    this.#ledger.remember(sequelKey(ref, job), sequel, 'read');
  }

  sequelOf(ref: JobRef, job: Job): Sequel | undefined {
    return this.#ledger.hold(sequelKey(ref, job))?.() as Sequel | undefined;
  }
}

/** Without the region, which a read seldom names and a posted-back job always does. The job itself has it. */
function key({ namespace, id }: JobRef, version: string, view = ''): LedgerKey {
  return { cluster: 'nomad', kind: 'job', id: `${namespace}/${id}`, version, view };
}

/** SubmitTime tells apart two versions that had the same index, before and after a restore. */
function sequelKey(ref: JobRef, { index, submitTime }: Job): LedgerKey {
  return key(ref, index, `sequel ${submitTime}`);
}
