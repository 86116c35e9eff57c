// What a front tells the HTTP relay about a request, and what it gets when it handles one itself.
import type { IncomingMessage } from 'node:http';
import type { Transform } from 'node:stream';
import type { Context } from '@opentelemetry/api';
import type { Reservation } from '../buffer-budget.ts';
import type { CallOptions, HttpClient } from './client.ts';
import type { HttpError, HttpReply, HttpRequest, RawHeaders, ReplyHead } from './message.ts';

export interface HttpApi {
  /** Called when a request's headers have arrived. */
  route(request: HttpRequest): Route;
  /** The sidecar's own answer, in the API's error shape. */
  error(error: HttpError, request: HttpRequest): HttpReply;
}

export type Route = PassRoute | WatchRoute | HijackRoute | BufferRoute | StreamRoute;

interface RouteBase {
  /** Names the spans, as in `/services/{id}`. Absent on a route that the front does not know. */
  readonly template?: string;
  /** The reply may never end by itself, so a shutdown does not wait for it. */
  readonly endless?: boolean;
  /** Another pool than the relay's own. */
  readonly client?: HttpClient;
}

/** The request and its reply pass through. This is the only mode that grants a request for an upgrade. */
export interface PassRoute extends RouteBase {
  readonly mode: 'pass';
  /** In place of the caller's. */
  readonly target?: string;
}

/** The request and its reply pass through, and the front sees the reply. */
export interface WatchRoute extends RouteBase {
  readonly mode: 'watch';
  /** Returns a function that sees each chunk of this reply before the caller's next request is read. */
  readonly watch: (reply: IncomingMessage) => ((chunk: Buffer) => void) | undefined;
  /** How much of the reply the front holds now. It counts against the budget. */
  readonly keptBytes: () => number;
}

/** The upstream may turn the connection into a raw stream, whether or not an upgrade was asked for. */
export interface HijackRoute extends RouteBase {
  readonly mode: 'hijack';
}

/** The front answers, once the body has been read whole. */
export interface BufferRoute extends RouteBase {
  readonly mode: 'buffer';
  /** It may throw an HttpError. */
  readonly handle: (exchange: Exchange) => Promise<HttpReply>;
}

/** The front decides on the request's head alone. No body is held in memory, so none has a size limit. */
export interface StreamRoute extends RouteBase {
  readonly mode: 'stream';
  /** From `send` until the reply has been relayed, the exchange is ended if no byte moves for this long. */
  readonly idleMs: number;
  /**
   * Called before any of the body is read, and before `100 Continue`. It resolves to a reply of its own, or to what
   * `send` gave it, perhaps with other headers. It may throw an HttpError.
   */
  readonly handle: (exchange: StreamExchange) => Promise<HttpReply | StreamedReply>;
}

interface ExchangeBase {
  /** The server span. */
  readonly context: Context;
  readonly hangUp: AbortSignal;
  /** Absent on a unix socket. */
  readonly remoteAddress?: string;
}

export interface Exchange extends ExchangeBase {
  readonly request: HttpRequest & { readonly body: Buffer };
  /** Holds the body's bytes. A front that expands the body takes the difference from it too. */
  readonly reservation: Reservation;
}

export interface StreamExchange extends ExchangeBase {
  /** It has no body. */
  readonly request: HttpRequest;
  /**
   * Streams the request to the upstream, and resolves at the head of its reply. It can be called once.
   *
   * It rejects with a NoReply if the upstream may have the request, and with another HttpError if nothing was sent.
   * A hang-up cuts short a body that is still arriving. After a whole body, the reply is awaited all the same.
   */
  send(options?: StreamOptions): Promise<StreamedReply>;
}

/** `signal` bounds the whole transfer. A guard's deadline is too short for a large body, which has `idleMs` instead. */
export interface StreamOptions extends Pick<CallOptions, 'context' | 'signal'> {
  /** In place of the caller's. */
  readonly target?: string;
  /** In place of the caller's, except for the headers that frame the body. */
  readonly headers?: RawHeaders;
  readonly filter?: BodyFilter;
}

/** Stands between the caller's body and the upstream. If it fails, the upload is cut short and `send` rejects. */
export interface BodyFilter {
  readonly stream: Transform;
  /** The length of its output, if it changes the body. */
  readonly length?: number;
}

/** An upstream's reply whose body has not been read. It is dropped unless the handler resolves to it. */
export interface StreamedReply extends ReplyHead {
  /** For the relay to read. */
  readonly stream: IncomingMessage;
}
