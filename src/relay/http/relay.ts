// The HTTP/1 relay: asks the front about each request, then forwards it, tunnels it or hands it over.
import { type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { HttpSpans, ServerSpan } from '../../telemetry/http.ts';
import { crashFields, type Logger } from '../../telemetry/log.ts';
import type { Budget } from '../budget.ts';
import { InFlight } from '../in-flight.ts';
import { closeWhenPeerIsGone } from '../sockets.ts';
import { type BodyLimits, readBody } from './body.ts';
import type { HttpClient } from './client.ts';
import { forward } from './forward.ts';
import { FRAMING, HOP_BY_HOP, HttpError, type HttpReply, type HttpRequest, withoutHeaders } from './message.ts';
import type { Exchange, HttpApi, Route } from './route.ts';
import { sendableReason } from './sendable.ts';
import { createRelayServer } from './server.ts';
import { tunnel } from './tunnel.ts';

/** How long a caller may go on sending a body that was refused. Closing at once could lose it the refusal. */
const LINGER_MS = 2_000;

export interface HttpRelayOptions {
  readonly api: HttpApi;
  readonly client: HttpClient;
  readonly spans: HttpSpans;
  readonly log: Logger;
  readonly limits: BodyLimits;
  readonly budget: Budget;
}

export class HttpRelay {
  readonly #options: HttpRelayOptions;
  readonly #server: Server;
  readonly #inFlight = new InFlight();
  readonly #overLimit = new WeakSet<Socket>();
  readonly #tunnels = new WeakSet<Duplex>();
  #draining = false;

  constructor(options: HttpRelayOptions) {
    this.#options = options;
    this.#server = createRelayServer(options.limits.readTimeoutMs, {
      // A write stays a write when its client offers h2c. A chunked body needs Node's parser to find its end.
      releases: (incoming) =>
        !this.#refusal(incoming) &&
        !incoming.headers['transfer-encoding'] &&
        mayUpgrade(this.#route(describe(incoming))),
      isTunnel: (socket) => this.#tunnels.has(socket),
      onRequest: (incoming, response) => this.#closeOnFault(incoming.socket, () => this.#onRequest(incoming, response)),
      onUpgrade: (incoming, socket, early) =>
        this.#closeOnFault(socket, () => this.#tunnel(incoming, this.#route(describe(incoming)), socket, early)),
    });
  }

  accept(socket: Socket, admitted: boolean): void {
    if (!admitted) this.#overLimit.add(socket);
    closeWhenPeerIsGone(socket);
    // Node writes headers that include Expect in the socket's default encoding. We hold one character for each byte.
    socket.setDefaultEncoding('latin1');
    this.#server.emit('connection', socket);
    socket.resume();
  }

  /** Refuses new requests, and resolves when only streams are left. */
  async drain(): Promise<void> {
    this.#draining = true;
    await this.#inFlight.idle();
  }

  /** A request that the front cannot classify may be a write, so it is refused and not passed on. */
  #route(request: HttpRequest): Route {
    try {
      return this.#options.api.route(request);
    } catch (error) {
      const refusal = (): Promise<never> => {
        this.#logFault(error);
        return Promise.reject(new HttpError(502, 'internal error; the request was not sent'));
      };
      return { handle: refusal };
    }
  }

  /** For a throw at a point where no reply can be written. */
  #closeOnFault(socket: Socket, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#logFault(error);
      socket.destroy();
    }
  }

  /** The message of an unexpected error could quote the body, so only its type and its stack frames are logged. */
  #logFault(error: unknown, span?: ServerSpan): void {
    this.#options.log.error({ ...span?.logFields, ...crashFields(error) }, 'internal error');
  }

  #refusal({ socket }: IncomingMessage): HttpError | undefined {
    if (this.#draining) return new HttpError(503, 'the sidecar is shutting down; the request was not sent');
    if (!this.#overLimit.has(socket)) return undefined;
    return new HttpError(503, 'too many connections are open (--max-connections); the request was not sent');
  }

  #onRequest(incoming: IncomingMessage, response: ServerResponse): void {
    const { spans } = this.#options;
    const request = describe(incoming);
    const route = this.#route(request);
    const refusal = this.#refusal(incoming);
    const upgrades = incoming.headers.upgrade !== undefined && mayUpgrade(route);
    if (!refusal && (route.hijacks || upgrades)) return this.#tunnel(incoming, route, incoming.socket);

    const span = spans.server(incoming, route.template);
    if (!route.endless) this.#inFlight.begin();
    response.once('close', () => {
      span.end(response.headersSent ? response.statusCode : undefined);
      if (!route.endless) this.#inFlight.end();
    });
    const fail = (error: unknown): void =>
      this.#closeOnFault(incoming.socket, () => {
        const reply = this.#errorReply(error, request, span);
        if (response.headersSent) incoming.socket.destroy();
        else respond(incoming, response, reply);
      });
    if (refusal) {
      response.shouldKeepAlive = false;
      fail(refusal);
    } else if (route.handle) {
      this.#handle(incoming, response, route.handle, span, route.endless).catch(fail);
    } else {
      try {
        this.#forward(incoming, response, route, span, fail);
      } catch (error) {
        fail(error);
      }
    }
  }

  #forward(
    incoming: IncomingMessage,
    response: ServerResponse,
    route: Route,
    span: ServerSpan,
    fail: (error: unknown) => void,
  ): void {
    const client = route.client ?? this.#options.client;
    const { method, target, headers } = describe(incoming);
    const request = { method, target, headers: withoutHeaders(headers, HOP_BY_HOP) };
    const outgoing = client.open(request, { context: span.context, template: route.template });
    forward(incoming, response, outgoing, route, {
      onFailure: (error) => {
        if (!response.destroyed) fail(client.failure(error, method));
      },
      onFault: fail,
      onWatcherFault: (error) => this.#logFault(error, span),
    });
  }

  async #handle(
    incoming: IncomingMessage,
    response: ServerResponse,
    handle: (exchange: Exchange) => Promise<HttpReply>,
    { context }: ServerSpan,
    endless = false,
  ): Promise<void> {
    const { socket } = incoming;
    const hangUp = new AbortController();
    const onHangUp = (): void => hangUp.abort();
    // Over TCP a hang-up cannot be told from a half-close in time, and Go's servers take both as a hang-up.
    const event = socket.remoteAddress === undefined ? 'close' : 'end';
    socket.once(event, onHangUp).once('error', onHangUp);
    const account = this.#options.budget.open();
    // A write outlives a caller that hangs up, and a shutdown waits for it all the same.
    if (!endless) this.#inFlight.begin();
    try {
      const body = await readBody(incoming, response, this.#options.limits, account);
      respond(
        incoming,
        response,
        await handle({ request: { ...describe(incoming), body }, context, hangUp: hangUp.signal, account }),
      );
    } finally {
      if (!endless) this.#inFlight.end();
      account.close();
      socket.off(event, onHangUp).off('error', onHangUp);
    }
  }

  #tunnel(incoming: IncomingMessage, route: Route, socket: Socket, early?: Buffer): void {
    const request = describe(incoming);
    const client = route.client ?? this.#options.client;
    const span = this.#options.spans.server(incoming, route.template);
    let status: number | undefined;
    this.#tunnels.add(socket);
    socket.on('error', () => socket.destroy()).once('close', () => span.end(status));
    tunnel(incoming, socket, early, client.open(request, { context: span.context, template: route.template }), {
      onStatus: (code) => (status = code),
      onFailure: (error) => this.#errorReply(client.failure(error, request.method), request, span),
      onFault: (error) => {
        this.#logFault(error, span);
        socket.destroy();
      },
    });
  }

  #errorReply(error: unknown, request: HttpRequest, span: ServerSpan): HttpReply {
    const known = error instanceof HttpError;
    if (!known) this.#logFault(error, span);
    const answer = known ? error : new HttpError(502, 'internal error; the request may or may not have been applied');
    const reply = this.#options.api.error(answer, request);
    return { statusMessage: STATUS_CODES[reply.status], ...reply };
  }
}

function describe({ method = 'GET', url = '/', rawHeaders }: IncomingMessage): HttpRequest {
  return { method, target: url, headers: rawHeaders };
}

function mayUpgrade(route: Route): boolean {
  return !route.handle && !route.watch;
}

function respond(incoming: IncomingMessage, response: ServerResponse, reply: HttpReply): void {
  const headers = [...withoutHeaders(reply.headers, FRAMING), 'Content-Length', String(reply.body.length)];
  const reason = sendableReason(reply.statusMessage);
  if (incoming.complete || response.destroyed) {
    response.writeHead(reply.status, reason, headers).end(reply.body);
    return;
  }
  response.writeHead(reply.status, reason, [...headers, 'Connection', 'close']).write(reply.body);
  const timer = setTimeout(() => response.end(), LINGER_MS);
  response.once('close', () => clearTimeout(timer));
  incoming.once('end', () => response.end()).resume();
}
