// Serves one request whose signature has been checked, through the lock rules if it touches a lock or its state.
import type { Context } from '@opentelemetry/api';
import type { HttpClient } from '../../relay/http/client.ts';
import { HttpError, type HttpReply, header, type RawHeaders, withoutHeaders } from '../../relay/http/message.ts';
import type { Exchange, StreamExchange, StreamedReply } from '../../relay/http/route.ts';
import { type LockRequest, lockPut, type StateLocks } from '../shared/state-lock/locks.ts';
import { readWhole, type StoreCall } from '../shared/state-lock/store.ts';
import { decodedHeaders, decodeWhole, readPayload } from './payload.ts';
import { elementText, errorReply } from './replies.ts';
import { LOCK_SUFFIX, type S3Call } from './routes.ts';
import type { Session } from './session.ts';
import { Bucket, NEWEST } from './store.ts';

export interface Verified {
  readonly call: S3Call;
  readonly session: Session;
  readonly client: HttpClient;
  readonly accessKeyId: string;
  readonly locks: StateLocks;
  /** Bounds the reading of a short reply. */
  readonly replyTimeoutMs: number;
}

/** For a PUT or a DELETE of a lock. */
export async function changeLock(verified: Verified, exchange: Exchange): Promise<HttpReply> {
  const { call, session, locks } = verified;
  const { method, headers: given } = exchange.request;
  const payload = readPayload(given);
  const body = await decodeWhole(exchange.request.body, payload);
  const decoded = decodedHeaders(given, payload);
  const send = (headers: RawHeaders, options: StoreCall): Promise<HttpReply> =>
    session.fetch({ method, target: call.target, headers, body }, { ...options, template: call.template });
  const request = lockRequest(verified, exchange, call.key);
  if (call.role === 'lock-delete') return locks.deleteLock(request, (options) => send(decoded, options));
  return locks.putLock(request, lockPut(body, decoded, send));
}

/** For every other request. */
export async function stream(verified: Verified, exchange: StreamExchange): Promise<HttpReply | StreamedReply> {
  const { call, session, client, locks } = verified;
  if (call.role === 'lock-read') {
    const reply = await readNewest(verified, exchange);
    return locks.answerRead(lockRequest(verified, exchange, call.key), reply, client);
  }
  if (call.role === 'object-read') return readNewest(verified, exchange);
  if (call.role === 'object-write') {
    const request = lockRequest(verified, exchange, call.key + LOCK_SUFFIX);
    const send = (context: Context): Promise<HttpReply> => writeState(verified, exchange, context);
    if (locks.hasTaken(request)) return locks.putState(request, { stateName: call.key, send });
  }
  return session.forward(exchange, call.target);
}

/** Any object may be a state, and one replica alone may have missed its last write. */
function readNewest({ call, session }: Verified, exchange: StreamExchange): Promise<HttpReply | StreamedReply> {
  const given = exchange.request.headers;
  const headers = header(given, 'x-newest') === undefined ? [...given, ...NEWEST] : given;
  return session.forward(exchange, call.target, { headers });
}

/** The rules read a write's fate from its status and its ETag header. A multipart upload or a copy has it in the body. */
async function writeState(verified: Verified, exchange: StreamExchange, context: Context): Promise<HttpReply> {
  const { call, session, client, replyTimeoutMs } = verified;
  const head = await session.forward(exchange, call.target, { context });
  const reply = 'stream' in head ? await readWhole(client, head, exchange.request.method, replyTimeoutMs) : head;
  if (reply.status !== 200) return reply;
  // S3 sends 200 before it has put the parts together. An SDK takes an error that follows for a 500, as this does.
  if (elementText(reply, 'Code') !== undefined) return { status: 500, headers: reply.headers, body: reply.body };
  const etag = elementText(reply, 'ETag')?.replaceAll('&quot;', '"');
  if (etag === undefined || !/^"?[\w-]+"?$/.test(etag)) return reply;
  return { ...reply, headers: [...withoutHeaders(reply.headers, new Set(['etag'])), 'ETag', etag] };
}

/** No S3 request names its run, so callers with one key at one address count as one. `run` has a sidecar to itself. */
function lockRequest(
  { call, session, accessKeyId }: Verified,
  { context, hangUp, remoteAddress }: Exchange | StreamExchange,
  lockName: string,
): LockRequest {
  // A connection that was reset has no address, and its request must not pass for that of a run with no lock.
  if (remoteAddress === undefined) throw new HttpError(400, 'the caller hung up; the request was not sent');
  const run = `${remoteAddress} ${accessKeyId}`;
  return {
    run,
    container: call.bucket,
    lockName,
    store: new Bucket(session, call.bucket),
    context,
    hangUp,
    errorReply,
  };
}
