// The side reads of one request. They carry its caller's token, and never ask for a stale answer.
import type { Context } from '@opentelemetry/api';
import { isObject, type JsonObject, parseJson } from '../../guard/json.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { RawHeaders } from '../../relay/http/message.ts';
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

  /** For a reader whose id is a deployment's. */
  async deployedJob(signal: AbortSignal): Promise<JobRef> {
    const { namespace, jobid } = pick(await this.#get('/v1/deployment/{id}', signal), 'namespace', 'jobid');
    if (!jobid) throw new Error('the reply is not a deployment');
    return { region: this.job.region, namespace: text(namespace), id: text(jobid) };
  }

  async servers(region: string, signal: AbortSignal): Promise<string[]> {
    return JSON.parse((await this.#get('/v1/status/peers', signal, region)).toString()) as string[];
  }

  async #get(template: string, signal: AbortSignal, region = this.job.region): Promise<Buffer> {
    const query = new URLSearchParams({ namespace: this.job.namespace, ...(region && { region }) });
    const target = `${template.replace('{id}', () => encodeURIComponent(this.job.id))}?${query.toString()}`;
    const request = { method: 'GET', target, headers: this.#headers };
    const { status, headers, body } = await this.#client.fetch(request, { context: this.context, template, signal });
    if (status !== 200) throw new Error(`${template} gave status ${status}`);
    this.replyHeaders = headers;
    return body;
  }
}
