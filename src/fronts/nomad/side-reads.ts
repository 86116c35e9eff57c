// The side reads of one request. They carry its caller's token, and never ask for a stale answer.
import { type Context, ROOT_CONTEXT } from '@opentelemetry/api';
import { isObject, type JsonObject, parseJson } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { HttpReply, RawHeaders } from '../../relay/http/message.ts';
import { JsonScanner } from '../../json/scanner.ts';
import type { Address, JobRef } from './identify-job.ts';
import type { Job } from './job.ts';
import type { Memory } from './bases.ts';
import type { Nomad } from './context.ts';
import { type Releases, withoutRewritten } from './releases.ts';
import { pick, text } from '../../json/in-place.ts';

/** Every method rejects if Nomad does not give what was asked for, or is too old for its jobs to be compared. */
export class Reader {
  readonly job: JobRef;
  /** The parent of the reads' spans. */
  readonly context: Context;
  /** Of the last reply, for an answer that the sidecar gives in Nomad's stead. */
  replyHeaders: RawHeaders = [];
  readonly #client: HttpClient;
  readonly #memory: Memory;
  readonly #releases: Releases;
  readonly #headers: RawHeaders;
  readonly #isTraced: boolean;

  constructor(client: HttpClient, { memory, releases }: Nomad, { job, headers }: Address, context?: Context) {
    this.job = job;
    this.context = context ?? ROOT_CONTEXT;
    this.#isTraced = context !== undefined;
    this.#client = client;
    this.#memory = memory;
    this.#releases = releases;
    this.#headers = headers;
  }

  async current(signal: AbortSignal): Promise<Job> {
    const job = await this.currentOnAnyRelease(signal);
    await this.#checkRelease(job.json, signal);
    return job;
  }

  /** For a use that compares no versions. */
  async currentOnAnyRelease(signal: AbortSignal): Promise<Job> {
    const job = this.#memory.learn(this.job, await this.#get('/v1/job/{id}', signal));
    if (!job) throw new Error('the reply is not the job');
    return job;
  }

  /** Newest first, perhaps with gaps. The first need not be the current one. */
  async history(signal: AbortSignal): Promise<Job[]> {
    const { versions } = pick(await this.#get('/v1/job/{id}/versions', signal), 'versions');
    const all: Buffer[] = [];
    if (versions) new JsonScanner(Infinity, (json) => all.push(json)).push(versions.bytes);
    const isUpgraded = all[0] && (await this.#checkRelease(all[0], signal)) === 'upgraded';
    const jobs = (isUpgraded ? withoutRewritten(all) : all).map((json) => this.#memory.learn(this.job, json));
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

  #checkRelease(job: Buffer, signal: AbortSignal): Promise<'current' | 'upgraded'> {
    return this.#releases.check(job, (path, query) => this.#fetch(path, signal, undefined, query));
  }

  async #get(template: string, signal: AbortSignal, elsewhere?: Partial<JobRef>): Promise<Buffer> {
    const { status, headers, body } = await this.#fetch(template, signal, elsewhere);
    if (status !== 200) throw new Error(`${template} gave status ${status}`);
    this.replyHeaders = headers;
    return body;
  }

  #fetch(
    template: string,
    signal: AbortSignal,
    elsewhere?: Partial<JobRef>,
    more?: Record<string, string>,
  ): Promise<HttpReply> {
    const { region, namespace, id } = { ...this.job, ...elsewhere };
    const query = new URLSearchParams({ namespace, ...(region && { region }), ...more });
    const target = `${template.replace('{id}', () => encodeURIComponent(id))}?${query.toString()}`;
    const request = { method: 'GET', target, headers: this.#headers };
    return this.#client.fetch(request, { context: this.#isTraced ? this.context : undefined, template, signal });
  }
}
