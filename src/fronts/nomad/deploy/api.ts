// The calls that a whole deploy makes to Nomad, as the caller, and the wording of their failures.
import type { Context } from '@opentelemetry/api';
import { pick, text } from '../../../json/in-place.ts';
import { field, type Json, parseJson } from '../../../json/value.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import type { HttpReply, RawHeaders } from '../../../relay/http/message.ts';
import { withTimeout } from '../../../relay/timeout.ts';
import { PermanentError } from '../../../release/contract.ts';
import type { NomadContext } from '../context.ts';
import type { Address } from '../identify-job.ts';
import { isDecodable, type Job, readJob } from '../job.ts';
import { recognise } from '../routes.ts';
import { SideReads } from '../side-reads.ts';
import type { Check } from './reading.ts';

/** For a read with no deadline of its own, so that a connection which has died silently is given up. */
const READ_MS = 30_000;

export interface Caller {
  /** Empty for the agent's own region. */
  readonly region: string;
  readonly namespace: string;
  /** The token and the login. */
  readonly headers: RawHeaders;
}

export type Query = Record<string, string>;

export function targetOf(path: string, { region, namespace }: Omit<Caller, 'headers'>, query?: Query): string {
  return `${path}?${new URLSearchParams({ namespace, ...(region && { region }), ...query }).toString()}`;
}

/** The error for a refused call. `right` is what the token must have for it. */
export function refusal({ status, body }: HttpReply, right: string): Error {
  const words = body.toString('utf8', 0, 300).replace(/\s+/g, ' ').trim();
  if (status === 403) return new PermanentError(`the Nomad token needs ${right} (${words})`);
  const willPass = (status >= 500 || status === 429) && !/No path to region|errors? occurred/.test(words);
  return new (willPass ? Error : PermanentError)(`Nomad answered ${status} (${words})`);
}

export function inNamespace(capability: string, namespace: string): string {
  return `the capability "${capability}" in namespace "${namespace}"`;
}

/** Reads about one job, with the token of the request that wrote it. */
export class JobReads {
  readonly address: Address;
  readonly #nomad: NomadContext;
  readonly #client: HttpClient;
  readonly #context: Context | undefined;

  constructor(nomad: NomadContext, client: HttpClient, address: Address, context?: Context) {
    this.address = address;
    this.#nomad = nomad;
    this.#client = client;
    this.#context = context;
  }

  /** Undefined if Nomad has no such job. */
  async job(signal?: AbortSignal): Promise<Job | undefined> {
    const { id } = this.address.job;
    // Nomad routes by the end of the path, so a read of the job `a/summary` is about the job `a`.
    const { role } = recognise({ method: 'GET', target: `/v1/job/${encodeURIComponent(id)}`, headers: [] });
    if (role !== 'read') throw new PermanentError('Nomad cannot show a job whose id ends like one of its routes');
    const reply = await this.#fetch('', signal);
    if (reply.status === 404 && reply.body.toString() === 'job not found') return undefined;
    const { maxDepth } = this.#nomad.frontContext.limits;
    if (!isDecodable(this.#bodyOf(reply), maxDepth))
      throw new PermanentError('the job is too large or too deep to decode');
    const job = readJob(reply.body, maxDepth);
    if (job?.id !== id) throw new PermanentError('the reply is not the job');
    return job;
  }

  /** The file that a version was registered from, if Nomad has kept one. */
  async submission({ version }: Job, signal: AbortSignal): Promise<Buffer | undefined> {
    const reply = await this.#fetch('/submission', signal, { version: String(version) });
    return reply.status === 404 ? undefined : this.#bodyOf(reply);
  }

  history(signal: AbortSignal): Promise<Job[]> {
    return new SideReads(this.#client, this.#nomad, this.address, this.#context).history(signal);
  }

  async list<Item>(what: 'evaluations' | 'allocations' | 'deployments', signal?: AbortSignal): Promise<Item[]> {
    return (JSON.parse(this.#bodyOf(await this.#fetch(`/${what}`, signal)).toString()) as Item[] | null) ?? [];
  }

  /** Whether Nomad's own diff finds that a submitted job is the stored one. A plan writes nothing. */
  async isStored(submitted: Buffer, stored: Job, signal?: AbortSignal): Promise<boolean> {
    const plan = Buffer.from(`{"Diff":true,"Job":${submitted.toString()}}`);
    const { status, body } = await this.#fetch('/plan', signal, undefined, plan);
    if (status !== 200) return false;
    const { Diff, JobModifyIndex } = JSON.parse(body.toString()) as { Diff?: { Type: string }; JobModifyIndex: number };
    return Diff?.Type === 'None' && String(JobModifyIndex) === stored.index;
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

  #bodyOf(reply: HttpReply): Buffer {
    if (reply.status === 200) return reply.body;
    const error = refusal(reply, inNamespace('read-job', this.address.job.namespace));
    // A gateway answers 404 or the like while Nomad restarts, so only a want of rights is for good.
    throw reply.status === 401 || reply.status === 403 ? error : new Error(error.message);
  }

  #fetch(rest: string, signal?: AbortSignal, query?: Query, body?: Buffer): Promise<HttpReply> {
    return this.#call(`/v1/job/{id}${rest}`, this.address.job.id, signal, query, body);
  }

  #call(
    template: string,
    id: string,
    stop = new AbortController().signal,
    query?: Query,
    body?: Buffer,
  ): Promise<HttpReply> {
    const { job, headers } = this.address;
    const target = targetOf(template.replace(/\{\w+\}/, encodeURIComponent(id)), job, query);
    const request = { method: body ? 'PUT' : 'GET', target, headers, body };
    const ask = (): Promise<HttpReply> =>
      withTimeout(READ_MS, stop, (signal) => this.#client.fetch(request, { context: this.#context, template, signal }));
    // A server that has just restarted looks the token up before it has replayed its log, and answers once it has.
    return ask().then((reply) => (reply.status === 403 ? ask() : reply));
  }
}
