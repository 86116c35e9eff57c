// The side reads of one request. They carry its caller's token, and never ask for a stale answer.
import type { Context } from '@opentelemetry/api';
import { isObject, type JsonObject, parseJson } from '../../guard/json.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply, RawHeaders } from '../../relay/http/message.ts';
import { JsonScanner } from '../../relay/json-scanner.ts';
import type { Address, JobRef } from './address.ts';
import type { Job } from './job.ts';
import type { Memory } from './memory.ts';
import { pick, text } from './slices.ts';

/** Every method rejects if Nomad does not give what was asked for. */
export class Reader {
  readonly job: JobRef;
  /** The parent of the reads' spans. */
  readonly context: Context;
  /** Of the last reply, for an answer that the sidecar gives in Nomad's stead. */
  replyHeaders: RawHeaders = [];
  readonly #client: HttpClient;
  readonly #memory: Memory;
  readonly #headers: RawHeaders;

  constructor(client: HttpClient, memory: Memory, { job, headers }: Address, context: Context) {
    this.job = job;
    this.context = context;
    this.#client = client;
    this.#memory = memory;
    this.#headers = headers;
  }

  async current(signal: AbortSignal): Promise<Job> {
    const job = this.#memory.learn(this.job, await this.#get('/v1/job/{id}', signal));
    if (!job) throw new Error('the reply is not the job');
    return job;
  }

  /** Newest first, perhaps with gaps. The first need not be the current one. */
  async history(signal: AbortSignal): Promise<Job[]> {
    const { versions } = pick(await this.#get('/v1/job/{id}/versions', signal), 'versions');
    const jobs: (Job | undefined)[] = [];
    const scanner = new JsonScanner(Infinity, (json) => jobs.push(this.#memory.learn(this.job, json)));
    if (versions) scanner.push(versions.bytes);
    return jobs.filter((job) => job !== undefined).sort((a, b) => b.version - a.version);
  }

  async evaluations(signal: AbortSignal): Promise<JsonObject[]> {
    const list = parseJson((await this.#get('/v1/job/{id}/evaluations', signal)).toString());
    return Array.isArray(list) ? list.filter(isObject) : [];
  }

  /** For a reader whose id is a deployment's. A write finds that in any namespace, so this must too. */
  async deployedJob(signal: AbortSignal): Promise<JobRef> {
    const deployment = await this.#get('/v1/deployment/{id}', signal, { namespace: '*' });
    const { namespace, jobid } = pick(deployment, 'namespace', 'jobid');
    if (!jobid) throw new Error('the reply is not a deployment');
    return { region: this.job.region, namespace: text(namespace), id: text(jobid) };
  }

  async servers(region: string, signal: AbortSignal): Promise<string[]> {
    return JSON.parse((await this.#get('/v1/status/peers', signal, { region })).toString()) as string[];
  }

  /** Whether Nomad says that it has no job with this id in the same namespace. */
  async isGone(id: string, signal: AbortSignal): Promise<boolean> {
    // Unlike the job's own path, this one is right whatever the id ends in.
    const { status, body } = await this.#fetch('/v1/job/{id}/versions', signal, { id });
    return status === 404 && body.toString() === 'job versions not found';
  }

  async #get(template: string, signal: AbortSignal, elsewhere?: Partial<JobRef>): Promise<Buffer> {
    const { status, headers, body } = await this.#fetch(template, signal, elsewhere);
    if (status !== 200) throw new Error(`${template} gave status ${status}`);
    this.replyHeaders = headers;
    return body;
  }

  #fetch(template: string, signal: AbortSignal, elsewhere?: Partial<JobRef>): Promise<HttpReply> {
    const { region, namespace, id } = { ...this.job, ...elsewhere };
    const query = new URLSearchParams({ namespace, ...(region && { region }) });
    const target = `${template.replace('{id}', () => encodeURIComponent(id))}?${query.toString()}`;
    const request = { method: 'GET', target, headers: this.#headers };
    return this.#client.fetch(request, { context: this.context, template, signal });
  }
}
