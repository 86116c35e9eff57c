// A note per job in Nomad Variables, which keeps its authored index when history no longer shows it. It is a cache.
import { createHash, randomInt } from 'node:crypto';
import { field, isObject, type Json, parseUnambiguous, stringifyJson } from '../../../json/value.ts';
import { truncate } from '../../../telemetry/truncate.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { type Authored, authoredSpec } from '../authored/history.ts';
import type { Job } from '../job.ts';
import type { Reader } from '../side-reads.ts';
import { jobName } from '../regions.ts';
import { digits, pick, text } from '../../../json/in-place.ts';
import { expect, type Variable, type Variables } from './variables.ts';

const FORMAT = '1';
/** How many notes are checked for each new one. More than one, so that dead notes go faster than they come. */
const SWEEP = 3;

/** No method rejects: without its note a job shows its live index. */
export class Notes {
  readonly #variables: Variables;
  readonly #log: Logger;

  constructor(variables: Variables, log: Logger) {
    this.#variables = variables;
    this.#log = log;
  }

  /**
   * The authored index of a version, given what history says of it. If neither knows, the oldest index that history
   * reaches is noted, so that the next scale does not move it again.
   */
  async settle(job: Job, fromHistory: Authored, reader: Reader, signal: AbortSignal): Promise<string> {
    const variable = this.#variables.of('notes', reader.job, reader.context);
    const { index } = fromHistory.job;
    try {
      const { body } = expect(await variable('GET', signal), 404);
      const items = field(parseUnambiguous(body), 'Items');
      const item = (name: string): Json | undefined => field(items, name);
      // A newer sidecar's note is left to it.
      if (Number(item('format')) > Number(FORMAT)) return index;
      const noted = item('create_index') === job.createIndex ? item('index') : undefined;
      const digest = digestOf(job);
      if (typeof noted === 'string' && /^\d{1,20}$/.test(noted)) {
        // The reply was overtaken, or came from a follower that lags.
        if (BigInt(noted) > BigInt(job.index)) return index;
        if (item('digest') === digest && (!fromHistory.isCertain || index === noted)) return noted;
      }
      const Items = { format: FORMAT, job: jobName(reader.job), create_index: job.createIndex, index, digest };
      const cas = digits(pick(body, 'modifyindex').modifyindex) ?? '0';
      expect(await variable('PUT', signal, { cas }, { Items }), 409);
      if (cas === '0') await this.#sweep(reader, signal);
    } catch (error) {
      this.#warn(reader, error);
    }
    return index;
  }

  /** Reads first, since a delete is a Raft write even if there is nothing to delete. */
  async remove(reader: Reader, signal: AbortSignal): Promise<void> {
    const variable = this.#variables.of('notes', reader.job, reader.context);
    try {
      const cas = digits(pick(expect(await variable('GET', signal), 404).body, 'modifyindex').modifyindex);
      if (cas) expect(await variable('DELETE', signal, { cas }), 409);
    } catch (error) {
      this.#warn(reader, error);
    }
  }

  /**
   * Nobody tells us of a job that was collected, or purged past the sidecar, and our own token cannot read jobs. This
   * caller has just read one, so it can tell for the same namespace.
   */
  async #sweep(reader: Reader, signal: AbortSignal): Promise<void> {
    const notes = await this.#variables.all('notes', reader.job.region, reader.context, signal);
    const prefix = `${reader.job.namespace}/`;
    for (let checked = 0; checked < SWEEP && notes.length > 0; checked++) {
      const [variable] = notes.splice(randomInt(notes.length), 1) as [Variable];
      const { body } = expect(await variable('GET', signal), 404);
      const { items, modifyindex } = pick(body, 'items', 'modifyindex');
      const [name, cas] = [text(items && pick(items.bytes, 'job').job), digits(modifyindex)];
      if (!cas || !name.startsWith(prefix) || !(await reader.isGone(name.slice(prefix.length), signal))) continue;
      expect(await variable('DELETE', signal, { cas }), 409);
    }
  }

  #warn({ job }: Reader, error: unknown): void {
    this.#log.warn(
      { front: 'nomad', id: truncate(jobName(job)), cause: (error as Error).message },
      "cannot keep the job's note",
    );
  }
}

function digestOf(job: Job): string {
  return createHash('sha256')
    .update(stringifyJson(sorted(authoredSpec(job))))
    .digest('hex');
}

/** Nomad writes the keys of a map in any order. */
function sorted(value: Json): Json {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isObject(value)) return value;
  const names = Object.keys(value).filter((name) => (value[name] ?? null) !== null);
  return Object.fromEntries(names.sort().map((name) => [name, sorted(value[name] ?? null)]));
}
