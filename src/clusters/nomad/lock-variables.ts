// The calls on variables of which a deploy lock, its queue and its records are made.
import { createHash } from 'node:crypto';
import type { HttpClient } from '../../relay/http/client.ts';
import { header, type HttpReply } from '../../relay/http/message.ts';
import { PermanentError } from '../../release/contract.ts';
import { idleSince, OWN_CALL_HEADER } from '../../release/lock-contract.ts';
import { type ApiCall, askTwice, type Caller, type Query, refusal, VARIABLE } from './api.ts';

export const DEPLOYS_FOLDER = 'specgate/deploys/';
export const TOO_OLD = 'this Nomad is too old: a deploy lock needs Nomad 1.7 or later; if yours is, check its address';
const CAPABILITIES = { GET: 'read', PUT: 'write', DELETE: 'destroy' } as const;

export interface Variable {
  readonly Namespace: string;
  readonly Path: string;
  readonly CreateIndex: number;
  readonly ModifyIndex: number;
  /** In nanoseconds. */
  readonly ModifyTime: number;
  readonly Lock?: object | null;
  /** Absent in a list. */
  readonly Items?: Partial<Record<'format' | 'name' | 'holder' | 'actor' | 'since' | 'data', string>>;
}

export class MissingRight extends PermanentError {}

export class LockVariables {
  readonly caller: Caller;
  readonly client: HttpClient;

  constructor(client: HttpClient, caller: Caller) {
    this.client = client;
    this.caller = caller;
  }

  in(namespace: string): LockVariables {
    return new LockVariables(this.client, { ...this.caller, namespace });
  }

  /** Nomad leaves out what the token may not see. */
  async list(prefix: string, signal: AbortSignal): Promise<(Variable & { readonly idleMs?: number })[]> {
    const reply = await this.#call('GET', { template: '/v1/vars', query: { prefix } }, signal);
    if (reply.status === 404) throw new PermanentError(TOO_OLD);
    const date = header(reply.headers, 'date');
    return parse<Variable[]>(reply).map((each) => ({ ...each, idleMs: idleSince(each.ModifyTime / 1e6, date) }));
  }

  /**
   * Nomad shows a token without rights an empty list, which must not pass for an empty store. With `needsOwn`, rights in
   * other namespaces than the caller's are not enough.
   */
  async listEverywhere(signal: AbortSignal, needsOwn = false): Promise<Variable[]> {
    const listed = await this.in('*').list(DEPLOYS_FOLDER, signal);
    if (listed.some(({ Namespace }) => !needsOwn || Namespace === this.caller.namespace)) return listed;
    const canRead = (variables: LockVariables): Promise<unknown> => variables.read(pathOf(''), signal);
    await canRead(this).catch(async (error: unknown) => {
      const mayBeElsewhere = error instanceof MissingRight && !needsOwn;
      if (!(mayBeElsewhere && (await this.firstWhere((name) => canRead(this.in(name)), signal)))) throw error;
    });
    return listed;
  }

  /** The first namespace of the token's in which `check` meets no missing right, `default` aside. */
  async firstWhere(check: (namespace: string) => Promise<unknown>, signal: AbortSignal): Promise<string | undefined> {
    const names = await this.#namespaces(signal).catch(() => []);
    for (const name of names.filter((each) => each !== 'default').sort()) {
      try {
        await check(name);
        return name;
      } catch (error) {
        if (!(error instanceof MissingRight)) throw error;
      }
    }
    return undefined;
  }

  /** Those in which the token has any right. */
  async #namespaces(signal: AbortSignal): Promise<string[]> {
    const reply = await this.#call('GET', { template: '/v1/namespaces' }, signal);
    return reply.status === 200 ? (parse<{ Name: string }[] | null>(reply) ?? []).map(({ Name }) => Name) : [];
  }

  async read(path: string, signal: AbortSignal): Promise<Variable | undefined> {
    const reply = await this.#call('GET', { template: VARIABLE, id: path }, signal);
    return reply.status === 200 ? parse<Variable>(reply) : undefined;
  }

  put(path: string, query: Query, body: object, signal: AbortSignal): Promise<HttpReply> {
    return this.#call('PUT', { template: VARIABLE, id: path, query, body }, signal);
  }

  /** Nomad deletes no variable that is locked, or that has moved on from `index`. */
  async delete(path: string, index: number | undefined, signal: AbortSignal): Promise<void> {
    const query = index === undefined ? undefined : { cas: String(index) };
    const { status } = await this.#call('DELETE', { template: VARIABLE, id: path, query }, signal);
    // Before 1.4 Nomad has no variables, and so no such route.
    if (status === 404) throw new PermanentError(TOO_OLD);
  }

  /** Resolves to a success, a 404 or a 409. */
  async #call(method: keyof typeof CAPABILITIES, call: ApiCall, signal: AbortSignal): Promise<HttpReply> {
    const { caller } = this;
    const headers = [...caller.headers, OWN_CALL_HEADER, '1'];
    const reply = await askTwice(this.client, { ...caller, headers }, { ...call, method }, { signal });
    if (reply.status < 300 || reply.status === 404 || reply.status === 409) return reply;
    const right = `the capability "${CAPABILITIES[method]}" on the variables ${DEPLOYS_FOLDER}* in namespace "${caller.namespace}"`;
    const error = refusal(reply, right);
    throw reply.status === 403 ? new MissingRight(error.message) : error;
  }
}

/** Few names are valid paths, hence the hash. */
export function pathOf(name: string): string {
  return `${DEPLOYS_FOLDER}${createHash('sha256').update(name).digest('hex')}`;
}

export function parse<Value>({ body }: HttpReply): Value {
  return JSON.parse(body.toString() || 'null') as Value;
}
