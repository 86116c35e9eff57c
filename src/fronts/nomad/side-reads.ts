// The reads that the sidecar makes for one request. They carry the caller's token, and never use Nomad's `stale` mode.
import type { Context } from '@opentelemetry/api';
import { type ApiCall, ask, type JobRef, type JobRequest } from '../../clusters/nomad/api.ts';
import { jobsIn } from '../../clusters/nomad/job-reads.ts';
import type { Job } from '../../clusters/nomad/job.ts';
import { pick, text } from '../../json/in-place.ts';
import { isObject, type Json, type JsonObject, parseJson, stringifyJson } from '../../json/value.ts';
import type { BufferBudget } from '../../relay/buffer-budget.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { HttpError, type HttpReply, type RawHeaders } from '../../relay/http/message.ts';
import type { FrontContext } from '../front.ts';
import type { Bases } from './bases.ts';
import { isTrusted } from './server-versions.ts';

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
  /** The parent of the reads' spans. Without one they are not traced. */
  readonly context: Context | undefined;
  /** The caller's, with its token. */
  readonly headers: RawHeaders;
  /** What `current` last gave. A write that is sent again enforces this version. */
  lastCurrent: Job | undefined;
  readonly #client: HttpClient;
  readonly #bases: Bases;
  readonly #budget: BufferBudget;

  constructor(
    client: HttpClient,
    { bases, frontContext }: { readonly bases: Bases; readonly frontContext: FrontContext },
    { job, headers }: JobRequest,
    context?: Context,
  ) {
    this.job = job;
    this.context = context;
    this.#client = client;
    this.#bases = bases;
    this.#budget = frontContext.budget;
    this.headers = headers;
  }

  async current(signal: AbortSignal): Promise<Job> {
    return (await this.currentWithHeaders(signal)).job;
  }

  async currentWithHeaders(signal: AbortSignal): Promise<JobReply> {
    const reply = await this.#getJob(signal);
    if (!isTrusted(reply.job.json)) throw new Error('before Nomad 1.6, writes only take turns');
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
    return jobsIn(body, (json) => (isTrusted(json) ? this.#bases.record(this.job, json) : undefined));
  }

  /** The source that a version was registered from, if Nomad has kept one. */
  async submission(version: number, signal: AbortSignal): Promise<Buffer | undefined> {
    const template = '/v1/job/{id}/submission';
    const { status, body } = await this.#fetch({ template, query: { version: String(version) } }, signal);
    if (status !== 200 && status !== 404) throw new BadStatus(template, status);
    return status === 200 ? body : undefined;
  }

  /** The job that Nomad makes of a file in HCL, with no defaults filled in. Undefined if Nomad refuses to. */
  async parse(request: object, signal: AbortSignal): Promise<Json | undefined> {
    const template = '/v1/jobs/parse';
    const { status, body } = await this.#fetch({ template, body: request }, signal);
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
    const { status, body } = await this.#fetch({ template: '/v1/job/{id}/plan', body: request }, signal);
    if (status !== 200) throw new Error(`a plan gave status ${status}`);
    return parseJson(body.toString());
  }

  /**
   * The job of the deployment whose id is `this.job.id`. Nomad's write routes find a deployment in any namespace, so
   * this read must too.
   */
  async deployedJob(signal: AbortSignal): Promise<JobRef> {
    const { body } = await this.#get('/v1/deployment/{id}', signal, { ...this.job, namespace: '*' });
    const { namespace, jobid } = pick(body, 'namespace', 'jobid');
    if (!jobid) throw new Error('the reply is not a deployment');
    return { region: this.job.region, namespace: text(namespace), id: text(jobid) };
  }

  /** Whether Nomad says that it has no job with this id in the same namespace. */
  async isGone(id: string, signal: AbortSignal): Promise<boolean> {
    // Nomad routes by the end of the path, so the job's own path is wrong for an id like `a/summary`. This one never
    // is.
    const { status, body } = await this.#fetch({ template: '/v1/job/{id}/versions', id }, signal);
    return status === 404 && body.toString() === 'job versions not found';
  }

  async #getJob(signal: AbortSignal): Promise<JobReply> {
    const { headers, body } = await this.#get('/v1/job/{id}', signal);
    const job = this.#bases.record(this.job, body);
    if (!job) throw new Error('the reply is not the job');
    return { job, headers };
  }

  async #get(template: string, signal: AbortSignal, job?: JobRef): Promise<HttpReply> {
    const reply = await this.#fetch({ template }, signal, job);
    if (reply.status !== 200) throw new BadStatus(template, reply.status);
    return reply;
  }

  #fetch(call: ApiCall, signal: AbortSignal, { region, namespace, id } = this.job): Promise<HttpReply> {
    const reservation = this.#budget.reserve();
    const caller = { region, namespace, headers: this.headers };
    return ask(this.#client, caller, { id, ...call }, { context: this.context, signal, reservation }).finally(() =>
      reservation.release(),
    );
  }
}
