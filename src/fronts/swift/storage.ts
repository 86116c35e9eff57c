// Routes a request for storage. Terraform's lock and the state beside it meet the lock rules, and all else passes.
import { addAbortSignal } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { type HttpReply, type HttpRequest, header, withoutHeaders } from '../../relay/http/message.ts';
import type { Exchange, Route, StreamExchange, StreamedReply } from '../../relay/http/route.ts';
import { parseTarget } from '../../relay/http/target.ts';
import type { LockRef, LockRequest, StateLocks } from '../shared/state-lock/locks.ts';
import { MAX_LOCK_BYTES, type StoreCall } from '../shared/state-lock/store.ts';
import { CONTAINER_TEMPLATE, Container, OBJECT_TEMPLATE } from './container.ts';
import type { Destination } from './storage-urls.ts';

const LOCK_SUFFIX = '.lock';
const IF_NONE_MATCH: ReadonlySet<string> = new Set(['if-none-match']);

export interface StorageOptions {
  readonly locks: StateLocks;
  readonly idleMs: number;
  readonly errorReply: LockRequest['errorReply'];
}

/** A request for one object. */
interface ObjectCall extends StorageOptions, Destination {
  readonly account: string;
  readonly containerName: string;
  readonly name: string;
}

export function routeStorage(options: StorageOptions, destination: Destination, request: HttpRequest): Route {
  const { client, target, depth } = destination;
  const { path, rawQuery } = parseTarget(target);
  // Swift decodes a path before it splits it.
  const segments = path.split('/');
  const [containerName = '', ...nameParts] = segments.slice(depth + 1);
  const name = nameParts.join('/');
  const template = name ? OBJECT_TEMPLATE : containerName ? CONTAINER_TEMPLATE : '/v1/{account}';
  const passed: Route = { mode: 'pass', client, target, template };
  // A query makes it a request about a manifest, a link or a version, and Terraform sends none of those.
  if (!name || rawQuery) return passed;

  const call = { ...options, ...destination, account: segments.slice(0, depth + 1).join('/'), containerName, name };
  const streamed = { mode: 'stream', client, template, idleMs: options.idleMs } as const;
  const { method, headers } = request;
  if (method === 'PUT' && options.locks.hasTaken(lockRef(call, `${name}${LOCK_SUFFIX}`))) {
    return { ...streamed, handle: (exchange: StreamExchange) => putState(call, exchange) };
  }
  if (!name.endsWith(LOCK_SUFFIX)) return passed;
  if (method === 'PUT' && mayBeLock(request)) {
    return { mode: 'buffer', template, handle: (exchange) => putLock(call, exchange) };
  }
  if (method === 'DELETE') return { mode: 'buffer', template, handle: (exchange) => deleteLock(call, exchange) };
  if (method === 'GET' && header(headers, 'x-newest')) {
    return { ...streamed, handle: (exchange: StreamExchange) => readLock(call, exchange) };
  }
  return passed;
}

/** Other files end in `.lock` too, and may be of any size. */
function mayBeLock({ headers }: HttpRequest): boolean {
  const length = header(headers, 'content-length');
  if (length !== undefined) return Number(length) <= MAX_LOCK_BYTES;
  const isJson = header(headers, 'content-type') === 'application/json';
  return header(headers, 'if-none-match') === '*' || (isJson && header(headers, 'x-delete-after') !== undefined);
}

function putLock(call: ObjectCall, exchange: Exchange): Promise<HttpReply> {
  const { request } = exchange;
  const asksForLock = header(request.headers, 'if-none-match') === '*';
  const send = (conditional: boolean, storeCall: StoreCall): Promise<HttpReply> => {
    const headers = asksForLock && !conditional ? withoutHeaders(request.headers, IF_NONE_MATCH) : request.headers;
    return sendWhole(call, { ...request, headers }, storeCall);
  };
  const put = { body: request.body, conditional: asksForLock, send };
  return call.locks.putLock(lockRequest(call, call.name, exchange), put);
}

function deleteLock(call: ObjectCall, exchange: Exchange): Promise<HttpReply> {
  const send = (storeCall: StoreCall): Promise<HttpReply> => sendWhole(call, exchange.request, storeCall);
  return call.locks.deleteLock(lockRequest(call, call.name, exchange), send);
}

async function readLock(call: ObjectCall, exchange: StreamExchange): Promise<HttpReply | StreamedReply> {
  const ref = lockRef(call, call.name);
  const reply = await exchange.send({ target: call.target, context: exchange.context });
  if (reply.status === 404) {
    const refusedFor = call.locks.lockWasRead(ref, undefined);
    return refusedFor ? { status: 200, headers: ['Content-Type', 'application/json'], body: refusedFor } : reply;
  }
  const isSmall = Number(header(reply.headers, 'content-length')) <= MAX_LOCK_BYTES;
  if (reply.status !== 200 || !isSmall) return reply;
  const { stream, ...head } = reply;
  const deadline = AbortSignal.timeout(call.idleMs);
  const body = await buffer(addAbortSignal(deadline, stream)).catch((error: Error) => {
    throw call.client.failure(error, 'GET', deadline);
  });
  call.locks.lockWasRead(ref, body);
  return { ...head, body };
}

function putState(call: ObjectCall, exchange: StreamExchange): Promise<HttpReply | StreamedReply> {
  return call.locks.putState(lockRequest(call, `${call.name}${LOCK_SUFFIX}`, exchange), {
    stateName: call.name,
    bodyMd5: header(exchange.request.headers, 'etag')?.replaceAll('"', '').toLowerCase(),
    send: (context) => exchange.send({ target: call.target, context }),
  });
}

function sendWhole({ client, target }: ObjectCall, request: HttpRequest, storeCall: StoreCall): Promise<HttpReply> {
  return client.fetch({ ...request, target }, { ...storeCall, template: OBJECT_TEMPLATE });
}

function lockRef({ client, run, account, containerName }: ObjectCall, lockName: string): LockRef {
  return { run, container: `${client.upstream.endpoint.url}${account}/${containerName}`, lockName };
}

function lockRequest(call: ObjectCall, lockName: string, exchange: Exchange | StreamExchange): LockRequest {
  const { request, context, hangUp } = exchange;
  const store = new Container(call.client, call.account, call.containerName, request.headers);
  return { ...lockRef(call, lockName), store, context, hangUp, errorReply: call.errorReply };
}
