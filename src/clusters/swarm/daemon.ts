// The calls that a whole deploy makes of its own accord, and the parts of Swarm's objects that it reads.
import type { Context } from '@opentelemetry/api';
import { withTimeout } from '../../abort.ts';
import { type Json, type JsonObject, parseJson, stringifyJson, word } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { header, type HttpReply, type RawHeaders } from '../../relay/http/message.ts';
import type { Upstream } from '../../relay/upstream.ts';
import { PermanentError } from '../../release/contract.ts';
import { errorMessage } from './answers.ts';

/** The daemon itself gives up on a call to the managers after this long. */
export const SWARM_TIMEOUT_MS = 20_000;
/** A call may first need a connection, which over ssh is a login. */
export const CALL_LIMIT_MS = SWARM_TIMEOUT_MS + 15_000;
const NO_MANAGER = /^This node is not a swarm manager/;
/** A manager that is restarting says for a moment that it is none. These have shown that they are. */
const managers = new WeakSet<Upstream>();
const FOR_MANAGERS = /^\/(services|tasks|nodes|configs)/;

/** More ids than this in a filter make a longer URL than gateways take. */
export const MAX_FILTER_IDS = 100;

export interface Service {
  readonly ID: string;
  readonly Version: { readonly Index: number };
  readonly UpdatedAt: string;
  readonly Spec: JsonObject;
  readonly PreviousSpec?: JsonObject;
  readonly UpdateStatus?: { readonly State?: string; readonly Message?: string; readonly CompletedAt?: string };
  readonly JobStatus?: { readonly JobIteration?: { readonly Index?: number } };
}

export interface Task {
  readonly ID: string;
  readonly ServiceID: string;
  readonly CreatedAt: string;
  readonly UpdatedAt: string;
  readonly Spec: JsonObject;
  readonly Slot?: number;
  readonly NodeID?: string;
  readonly DesiredState: string;
  readonly Status: {
    readonly State: string;
    readonly Err?: string;
    readonly ContainerStatus?: { readonly ContainerID?: string };
  };
  readonly NetworksAttachments?: readonly { readonly Network: { readonly ID: string } }[];
  readonly JobIteration?: { readonly Index?: number };
}

export interface Node {
  readonly ID: string;
  readonly Spec: { readonly Availability: string; readonly Labels?: Record<string, string> };
  readonly Status: { readonly State: string; readonly Addr?: string };
  /** Present while the node is a manager, whatever role its spec asks for. */
  readonly ManagerStatus?: object;
  readonly Description?: {
    readonly Hostname?: string;
    readonly Platform?: { readonly OS?: string; readonly Architecture?: string };
    readonly Engine?: { readonly Labels?: Record<string, string> };
  };
}

export interface DaemonCall {
  /** A method and a route, as in `DELETE /services/{id}`. */
  readonly route: string;
  readonly id?: string;
  readonly query?: Record<string, string>;
  readonly headers?: RawHeaders;
  readonly body?: Json;
}

export interface CallScope {
  /** Sent with each call, since a gateway may take credentials from any header. */
  readonly headers?: RawHeaders;
  /** The parent of the calls' spans. Without one they are not traced. */
  readonly context?: Context;
  readonly signal?: AbortSignal;
  /** The ids of networks that need no look-up, by name. */
  readonly networks?: ReadonlyMap<string, string>;
}

/** No call names an API version, so that the daemon uses its newest and drops no field of a spec. */
export class Daemon {
  readonly #client: HttpClient;
  readonly #scope: CallScope;

  constructor(client: HttpClient, scope: CallScope) {
    this.#client = client;
    this.#scope = scope;
  }

  /** Resolves to any reply but one that says that no call of this kind can succeed. */
  async call({ route, id = '', query, headers = [], body }: DaemonCall): Promise<HttpReply> {
    const [method = '', template = ''] = route.split(' ');
    const path = template.replace(/\{\w+\}/, () => encodeURIComponent(id));
    const { context, signal: stop, headers: common = [] } = this.#scope;
    const message = {
      method,
      target: query ? `${path}?${new URLSearchParams(query).toString()}` : path,
      headers: [...common, ...headers, ...(body === undefined ? [] : ['Content-Type', 'application/json'])],
      body: body === undefined ? undefined : Buffer.from(stringifyJson(body)),
    };
    const reply = await withTimeout(CALL_LIMIT_MS, [stop], (signal) =>
      this.#client.fetch(message, { context, template, signal }),
    );
    const { upstream } = this.#client;
    if (reply.status < 300 && FOR_MANAGERS.test(template)) managers.add(upstream);
    const { url } = upstream.endpoint;
    if (reply.status === 503 && NO_MANAGER.test(errorMessage(reply)) && !managers.has(upstream)) {
      throw new PermanentError(`the daemon at ${url} is not a Swarm manager`);
    }
    if (reply.status === 401 || reply.status === 403) {
      throw new PermanentError(`the daemon at ${url} does not allow ${route}: ${errorMessage(reply)}`);
    }
    return reply;
  }

  async list<T>(collection: string, filters: Record<string, string[]> = {}): Promise<T[]> {
    const reply = await this.call({ route: `GET /${collection}`, query: { filters: JSON.stringify(filters) } });
    return decode<T[]>(reply);
  }

  /** Undefined if there is no such service. */
  async service(ref: string): Promise<Service | undefined> {
    const reply = await this.call({ route: 'GET /services/{id}', id: ref });
    return reply.status === 404 ? undefined : decode<Service>(reply);
  }

  /** A look-up by name would also find a service whose id starts with that name. */
  async serviceNamed(name: string): Promise<Service | undefined> {
    const services = await this.list<Service>('services', { name: [name] });
    return services.find(({ Spec }) => nameOf(Spec).toLowerCase() === name.toLowerCase());
  }

  /** The tasks, and the time by the daemon's clock. */
  async tasksOf(filters: Record<string, string[]>): Promise<{ tasks: Task[]; at: number }> {
    const reply = await this.call({ route: 'GET /tasks', query: { filters: JSON.stringify(filters) } });
    const tasks = reply.status === 404 ? [] : decode<Task[]>(reply);
    return { tasks, at: Date.parse(header(reply.headers, 'date') ?? '') || Date.now() };
  }

  async networkId(name: string): Promise<string | undefined> {
    return this.#scope.networks?.get(name) ?? (await this.network(name))?.Id;
  }

  async network(ref: string): Promise<{ readonly Id: string; readonly Name: string } | undefined> {
    const reply = await this.call({ route: 'GET /networks/{name}', id: ref, query: { scope: 'swarm' } });
    return reply.status === 404 ? undefined : decode(reply);
  }
}

export function nameOf(spec: JsonObject): string {
  return word(spec, 'Name');
}

/** The body of a successful reply. Any other reply is thrown as an error. */
export function decode<T>(reply: HttpReply): T {
  if (reply.status >= 300) throw refusal(reply);
  return parseJson(reply.body.toString()) as T;
}

export function refusal(reply: HttpReply): Error {
  return new Error(`the daemon answered ${reply.status}: ${errorMessage(reply)}`);
}
