// The jobs that passed through. Nomad keeps six versions, which a seventh concurrent writer would already outrun.
import type { IncomingMessage } from 'node:http';
import { gunzipSync } from 'node:zlib';
import type { Ledger, LedgerKey } from '../../guard/ledger.ts';
import type { JobRef } from './address.ts';
import { type Job, readJob } from './job.ts';

/** A larger job is left to Nomad's history. */
const MAX_JOB_BYTES = 1024 * 1024;

export class Memory {
  readonly #ledger: Ledger;
  readonly #maxDepth: number;

  constructor(ledger: Ledger, maxDepth: number) {
    this.#ledger = ledger;
    this.#maxDepth = maxDepth;
  }

  /** Reads a job, and keeps its text unparsed. It overwrites, since a restored cluster uses its indexes again. */
  learn(ref: JobRef, json: Buffer): Job | undefined {
    const job = readJob(json, this.#maxDepth);
    if (job?.id !== ref.id) return undefined;
    if (json.length <= MAX_JOB_BYTES) this.#ledger.remember(key(ref, job.index), json.toString(), 'read');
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
}

/** Without the region, which a read seldom names and a posted-back job always does. The job itself has it. */
function key({ namespace, id }: JobRef, version: string): LedgerKey {
  return { cluster: 'nomad', kind: 'job', id: `${namespace}/${id}`, version, view: '' };
}
