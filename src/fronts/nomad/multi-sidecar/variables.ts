// The sidecar's own Nomad Variables. Its token is sent from here and nowhere else. Without one, the caller's is.
import { createHash } from 'node:crypto';
import type { Context } from '@opentelemetry/api';
import { ask, type JobRequest, type Query, VARIABLE } from '../../../clusters/nomad/api.ts';
import { jobName } from '../../../clusters/nomad/regions.ts';
import type { HttpClient } from '../../../relay/http/client.ts';
import type { HttpReply } from '../../../relay/http/message.ts';

export const THE_POLICY = 'the policy in docs/nomad.md#the-policy';

export type Variable = (
  method: 'GET' | 'PUT' | 'DELETE',
  signal: AbortSignal,
  query?: Query,
  body?: object,
) => Promise<HttpReply>;

export class Variables {
  readonly #client: HttpClient;
  readonly #token: (() => string) | undefined;

  constructor(client: HttpClient, token: (() => string) | undefined) {
    this.#client = client;
    this.#token = token;
  }

  /**
   * The calls on one of a job's variables. It is in the job's region, where sidecars of all regions find it, and in the
   * default namespace, so that one ACL rule covers it. Few ids are valid paths, hence the hash.
   */
  of(folder: 'locks' | 'notes', address: JobRequest, context: Context | undefined): Variable {
    const hash = createHash('sha256').update(jobName(address.job)).digest('hex');
    return this.#at(`specgate/${folder}/${hash}`, address, context);
  }

  /** The notes of every job in this job's region. */
  async allNotes(address: JobRequest, context: Context | undefined, signal: AbortSignal): Promise<Variable[]> {
    const list = this.#at(undefined, address, context);
    const { body } = requireOk(await list('GET', signal, { prefix: 'specgate/notes/' }));
    return (JSON.parse(body.toString()) as { Path: string }[]).map(({ Path }) => this.#at(Path, address, context));
  }

  #at(id: string | undefined, address: JobRequest, context: Context | undefined): Variable {
    const template = id ? VARIABLE : '/v1/vars';
    return (method, signal, query, body) => {
      const headers = this.#token ? ['X-Nomad-Token', this.#token()] : address.headers;
      const caller = { region: address.job.region, namespace: 'default', headers };
      return ask(this.#client, caller, { method, template, id, query, body }, { context, signal });
    };
  }
}

/** Throws unless the status is a success, or among `alsoFine`. */
export function requireOk(reply: HttpReply, ...alsoFine: number[]): HttpReply {
  if (reply.status < 300 || alsoFine.includes(reply.status)) return reply;
  throw new Error(describeFailure(reply));
}

/** Why a call on a variable failed, and what to do about it. */
export function describeFailure({ status, body }: HttpReply): string {
  if (status === 403) {
    return `the token may not use the variables specgate/locks/* and specgate/notes/* in the default namespace. Let it read, write and destroy them, as ${THE_POLICY} does, or give another in --nomad-token-file`;
  }
  return `Nomad answered ${status} (${body.toString('utf8', 0, 200).replace(/\s+/g, ' ').trim()})`;
}
