// A note per job in Nomad Variables, which keeps its authored index when history no longer shows it. It is a cache.
import { createHash, randomInt } from 'node:crypto';
import { type Authored, authoredSpec } from '../../../clusters/nomad/authored.ts';
import type { Job } from '../../../clusters/nomad/job.ts';
import { jobName } from '../../../clusters/nomad/regions.ts';
import { digits, pick, text } from '../../../json/in-place.ts';
import { field, isObject, type Json, parseUnambiguous, stringifyJson } from '../../../json/value.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { truncate } from '../../../telemetry/truncate.ts';
import type { SideReads } from '../side-reads.ts';
import { requireOk, type Variable, type Variables } from './variables.ts';

const FORMAT = '1';
/** How many notes are checked for each new one. More than one, so that dead notes go faster than they come. */
const PRUNE_PER_NEW_NOTE = 3;

/** No method rejects: without its note a job shows its live index. */
export class Notes {
  readonly #variables: Variables;
  readonly #log: Logger;
  readonly #isRequired: boolean;

  /** Unless they are required, a Nomad or a token that cannot keep notes is nothing to warn of. */
  constructor(variables: Variables, log: Logger, isRequired: boolean) {
    this.#isRequired = isRequired;
    this.#variables = variables;
    this.#log = log;
  }

  /**
   * The authored index of a version, given what history says of it. If neither knows, the oldest index that history
   * reaches is noted, so that the next scale does not move it again.
   */
  async authoredIndex(job: Job, fromHistory: Authored, reads: SideReads, signal: AbortSignal): Promise<string> {
    const variable = this.#variables.of('notes', reads, reads.context);
    const { index } = fromHistory.job;
    try {
      const { body } = requireOk(await variable('GET', signal), 404);
      const items = field(parseUnambiguous(body), 'Items');
      const item = (name: string): Json | undefined => field(items, name);
      // A note in a newer format is left to the newer sidecar that wrote it.
      if (Number(item('format')) > Number(FORMAT)) return index;
      const noted = item('create_index') === job.createIndex ? item('index') : undefined;
      const digest = digestOf(job);
      if (typeof noted === 'string' && /^\d{1,20}$/.test(noted)) {
        // The note is newer than this job: a write overtook the reply, or the reply came from a server that lags.
        if (BigInt(noted) > BigInt(job.index)) return index;
        if (item('digest') === digest && (!fromHistory.isCertain || index === noted)) return noted;
      }
      const Items = { format: FORMAT, job: jobName(reads.job), create_index: job.createIndex, index, digest };
      const cas = digits(pick(body, 'modifyindex').modifyindex) ?? '0';
      requireOk(await variable('PUT', signal, { cas }, { Items }), 409);
      if (cas === '0') await this.#prune(reads, signal);
    } catch (error) {
      this.#warn(reads, error);
    }
    return index;
  }

  /** Reads first, since a delete is a Raft write even if there is nothing to delete. */
  async remove(reads: SideReads, signal: AbortSignal): Promise<void> {
    const variable = this.#variables.of('notes', reads, reads.context);
    try {
      const cas = digits(pick(requireOk(await variable('GET', signal), 404).body, 'modifyindex').modifyindex);
      if (cas) requireOk(await variable('DELETE', signal, { cas }), 409);
    } catch (error) {
      this.#warn(reads, error);
    }
  }

  /**
   * Deletes a few notes whose jobs are gone. Nomad does not tell the sidecar when it garbage-collects a job or a purge
   * bypasses us, and the sidecar's own token cannot read jobs. This caller has just read one, so its token can check
   * others in the same namespace.
   */
  async #prune(reads: SideReads, signal: AbortSignal): Promise<void> {
    const notes = await this.#variables.allNotes(reads, reads.context, signal);
    const prefix = `${reads.job.namespace}/`;
    for (let checked = 0; checked < PRUNE_PER_NEW_NOTE && notes.length > 0; checked++) {
      const [variable] = notes.splice(randomInt(notes.length), 1) as [Variable];
      const { body } = requireOk(await variable('GET', signal), 404);
      const { items, modifyindex } = pick(body, 'items', 'modifyindex');
      const name = text(items && pick(items.bytes, 'job').job);
      const cas = digits(modifyindex);
      if (!cas || !name.startsWith(prefix) || !(await reads.isGone(name.slice(prefix.length), signal))) continue;
      requireOk(await variable('DELETE', signal, { cas }), 409);
    }
  }

  #warn({ job }: SideReads, error: unknown): void {
    this.#log[this.#isRequired ? 'warn' : 'debug'](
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
