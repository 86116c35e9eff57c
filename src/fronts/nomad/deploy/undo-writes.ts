// The writes of an undo. Each takes its job's turn, asks the gate, and rejects unless it was applied.
import type { Sent } from '../../../guard/contract.ts';
import type { HttpReply, HttpRequest } from '../../../relay/http/message.ts';
import type { UndoOptions } from '../../../release/contract.ts';
import type { NomadContext } from '../context.ts';
import type { Address } from '../identify-job.ts';
import type { Job } from '../job.ts';
import { withCaller } from '../records/describe.ts';
import { HOLD_AFTER_LOST_REPLY_MS } from '../sends.ts';
import { SideReads } from '../side-reads.ts';
import { inNamespace, JobReads, refusal, targetOf } from './api.ts';

interface Write {
  readonly template: string;
  readonly request: HttpRequest;
  readonly current: Job;
  /** Nomad takes no precondition on this route, so the job is read again at the last moment. */
  readonly mustReread?: boolean;
  readonly signal: AbortSignal;
}

export class UndoWrites {
  readonly #nomad: NomadContext;
  readonly #address: Address;
  readonly #options: UndoOptions;

  constructor(nomad: NomadContext, address: Address, options: UndoOptions) {
    this.#nomad = nomad;
    this.#address = address;
    this.#options = options;
  }

  /** Resolves to the index that Nomad acknowledged. */
  async register(body: Buffer, current: Job): Promise<string | undefined> {
    const request = this.#request('PUT', '/v1/jobs', body);
    return (await this.#write({ template: '/v1/jobs', request, current, signal: this.#options.signal })).version;
  }

  /** Never a purge, which would delete the logs that show why the job failed. */
  async stop(current: Job): Promise<void> {
    const request = this.#request('DELETE', `/v1/job/${encodeURIComponent(current.id)}`);
    await this.#write({ template: '/v1/job/{id}', request, current, mustReread: true, signal: this.#options.signal });
  }

  /** Nomad refuses this for a deployment that a later version has cancelled. */
  async promote(deployment: string, current: Job, signal: AbortSignal): Promise<void> {
    const body = Buffer.from(JSON.stringify({ DeploymentID: deployment, All: true }));
    const request = this.#request('PUT', `/v1/deployment/promote/${deployment}`, body);
    await this.#write({ template: '/v1/deployment/promote/{id}', request, current, signal });
  }

  #request(method: string, path: string, body?: Buffer): HttpRequest {
    return { method, target: targetOf(path, this.#address.job), headers: this.#address.headers, body };
  }

  async #write({ template, request, current, mustReread, signal }: Write): Promise<Sent<HttpReply>> {
    const [nomad, address] = [this.#nomad, this.#address];
    const { frontContext, pools, regions, sends, multiSidecar } = nomad;
    const { gate, context } = this.#options;
    const object = await regions.object(new SideReads(pools.writes, nomad, address, context), 'job');
    const observer = frontContext.writes.begin(
      { front: 'nomad', object, policy: 'strict', version: current.index, verb: 'undo' },
      context,
    );
    observer.describeWith(() => withCaller(nomad, address, {}));
    const sent = await frontContext.guard.write<HttpReply>({
      object,
      policy: 'strict',
      hangUp: signal,
      observer,
      holdAfterLostReplyMs: HOLD_AFTER_LOST_REPLY_MS,
      lock: multiSidecar && ((deadline) => multiSidecar.locks.acquire(address, observer.context, signal, deadline)),
      async send(deadline) {
        const latest = mustReread
          ? await new JobReads(nomad, pools.writes, address, observer.context).job(deadline)
          : current;
        if (latest?.index !== current.index) throw new Error('the job changed while it was put back');
        await gate();
        return sends.send(address.job, request, { context: observer.context, template }, deadline);
      },
    });
    if (sent.status !== 'applied') throw refusal(sent.reply, inNamespace('submit-job', address.job.namespace));
    return sent;
  }
}
