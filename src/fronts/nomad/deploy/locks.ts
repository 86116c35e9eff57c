// A deploy lock is a lock on a Nomad variable, in the caller's namespace. Nomad itself frees it if it is not renewed.
import { createHash, randomUUID } from 'node:crypto';
import type { HttpClient } from '../../../relay/http/client.ts';
import type { HttpReply } from '../../../relay/http/message.ts';
import { PermanentError } from '../../../release/contract.ts';
import type { Holder, LockAttempt, LockState, LockStore } from '../../../release/lock-contract.ts';
import { type Caller, type Query, refusal, targetOf } from './api.ts';

const FORMAT = '1';
const FOLDER = 'specgate/deploys/';
/** Nomad frees a lock twice the TTL after its last renewal, so 20 s. It allows no shorter TTL. */
const LEASE = { TTL: '10s', LockDelay: '1ms' };
const CAPABILITIES = { GET: 'read', PUT: 'write', DELETE: 'destroy' } as const;
const TOO_OLD = 'this Nomad is too old: a deploy lock needs Nomad 1.7 or later';

interface Variable {
  readonly Path: string;
  readonly ModifyIndex: number;
  readonly Lock?: object | null;
  readonly Items?: Partial<Record<'format' | 'name' | 'holder' | 'actor' | 'since', string>>;
}

interface LockCall {
  readonly method: keyof typeof CAPABILITIES;
  readonly query?: Query;
  readonly body?: object;
}

export class DeployLocks implements LockStore {
  readonly #client: HttpClient;
  readonly #caller: Caller;
  #hasCheckedRights = false;

  constructor(client: HttpClient, caller: Caller) {
    this.#client = client;
    this.#caller = caller;
  }

  async acquire(name: string, { id, actor, since }: Holder, signal: AbortSignal): Promise<LockAttempt> {
    const path = pathOf(name);
    if (!this.#hasCheckedRights) await this.#checkRights(path, signal);
    // Nomad shows a lock's id to management tokens alone, so it is an item too: `locks release` needs it.
    const body = { Lock: { ID: id, ...LEASE }, Items: { format: FORMAT, name, holder: id, actor, since } };
    const reply = await this.#call(path, { method: 'PUT', query: { 'lock-acquire': '' }, body }, signal);
    const granted = reply.status === 200 ? parse<Variable | null>(reply) : undefined;
    if (granted && !granted.Lock) {
      // Before 1.7 Nomad ignores `lock-acquire`, and stores a plain variable for everyone who asks.
      await this.#delete(path, granted.ModifyIndex, signal);
      throw new PermanentError(TOO_OLD);
    }
    // Nomad grants a lock to its holder again, but only a renewal restarts its timer.
    if (reply.status === 200 && (await this.#renew(path, id, signal)) === 'renewed') {
      const renew = (next: AbortSignal) => this.#renew(path, id, next);
      return { outcome: 'held', lock: { renew, release: (next) => this.#release(path, id, next) } };
    }
    return { outcome: 'busy', state: { ...stateOf(await this.#read(path, signal)), name } };
  }

  async list(signal: AbortSignal): Promise<LockState[]> {
    const target = targetOf('/v1/vars', this.#caller, { prefix: FOLDER });
    const reply = await this.#client.fetch({ method: 'GET', target, headers: this.#caller.headers }, { signal });
    if (reply.status === 404) throw new PermanentError(TOO_OLD);
    if (reply.status !== 200) throw this.#refusal(reply, 'list');
    // Nomad leaves out of a list what the token may not see, so only a read shows that a right is missing.
    await this.#read(pathOf(''), signal);
    const states: LockState[] = [];
    for (const { Path } of parse<Variable[]>(reply)) {
      const variable = await this.#read(Path, signal);
      if (variable && !(await this.#isFree(Path, signal))) states.push(stateOf(variable));
    }
    return states;
  }

  async remove(name: string, signal: AbortSignal): Promise<void> {
    const path = pathOf(name);
    const variable = await this.#read(path, signal);
    if (!variable) return;
    const id = variable.Items?.holder;
    if (!id) throw new PermanentError(`the variable ${path} does not name its holder`);
    await this.#release(path, id, signal);
  }

  /** A token that could take the lock but not remove its variable must learn so before the command starts. */
  async #checkRights(path: string, signal: AbortSignal): Promise<void> {
    await this.#read(path, signal);
    // At index 0, this deletes only a variable that does not exist.
    await this.#delete(path, 0, signal);
    this.#hasCheckedRights = true;
  }

  async #renew(path: string, ID: string, signal: AbortSignal): Promise<'renewed' | 'lost'> {
    return (await this.#sendRenewal(path, ID, signal)).status === 200 ? 'renewed' : 'lost';
  }

  /**
   * The variable of a killed holder stays until the next deploy. A renewal under a made-up id changes nothing, and its
   * refusal says whether the variable is still locked. A token that may only read cannot ask.
   */
  async #isFree(path: string, signal: AbortSignal): Promise<boolean> {
    const reply = await this.#sendRenewal(path, randomUUID(), signal).catch(() => undefined);
    return reply !== undefined && (reply.status === 404 || reply.body.includes("doesn't hold a lock"));
  }

  #sendRenewal(path: string, ID: string, signal: AbortSignal): Promise<HttpReply> {
    return this.#call(path, { method: 'PUT', query: { 'lock-renew': '' }, body: { Lock: { ID } } }, signal);
  }

  /** Nomad deletes no variable that is locked or has moved on, so the next holder's lock is safe. */
  async #release(path: string, ID: string, signal: AbortSignal): Promise<void> {
    const call: LockCall = { method: 'PUT', query: { 'lock-release': '' }, body: { Lock: { ID } } };
    await this.#call(path, call, signal).catch((error: Error) => {
      // An earlier try, whose reply was lost, has released it.
      if (!/variable doesn't (exist|hold a lock)/.test(error.message)) throw error;
    });
    const variable = await this.#read(path, signal);
    if (variable?.Items?.holder === ID) await this.#delete(path, variable.ModifyIndex, signal);
  }

  async #read(path: string, signal: AbortSignal): Promise<Variable | undefined> {
    const reply = await this.#call(path, { method: 'GET' }, signal);
    return reply.status === 200 ? parse<Variable>(reply) : undefined;
  }

  async #delete(path: string, index: number, signal: AbortSignal): Promise<void> {
    const { status } = await this.#call(path, { method: 'DELETE', query: { cas: String(index) } }, signal);
    // Before 1.4 Nomad has no variables, and so no such route.
    if (status === 404) throw new PermanentError(TOO_OLD);
  }

  /** Resolves to a success, a 404 or a 409. */
  async #call(path: string, { method, query, body }: LockCall, signal: AbortSignal): Promise<HttpReply> {
    const target = targetOf(`/v1/var/${path}`, this.#caller, query);
    const message = { method, target, headers: this.#caller.headers, body: body && Buffer.from(JSON.stringify(body)) };
    const reply = await this.#client.fetch(message, { signal });
    if (reply.status < 300 || reply.status === 404 || reply.status === 409) return reply;
    throw this.#refusal(reply, CAPABILITIES[method]);
  }

  #refusal(reply: HttpReply, capability: string): Error {
    const right = `the capability "${capability}" on the variables ${FOLDER}* in namespace "${this.#caller.namespace}"`;
    return refusal(reply, right);
  }
}

/** Few names are valid paths, hence the hash. */
function pathOf(name: string): string {
  return `${FOLDER}${createHash('sha256').update(name).digest('hex')}`;
}

function stateOf(variable: Variable | undefined): LockState {
  const { name, holder: id, actor, since } = variable?.Items ?? {};
  return {
    name: name ?? variable?.Path ?? '',
    holder: id && actor && since ? { id, actor, since } : undefined,
    version: String(variable?.ModifyIndex ?? 0),
  };
}

function parse<Value>({ body }: HttpReply): Value {
  return JSON.parse(body.toString() || 'null') as Value;
}
