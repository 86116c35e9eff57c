// The reads about one job.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@opentelemetry/api';
import { withTimeout } from '../../abort.ts';
import { NotSent } from '../../guard/contract.ts';
import { pick, text } from '../../json/in-place.ts';
import { JsonScanner } from '../../json/scanner.ts';
import { equal, field, type Json, type JsonObject, parseJson, stringifyJson } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import { PermanentError } from '../../release/contract.ts';
import { askTwice, callerFor, inNamespace, type JobRequest, type Query, refusal } from './api.ts';
import { isDecodable, type Job, readJob } from './job.ts';
import type { Check } from './reading.ts';

/** For a read with no deadline of its own, so that a connection which has died silently is given up. */
export const READ_MS = 30_000;
const BLOCKING_READ_MS = 90_000;
/** Nomad routes by the end of the path, so a read of the job `a/summary` is about the job `a`. */
const ENDS_LIKE_A_ROUTE =
  /\/(evaluate|allocations|evaluations|periodic\/force|summary|dispatch(\/payload)?|versions|deployments?|services|submission|actions?|plan|scale|revert|stable)$|^[^/]*\/[^/]*\/[^/]*\/tag$/;

export type JobList = 'evaluations' | 'allocations' | 'deployments';

/** Reads about one job, with the token of the request that wrote it. */
export class JobReads {
  readonly address: JobRequest;
  readonly #client: HttpClient;
  readonly #maxDepth: number;
  readonly #context: Context | undefined;

  constructor(client: HttpClient, address: JobRequest, maxDepth: number, context?: Context) {
    this.address = address;
    this.#client = client;
    this.#maxDepth = maxDepth;
    this.#context = context;
  }

  /** Undefined if Nomad has no such job. */
  async job(signal?: AbortSignal): Promise<Job | undefined> {
    const { id } = this.address.job;
    if (ENDS_LIKE_A_ROUTE.test(id))
      throw new PermanentError('Nomad cannot show a job whose id ends like one of its routes');
    const reply = await this.#fetch('', signal);
    if (reply.status === 404 && reply.body.toString() === 'job not found') return undefined;
    if (!isDecodable(this.#bodyOf(reply), this.#maxDepth))
      throw new PermanentError('the job is too large or too deep to decode');
    const job = readJob(reply.body, this.#maxDepth);
    if (job?.id !== id) throw new PermanentError('the reply is not the job');
    return job;
  }

  /** The file that a version was registered from, if Nomad has kept one. */
  async submission(version: number, signal?: AbortSignal): Promise<Buffer | undefined> {
    const reply = await this.#fetch('/submission', signal, { version: String(version) });
    return reply.status === 404 ? undefined : this.#bodyOf(reply);
  }

  /** Newest first, and perhaps with gaps. */
  async history(signal?: AbortSignal): Promise<Job[]> {
    return jobsIn((await this.get('/versions', signal)).body, (json) => readJob(json, this.#maxDepth));
  }

  /** `rest` follows the job's own path. Rejects unless Nomad answers 200. */
  async get(rest: string, signal?: AbortSignal, query?: Query): Promise<HttpReply> {
    const reply = await this.#fetch(rest, signal, query);
    return { ...reply, body: this.#bodyOf(reply) };
  }

  async list<Item>(what: JobList, signal?: AbortSignal): Promise<Item[]> {
    return (JSON.parse(this.#bodyOf(await this.#fetch(`/${what}`, signal)).toString()) as Item[] | null) ?? [];
  }

  /** A list of the job's whole namespace. */
  async listAll<Item>(what: JobList | 'jobs', filter: string): Promise<Item[]> {
    const reply = await this.#call(`/v1/${what}`, '', undefined, { filter });
    return (JSON.parse(this.#bodyOf(reply).toString()) as Item[] | null) ?? [];
  }

  /** Whether Nomad's own diff finds that a submitted job is the stored one. */
  async isStored(submitted: Buffer, stored: Job, signal?: AbortSignal): Promise<boolean> {
    const plan = await this.#plan(submitted.toString(), signal);
    return plan?.diff.Type === 'None' && plan.index === stored.index;
  }

  /** The same for any version. Nomad compares only with the current one, from which both must then differ alike. */
  async wasStored(submitted: Buffer, version: Job, signal?: AbortSignal): Promise<boolean> {
    const plan = await this.#plan(submitted.toString(), signal);
    if (!plan || plan.index === version.index) return plan?.diff.Type === 'None';
    return equal(await this.#plan(stringifyJson(version.spec), signal), plan);
  }

  /** The latest results of the checks that Nomad itself runs. The allocation's node answers this. */
  async checks(allocation: string): Promise<Check[]> {
    const reply = await this.#call('/v1/client/allocation/{name}/checks', allocation);
    return Object.values((JSON.parse(this.#bodyOf(reply).toString()) as Record<string, Check> | null) ?? {});
  }

  /** The last bytes that a task wrote. It needs the capability `read-logs`. */
  async logs(
    { allocation, task }: { readonly allocation: string; readonly task: string },
    type: 'stdout' | 'stderr',
    bytes: number,
    signal: AbortSignal,
  ): Promise<Buffer> {
    const query = { task, type, origin: 'end', offset: String(bytes), plain: 'true' };
    return this.#bodyOf(await this.#call('/v1/client/fs/logs/{name}', allocation, signal, query));
  }

  /** The job as it was when an allocation was placed. */
  async allocatedJob(allocation: string): Promise<Json | undefined> {
    return field(parseJson(this.#bodyOf(await this.#call('/v1/allocation/{name}', allocation)).toString()), 'Job');
  }

  /** The id of the job that an evaluation is for. */
  async evaluatedJob(evaluation: string): Promise<string> {
    return text(pick(this.#bodyOf(await this.#call('/v1/evaluation/{name}', evaluation)), 'jobid').jobid);
  }

  /** How a job differs from the current one, which has this index. It writes nothing. */
  async #plan(job: string, signal?: AbortSignal): Promise<{ diff: JsonObject; index: string } | undefined> {
    const { status, body } = await this.#fetch('/plan', signal, undefined, Buffer.from(`{"Diff":true,"Job":${job}}`));
    if (status !== 200) return undefined;
    const { Diff, JobModifyIndex } = JSON.parse(body.toString()) as {
      Diff?: JsonObject | null;
      JobModifyIndex: number;
    };
    return Diff ? { diff: Diff, index: String(JobModifyIndex) } : undefined;
  }

  #bodyOf(reply: HttpReply): Buffer {
    if (reply.status === 200) return reply.body;
    const error = refusal(reply, inNamespace('read-job', this.address.job.namespace));
    // A gateway answers 404 or the like while Nomad restarts, so only a want of rights is for good.
    throw reply.status === 401 || reply.status === 403 ? error : new Error(error.message);
  }

  #fetch(rest: string, signal?: AbortSignal, query?: Query, body?: Buffer): Promise<HttpReply> {
    return this.#call(`/v1/job/{id}${rest}`, this.address.job.id, signal, query, body);
  }

  #call(template: string, id: string, stop?: AbortSignal, query?: Query, body?: Buffer): Promise<HttpReply> {
    return withTimeout(query?.wait ? BLOCKING_READ_MS : READ_MS, [stop], (signal) =>
      askTwice(
        this.#client,
        callerFor(this.address),
        { template, id, query, body },
        { context: this.#context, signal },
      ),
    );
  }
}

/** The versions in a reply of `/versions`, newest first. */
export function jobsIn(reply: Buffer, read: (json: Buffer) => Job | undefined): Job[] {
  const found: (Job | undefined)[] = [];
  const { versions } = pick(reply, 'versions');
  if (versions) new JsonScanner(Infinity, (json) => found.push(read(json))).push(versions.bytes);
  return found.filter((job) => job !== undefined).sort((a, b) => b.version - a.version);
}

/** A read before a write is tried this often, so that a blip does not fail a write that would have gone through. */
const READ_TRIES = { count: 4, pauseMs: 500 };

/** For a read without which a write must not be sent. Rejects with NotSent. */
export async function readOrRefuse<T>(signal: AbortSignal | undefined, read: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await read();
    } catch (error) {
      if (error instanceof PermanentError || signal?.aborted || tries === READ_TRIES.count) {
        throw new NotSent(
          'cannot-record',
          `the deploy cannot record the job as it is now: ${(error as Error).message}`,
        );
      }
    }
    await sleep(READ_TRIES.pauseMs);
  }
}
