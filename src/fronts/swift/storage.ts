// Routes a request for storage. Terraform's lock and the state beside it meet the lock rules, and all else passes.
import { type HttpReply, type HttpRequest, header, type RawHeaders } from '../../relay/http/message.ts';
import type { Exchange, Route, StreamExchange, StreamedReply } from '../../relay/http/route.ts';
import { parseTarget } from '../../relay/http/target.ts';
import { type LockRef, type LockRequest, lockPut, type StateLocks } from '../shared/state-lock/locks.ts';
import { MAX_LOCK_BYTES, type StoreCall } from '../shared/state-lock/store.ts';
import { CONTAINER_TEMPLATE, Container, OBJECT_TEMPLATE } from './container.ts';
import type { Destination } from './storage-urls.ts';

const LOCK_SUFFIX = '.lock';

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
  if (method === 'DELETE' || (method === 'PUT' && mayBeLock(request))) {
    return { mode: 'buffer', template, handle: (exchange) => changeLock(call, exchange) };
  }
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

/** For a PUT or a DELETE of a lock. */
function changeLock(call: ObjectCall, exchange: Exchange): Promise<HttpReply> {
  const { client, target, locks } = call;
  const { method, headers: given, body } = exchange.request;
  const send = (headers: RawHeaders, options: StoreCall): Promise<HttpReply> =>
    client.fetch({ method, target, headers, body }, { ...options, template: OBJECT_TEMPLATE });
  const request = lockRequest(call, call.name, exchange);
  if (method === 'DELETE') return locks.deleteLock(request, (options) => send(given, options));
  return locks.putLock(request, lockPut(body, given, send));
}

async function readLock(call: ObjectCall, exchange: StreamExchange): Promise<HttpReply | StreamedReply> {
  const reply = await exchange.send({ target: call.target, context: exchange.context });
  return call.locks.answerRead(lockRef(call, call.name), reply, call.client);
}

function putState(call: ObjectCall, exchange: StreamExchange): Promise<HttpReply | StreamedReply> {
  return call.locks.putState(lockRequest(call, `${call.name}${LOCK_SUFFIX}`, exchange), {
    stateName: call.name,
    bodyMd5: header(exchange.request.headers, 'etag')?.replaceAll('"', '').toLowerCase(),
    send: (context) => exchange.send({ target: call.target, context }),
  });
}

function lockRef({ client, run, account, containerName }: ObjectCall, lockName: string): LockRef {
  return { run, container: `${client.upstream.endpoint.url}${account}/${containerName}`, lockName };
}

function lockRequest(call: ObjectCall, lockName: string, exchange: Exchange | StreamExchange): LockRequest {
  const { request, context, hangUp } = exchange;
  const store = new Container(call.client, call.account, call.containerName, request.headers);
  return { ...lockRef(call, lockName), store, context, hangUp, errorReply: call.errorReply };
}
