// The writes of an undo. Each rejects unless it was applied.
import type { Sent } from '../../guard/contract.ts';
import type { HttpReply } from '../../relay/http/message.ts';
import type { UndoOptions } from '../../release/contract.ts';
import { type ApiCall, inNamespace, type JobRequest, refusal } from './api.ts';
import type { Job } from './job.ts';

export interface UndoWrite {
  readonly address: JobRequest;
  readonly call: ApiCall;
  /** Absent if the job is created again. */
  readonly current: Job | undefined;
  /** Nomad takes no precondition on this route, so the job is read again at the last moment. */
  readonly mustReread?: boolean;
}

/** Takes an undo's write through the guard, in its job's turn. */
export type SendUndo = (write: UndoWrite, options: UndoOptions) => Promise<Sent<HttpReply>>;

export class UndoWrites {
  readonly #write: (write: Omit<UndoWrite, 'address'>, signal?: AbortSignal) => Promise<string | undefined>;

  constructor(send: SendUndo, address: JobRequest, options: UndoOptions) {
    this.#write = async (write, signal = options.signal) => {
      const { status, reply, version } = await send({ ...write, address }, { ...options, signal });
      if (status !== 'applied') throw refusal(reply, inNamespace('submit-job', address.job.namespace));
      return version;
    };
  }

  /** Resolves to the index that Nomad acknowledged. */
  register(body: Buffer, current: Job | undefined): Promise<string | undefined> {
    return this.#write({ call: { template: '/v1/jobs', body }, current });
  }

  /** Never a purge, which would delete the logs that show why the job failed. */
  stop(current: Job): Promise<unknown> {
    return this.#write({
      call: { method: 'DELETE', template: '/v1/job/{id}', id: current.id },
      current,
      mustReread: true,
    });
  }

  /** Nomad refuses this for a deployment that a later version has cancelled. */
  promote(id: string, current: Job, signal: AbortSignal): Promise<unknown> {
    const call = { template: '/v1/deployment/promote/{id}', id, body: { DeploymentID: id, All: true } };
    return this.#write({ call, current }, signal);
  }
}
