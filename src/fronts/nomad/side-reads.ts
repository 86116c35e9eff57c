// The reads that the sidecar makes for one request. They carry the caller's token, and never use Nomad's `stale` mode.
import { type Context, ROOT_CONTEXT } from '@opentelemetry/api';
import { isObject, type Json, type JsonObject, parseJson, stringifyJson } from '../../json/value.ts';
import type { BufferBudget } from '../../relay/buffer-budget.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { HttpError, type HttpReply, type RawHeaders } from '../../relay/http/message.ts';
import { JsonScanner } from '../../json/scanner.ts';
import type { Address, JobRef } from './identify-job.ts';
import type { Job } from './job.ts';
import type { Bases } from './bases.ts';
import type { NomadContext } from './context.ts';
import { type ServerVersions, withoutRewritten } from './server-versions.ts';
import { pick, text } from '../../json/in-place.ts';

interface JobReply {
  readonly job: Job;
  readonly headers: RawHeaders;
}

class BadStatus extends Error {
  readonly status: number;

  constructor(template: string, status: number) {
    super(`${template} gave status ${status}`);
    this.status = status;
  }
}

/** Whether a side read that failed so might succeed if it were made again. */
export function mayPass(error: unknown): boolean {
  return error instanceof BadStatus ? error.status >= 500 || error.status === 429 : error instanceof HttpError;
}

/** Every method rejects if Nomad does not give what was asked for, or is too old for its jobs to be compared. */
export class SideReads {
  readonly job: JobRef;
  /** The parent of the reads' spans. */
  readonly context: Context;
  /** The caller's, with its token. */
  readonly headers: RawHeaders;
  /** What `current` last gave. A write that is sent again enforces this version. */
  lastCurrent: Job | undefined;
  readonly #client: HttpClient;
  readonly #bases: Bases;
  readonly #budget: BufferBudget;
  readonly #serverVersions: ServerVersions;
  readonly #isTraced: boolean;

  constructor(
    client: HttpClient,
    { bases, serverVersions, frontContext }: NomadContext,
    { job, headers }: Address,
    context?: Context,
  ) {
    this.job = job;
    this.context = context ?? ROOT_CONTEXT;
    this.#isTraced = context !== undefined;
    this.#client = client;
    this.#bases = bases;
    this.#budget = frontContext.budget;
    this.#serverVersions = serverVersions;
    this.headers = headers;
  }

  async current(signal: AbortSignal): Promise<Job> {
    return (await this.currentWithHeaders(signal)).job;
  }

  async currentWithHeaders(signal: AbortSignal): Promise<JobReply> {
    const reply = await this.#getJob(signal);
    await this.#checkServers(reply.job.json, signal);
    this.lastCurrent = reply.job;
    return reply;
  }

  /** Skips the check of the servers' version, for a caller that does not rely on the job's history. */
  async currentOnAnyServer(signal: AbortSignal): Promise<Job> {
    return (await this.#getJob(signal)).job;
  }

  /** The job's versions, newest first and perhaps with gaps. The first need not be the current one. */
  async history(signal: AbortSignal): Promise<Job[]> {
    const { body } = await this.#get('/v1/job/{id}/versions', signal);
    const { versions } = pick(body, 'versions');
    const all: Buffer[] = [];
    if (versions) new JsonScanner(Infinity, (json) => all.push(json)).push(versions.bytes);
    const isUpgraded = all[0] && (await this.#checkServers(all[0], signal)) === 'upgraded';
    const jobs = (isUpgraded ? withoutRewritten(all) : all).map((json) => this.#bases.record(this.job, json));
    return jobs.filter((job) => job !== undefined).sort((a, b) => b.version - a.version);
  }

  /** The source that a version was registered from, if Nomad has kept one. */
  async submission(version: number, signal: AbortSignal): Promise<Buffer | undefined> {
    const template = '/v1/job/{id}/submission';
    const { status, body } = await this.#fetch(template, signal, undefined, { version: String(version) });
    if (status !== 200 && status !== 404) throw new BadStatus(template, status);
    return status === 200 ? body : undefined;
  }

  /** The job that Nomad makes of a file in HCL, with no defaults filled in. Undefined if Nomad refuses to. */
  async parse(request: object, signal: AbortSignal): Promise<Json | undefined> {
    const template = '/v1/jobs/parse';
    const { status, body } = await this.#fetch(
      template,
      signal,
      undefined,
      undefined,
      Buffer.from(JSON.stringify(request)),
    );
    if (mayPass(new BadStatus(template, status))) throw new BadStatus(template, status);
    return status === 200 ? parseJson(body.toString()) : undefined;
  }

  async evaluations(signal: AbortSignal): Promise<JsonObject[]> {
    const { body } = await this.#get('/v1/job/{id}/evaluations', signal);
    const list = parseJson(body.toString());
    return Array.isArray(list) ? list.filter(isObject) : [];
  }

  /** Nomad's plan for a job, with its diff. A plan stores nothing, and any token that may register may ask for one. */
  async plan(job: JsonObject, signal: AbortSignal): Promise<Json> {
    const request = Buffer.from(stringifyJson({ Job: job, Diff: true }));
    const { status, body } = await this.#fetch('/v1/job/{id}/plan', signal, undefined, undefined, request);
    if (status !== 200) throw new Error(`a plan gave status ${status}`);
    return parseJson(body.toString());
  }

  /**
   * The job of the deployment whose id is `this.job.id`. Nomad's write routes find a deployment in any namespace, so
   * this read must too.
   */
  async deployedJob(signal: AbortSignal): Promise<JobRef> {
    const { body } = await this.#get('/v1/deployment/{id}', signal, { namespace: '*' });
    const { namespace, jobid } = pick(body, 'namespace', 'jobid');
    if (!jobid) throw new Error('the reply is not a deployment');
    return { region: this.job.region, namespace: text(namespace), id: text(jobid) };
  }

  async servers(region: string, signal: AbortSignal): Promise<string[]> {
    const { body } = await this.#get('/v1/status/peers', signal, { region });
    return JSON.parse(body.toString()) as string[];
  }

  /** Whether Nomad says that it has no job with this id in the same namespace. */
  async isGone(id: string, signal: AbortSignal): Promise<boolean> {
    // Nomad routes by the end of the path, so the job's own path is wrong for an id like `a/summary`. This one never
    // is.
    const { status, body } = await this.#fetch('/v1/job/{id}/versions', signal, { id });
    return status === 404 && body.toString() === 'job versions not found';
  }

  #checkServers(job: Buffer, signal: AbortSignal): Promise<'current' | 'upgraded'> {
    return this.#serverVersions.check(job, (path, query) => this.#fetch(path, signal, undefined, query));
  }

  async #getJob(signal: AbortSignal): Promise<JobReply> {
    const { headers, body } = await this.#get('/v1/job/{id}', signal);
    const job = this.#bases.record(this.job, body);
    if (!job) throw new Error('the reply is not the job');
    return { job, headers };
  }

  async #get(template: string, signal: AbortSignal, elsewhere?: Partial<JobRef>): Promise<HttpReply> {
    const reply = await this.#fetch(template, signal, elsewhere);
    if (reply.status !== 200) throw new BadStatus(template, reply.status);
    return reply;
  }

  #fetch(
    template: string,
    signal: AbortSignal,
    elsewhere?: Partial<JobRef>,
    more?: Record<string, string>,
    body?: Buffer,
  ): Promise<HttpReply> {
    const { region, namespace, id } = { ...this.job, ...elsewhere };
    const query = new URLSearchParams({ namespace, ...(region && { region }), ...more });
    const target = `${template.replace('{id}', () => encodeURIComponent(id))}?${query.toString()}`;
    const request = { method: body ? 'PUT' : 'GET', target, headers: this.headers, body };
    const context = this.#isTraced ? this.context : undefined;
    const reservation = this.#budget.reserve();
    return this.#client.fetch(request, { context, template, signal, reservation }).finally(() => reservation.release());
  }
}
