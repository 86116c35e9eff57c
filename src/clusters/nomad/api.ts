// How specgate calls Nomad, and the wording of a refusal.
import type { CallOptions, HttpClient } from '../../relay/http/client.ts';
import { header, type HttpReply, type HttpRequest, type RawHeaders } from '../../relay/http/message.ts';
import { PermanentError } from '../../release/contract.ts';
import { unlessThrown } from '../../unless-thrown.ts';

export const VARIABLE = '/v1/var/{id}';

export interface Caller {
  /** Empty for the agent's own region. */
  readonly region: string;
  readonly namespace: string;
  /** The token and the login. */
  readonly headers: RawHeaders;
}

/** `isChosen` says that the user named the namespace. */
export type CliCaller = Caller & { readonly isChosen: boolean };

export type Query = Record<string, string>;

export interface JobRef {
  /** Empty for the agent's own region. */
  readonly region: string;
  readonly namespace: string;
  readonly id: string;
}

export interface JobRequest {
  /** On a deployment's route, the id is the deployment's. */
  readonly job: JobRef;
  /** The caller's headers, token included, as side reads send them. */
  readonly headers: RawHeaders;
  /** The JobModifyIndex that the request enforces. Absent for zero too, by which Nomad means "create only". */
  readonly index?: string;
}

export interface ApiCall {
  /** GET, or PUT if there is a body. */
  readonly method?: string;
  /** As in `/v1/job/{id}/versions`. */
  readonly template: string;
  /** It is escaped, except in a variable's path. */
  readonly id?: string;
  readonly query?: Query;
  readonly body?: Buffer | object;
}

export function requestFor({ region, namespace, headers }: Caller, call: ApiCall): HttpRequest {
  const { method, template, id = '', query, body } = call;
  const path = template.replace(/\{\w+\}/, () => (template === VARIABLE ? id : encodeURIComponent(id)));
  return {
    method: method ?? (body ? 'PUT' : 'GET'),
    target: `${path}?${new URLSearchParams({ namespace, ...(region && { region }), ...query }).toString()}`,
    headers,
    body: body === undefined || Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body)),
  };
}

/** Every call of specgate's own. */
export function ask(client: HttpClient, caller: Caller, call: ApiCall, options: CallOptions): Promise<HttpReply> {
  return client.fetch(requestFor(caller, call), { ...options, template: call.template });
}

/** A server that has just restarted looks the token up before it has replayed its log, and answers once it has. */
export async function askTwice(...call: Parameters<typeof ask>): Promise<HttpReply> {
  const reply = await ask(...call);
  return reply.status === 403 ? ask(...call) : reply;
}

export function callerFor({ job: { region, namespace }, headers }: JobRequest): Caller {
  return { region, namespace, headers };
}

/** Equal for jobs that one call can ask about: those of one namespace, with the same credentials. */
export function callerKey({ job, headers }: JobRequest): string {
  const credentials = ['x-nomad-token', 'authorization'].map((name) => header(headers, name));
  return JSON.stringify([job.region, job.namespace, ...credentials]);
}

/** The error for a refused call. `right` is what the token must have for it. */
export function refusal({ status, body }: HttpReply, right: string): Error {
  const words = body.toString('utf8', 0, 300).replace(/\s+/g, ' ').trim();
  if (status === 403) return new PermanentError(`the Nomad token needs ${right} (${words})`);
  const willPass = (status >= 500 || status === 429) && !/No path to region|errors? occurred/.test(words);
  return new (willPass ? Error : PermanentError)(`Nomad answered ${status} (${words})`);
}

export function inNamespace(capability: string, namespace: string): string {
  return `the capability "${capability}" in namespace "${namespace}"`;
}

/** How long a turn is kept after a lost reply, once Nomad answers again. A commit takes milliseconds. */
export const HOLD_AFTER_LOST_REPLY_MS = 2_000;

/** Names a namespace of a region, where a deploy has one lock and one record. */
export function placeFor({ region, namespace }: Omit<Caller, 'headers'>): string {
  return JSON.stringify([region, namespace]);
}

export function parsePlace(place: string): Omit<Caller, 'headers'> | undefined {
  const [region, namespace] = [unlessThrown(() => JSON.parse(place) as unknown)].flat();
  return typeof region === 'string' && typeof namespace === 'string' && namespace !== '*'
    ? { region, namespace }
    : undefined;
}
