// What a front tells the HTTP relay about a request, and what it gets when it takes one over.
import type { IncomingMessage } from 'node:http';
import type { Context } from '@opentelemetry/api';
import type { Account } from '../budget.ts';
import type { HttpClient } from './client.ts';
import type { HttpError, HttpReply, HttpRequest } from './message.ts';

export interface HttpApi {
  /** Called once for each request, when its headers have arrived. */
  route(request: HttpRequest): Route;
  /** The sidecar's own answer, in the API's error shape. */
  error(error: HttpError, request: HttpRequest): HttpReply;
}

/** A route with neither `handle` nor `watch` passes through, upgrades included. */
export interface Route {
  /** Names the spans, as in `/services/{id}`. Absent on a route that the front does not know. */
  readonly template?: string;
  /** It may never end by itself, so a shutdown does not wait for it. */
  readonly endless?: boolean;
  /** The upstream may turn the connection into a raw stream, even if no upgrade was asked for. */
  readonly hijacks?: boolean;
  /** Another pool than the relay's own. */
  readonly client?: HttpClient;
  /** Returns a function that sees each chunk of this reply before the caller's next request is read. */
  readonly watch?: (reply: IncomingMessage) => ((chunk: Buffer) => void) | undefined;
  /** Takes the request over once its body has been read. It may throw an HttpError. */
  readonly handle?: (exchange: Exchange) => Promise<HttpReply>;
}

export interface Exchange {
  readonly request: HttpRequest & { readonly body: Buffer };
  /** The server span. */
  readonly context: Context;
  readonly hangUp: AbortSignal;
  /** Holds the body's bytes. A front that expands the body takes the difference from it too. */
  readonly account: Account;
}
