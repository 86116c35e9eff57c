// The relay's HTTP/1 client: a pool of connections to one upstream, with a span for each request.
import { type ClientRequest, type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import type { Context } from '@opentelemetry/api';
import { collectRelayedBuffers } from '../../node-workarounds/force-gc.ts';
import type { BufferBudget, Reservation } from '../buffer-budget.ts';
import { authorityOf } from '../endpoint.ts';
import type { HttpObserver } from '../observer.ts';
import { addressTo } from '../request-target.ts';
import { type DialOptions, NOT_RELAYED_HEADER, type Upstream } from '../upstream.ts';
import {
  FRAMING,
  HttpError,
  type HttpReply,
  type HttpRequest,
  header,
  MAY_BE_APPLIED,
  NoReply,
  withoutHeaders,
} from './message.ts';
import { Pool } from './pool.ts';
import { sendableHeaders } from './sendable.ts';

/** Go's own limit. Node's default of 16 KB would refuse what the upstream accepts. */
export const MAX_HEADER_BYTES = 1024 * 1024;
/** Far above any one object. It bounds what a broken upstream can make us hold. */
const MAX_REPLY_BYTES = 256 * 1024 * 1024;
/** So much of a reply is taken even with no room, so that probes and the renewal of locks go on under a full budget. */
const SMALL_REPLY_BYTES = 16 * 1024;
/** Node would frame any other request that has no length as chunked. */
const BODYLESS_METHODS = new Set(['GET', 'HEAD', 'DELETE', 'OPTIONS', 'TRACE', 'CONNECT']);
export const UNASKED_SWITCH = 'it switched protocols unasked';
const HOST = new Set(['host']);

export interface PoolOptions {
  /** Further requests wait for a connection. */
  readonly maxConnections?: number;
  readonly dialOptions?: () => DialOptions;
}

export interface CallOptions {
  /** The parent of the request's span. Without one it is not traced. */
  readonly context?: Context;
  /** The route template, which names the span. */
  readonly template?: string;
  readonly resendCount?: number;
  readonly signal?: AbortSignal;
  /** For a call that changes nothing: its reply stays charged to this after it has arrived, and fails with no room. */
  readonly reservation?: Reservation;
}

export class HttpClient {
  readonly upstream: Upstream;
  readonly #observer: HttpObserver | undefined;
  readonly #pool: Pool;
  /** Behind a proxy, an upgrade needs a connection that leads to the upstream itself. */
  readonly #upgrades: Pool | undefined;
  #budget: BufferBudget | undefined;

  constructor(upstream: Upstream, observer?: HttpObserver, pool: PoolOptions = {}) {
    this.upstream = upstream;
    this.#observer = observer;
    this.#pool = new Pool(() => upstream.dial({ ...pool.dialOptions?.(), forRequests: true }), pool.maxConnections);
    this.#upgrades = upstream.proxy && new Pool(() => upstream.dial());
  }

  /** From now on, replies that are read whole count towards this budget while they arrive. */
  chargeTo(budget: BufferBudget): this {
    this.#budget = budget;
    return this;
  }

  /** How many requests wait for a connection, counting those that were given up meanwhile. */
  get waiting(): number {
    return this.#pool.waiting;
  }

  /** Starts a request, whose body the caller writes. */
  open({ method, target, headers }: HttpRequest, options: CallOptions): ClientRequest {
    const span = options.context && this.#observer?.client(method, target, this.upstream, options.context, options);
    const given = this.upstream.ownHost ? withoutHeaders(headers, HOST) : headers;
    const sent = span?.inject(given) ?? [...given];
    if (header(sent, 'host') === undefined) sent.push('Host', authority(this.upstream));
    if (this.upstream.isOwnCall?.()) sent.push(NOT_RELAYED_HEADER, '1');
    if (this.upstream.actor && method !== 'GET' && method !== 'HEAD')
      sent.push('Specgate-Actor', Buffer.from(this.upstream.actor).toString('latin1'));
    const encoding = header(sent, 'transfer-encoding');
    if (!BODYLESS_METHODS.has(method) && !encoding && header(sent, 'content-length') === undefined) {
      sent.push('Content-Length', '0');
    }
    const upgrades = this.#upgrades && header(sent, 'upgrade') ? this.#upgrades : undefined;
    const [path, added] = addressTo(this.upstream, target, upgrades !== undefined);
    sent.push(...added);
    const outgoing = request({
      agent: upgrades ?? this.#pool,
      method,
      path,
      headers: sendableHeaders(sent, Boolean(encoding)),
      maxHeaderSize: MAX_HEADER_BYTES,
    });
    outgoing.maxHeadersCount = 0;
    if (method === 'HEAD') closeAfterChunkedHead(outgoing);
    if (options.signal) destroyOnAbort(outgoing, options.signal);
    if (options.signal && this.#pool.waiting > 0) failAtOnceOnAbort(outgoing, options.signal);
    span?.endWith(outgoing);
    return outgoing;
  }

  /** Sends a request once, and reads the reply whole. Rejects with an HttpError. */
  fetch(message: HttpRequest, options: CallOptions): Promise<HttpReply> {
    return this.start(message, options).reply;
  }

  /** As `fetch`. Until the request is connected, aborting it proves that none of it went out. */
  start(message: HttpRequest, options: CallOptions): { reply: Promise<HttpReply>; isConnected: () => boolean } {
    const headers = withoutHeaders(message.headers, FRAMING);
    if (message.body) headers.push('Content-Length', String(message.body.length));
    let connection: Socket | undefined;
    const whole = new Promise<HttpReply>((resolve, reject) => {
      const outgoing = this.open({ ...message, headers }, options);
      const fail = (error: Error): void => reject(this.failure(error, message.method, options.signal));
      outgoing.on('error', fail).on('response', (reply: IncomingMessage) => {
        const chunks: Buffer[] = [];
        let bytes = 0;
        const reservation = options.reservation ?? this.#budget?.reserve();
        if (!options.reservation) reply.once('close', () => reservation?.release());
        // To drop the reply to a write would leave its caller in doubt.
        const mayFail = options.reservation !== undefined || message.method === 'GET';
        reply.on('error', fail).on('data', (chunk: Buffer) => {
          collectRelayedBuffers(chunk);
          chunks.push(chunk);
          bytes += chunk.length;
          if (bytes > MAX_REPLY_BYTES) outgoing.destroy(new Error('its reply is too large'));
          if (!mayFail || bytes <= SMALL_REPLY_BYTES) reservation?.force(chunk.length);
          // Joining the chunks will need as much again, for a moment.
          else if (this.#budget?.hasRoom(bytes) === false || reservation?.take(chunk.length) === false) {
            const error = new HttpError(503, 'there is no room for the reply (--max-buffered)');
            // The last chunk may be this one, and then destroying the request would not fail it.
            reject(error);
            reply.off('end', finish);
            outgoing.destroy(error);
          }
        });
        const finish = (): void => {
          const { statusCode: status = 502, statusMessage, rawHeaders } = reply;
          resolve({ status, statusMessage, headers: rawHeaders, body: Buffer.concat(chunks.splice(0)) });
        };
        // A reply to HEAD is whole already, whatever bytes follow it.
        if (message.method === 'HEAD') finish();
        else reply.on('end', finish);
      });
      outgoing.on('upgrade', (_reply, socket: Socket) => {
        socket.destroy();
        fail(new Error(UNASKED_SWITCH));
      });
      // The body is handed over only now, so that a request which is aborted in the queue does not hold on to it.
      outgoing.once('socket', (socket) => {
        connection = socket;
        outgoing.end(message.body);
      });
    });
    return { reply: whole, isConnected: () => connection !== undefined && !connection.connecting };
  }

  /** The one place where a failure to hear from the upstream is put into words. */
  failure(error: NodeJS.ErrnoException, method: string, deadline?: AbortSignal): HttpError {
    const { url } = this.upstream.endpoint;
    const { proxy } = this.upstream;
    const cause = error.code ?? error.message;
    if (error.syscall === 'connect' || error.syscall === 'getaddrinfo' || /CERT|SSL|TLS|VERIFY/.test(cause)) {
      const way = proxy ? ` through the proxy at ${proxy.endpoint.url}` : '';
      return new HttpError(502, `cannot reach the upstream at ${url}${way} (${cause})`, { cause: error });
    }
    const outcome = method === 'GET' || method === 'HEAD' ? '' : MAY_BE_APPLIED;
    if (deadline?.aborted)
      return new NoReply(504, `the upstream at ${url} did not answer in time${outcome}`, { cause: error });
    return new NoReply(502, `lost the connection to the upstream at ${url} (${cause})${outcome}`, { cause: error });
  }
}

/** Swift ends a chunked reply to HEAD with an empty chunk, which would pass for the start of the next reply. */
function closeAfterChunkedHead(outgoing: ClientRequest): void {
  outgoing.once('response', ({ headers }: IncomingMessage) => {
    if (headers['transfer-encoding']) outgoing.shouldKeepAlive = false;
  });
}

/** What the option `signal` of a request does, without the dozen listeners that Node adds for it. */
function destroyOnAbort(outgoing: ClientRequest, signal: AbortSignal): void {
  const abort = (): void => {
    const error = new Error('The operation was aborted', { cause: signal.reason });
    outgoing.destroy(Object.assign(error, { name: 'AbortError', code: 'ABORT_ERR' }));
  };
  if (signal.aborted) return abort();
  signal.addEventListener('abort', abort);
  outgoing.once('close', () => signal.removeEventListener('abort', abort));
}

/**
 * Node never sends a request that was aborted while it waited for a connection. But it keeps the request in the queue,
 * and reports the error only when a connection is free, which against a stalled upstream may be never.
 */
function failAtOnceOnAbort(outgoing: ClientRequest, signal: AbortSignal): void {
  const fail = (): void => {
    outgoing.emit('error', new Error('no connection was free'));
    // The listeners hold the caller's data, and have no use for Node's own error.
    outgoing.removeAllListeners().on('error', () => undefined);
  };
  if (signal.aborted) return process.nextTick(fail);
  signal.addEventListener('abort', fail);
  const stop = (): void => signal.removeEventListener('abort', fail);
  outgoing.once('socket', stop).once('close', stop);
}

function authority({ endpoint }: Upstream): string {
  return endpoint.transport === 'tcp' ? authorityOf(endpoint) : 'localhost';
}
