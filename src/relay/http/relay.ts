// The HTTP/1 relay: asks the front for each request's route, and serves the request in that route's mode.
import { type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { BufferBudget } from '../buffer-budget.ts';
import { InFlight } from '../in-flight.ts';
import type { HttpObserver, ServerSpan } from '../observer.ts';
import { closeWhenPeerIsGone } from '../sockets.ts';
import { type BodyLimits, readBody } from './body.ts';
import type { HttpClient } from './client.ts';
import { forward } from './forward.ts';
import {
  FRAMING,
  HOP_BY_HOP,
  HttpError,
  type HttpReply,
  type HttpRequest,
  MAY_BE_APPLIED,
  withoutHeaders,
} from './message.ts';
import type { BufferRoute, HttpApi, PassRoute, Route, StreamRoute, WatchRoute } from './route.ts';
import { sendableReason } from './sendable.ts';
import { createRelayServer } from './server.ts';
import { StreamedRequest } from './stream.ts';
import { HttpTransfer, type Relayed } from './transfer.ts';
import { tunnel } from './tunnel.ts';

/** How long a caller may go on sending a body that was refused. Closing at once could lose it the refusal. */
const LINGER_MS = 2_000;
/** Clients set these two on every request, and not only on those that a front takes over. */
const NOT_PASSED: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'specgate-keep', 'specgate-nomad-index']);
/** A caller's claim of who it is goes to the observer, and never to the upstream. */
const ACTOR: ReadonlySet<string> = new Set(['specgate-actor']);

export interface HttpRelayOptions {
  readonly api: HttpApi;
  readonly client: HttpClient;
  readonly observer: HttpObserver;
  readonly limits: BodyLimits;
  readonly budget: BufferBudget;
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
    options.client.chargeTo(options.budget);
    this.#server = createRelayServer(options.limits.readTimeoutMs, options.budget, {
      // A write stays a write when its client offers h2c. A chunked body needs Node's parser to find its end.
      grantsUpgrade: (incoming) =>
        !this.#rejection(incoming) &&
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

  /** Refuses new requests, and resolves when only endless ones are left. */
  async drain(): Promise<void> {
    this.#draining = true;
    await this.#inFlight.idle();
  }

  #onRequest(incoming: IncomingMessage, response: ServerResponse): void {
    const request = describe(incoming);
    const route = this.#route(request);
    const rejection = this.#rejection(incoming);
    const upgrades = incoming.headers.upgrade !== undefined && mayUpgrade(route);
    if (!rejection && (route.mode === 'hijack' || upgrades)) return this.#tunnel(incoming, route, incoming.socket);

    const span = this.#options.observer.server(incoming, route.template);
    const transfer = new HttpTransfer(incoming, route.mode === 'watch' ? route.keptBytes : undefined);
    // A body that is read whole has a reservation instead, and so has its reply.
    const stopMeasuring = route.mode === 'buffer' ? undefined : this.#options.budget.transit.add(transfer);
    const call = { request, incoming, response, span, transfer };
    if (!route.endless) this.#inFlight.begin();
    response.once('close', () => {
      stopMeasuring?.();
      span.end(response.headersSent ? response.statusCode : undefined);
      if (!route.endless) this.#inFlight.end();
    });
    if (rejection) {
      response.shouldKeepAlive = false;
      this.#fail(call, rejection);
    } else if (route.mode === 'buffer' || route.mode === 'stream') {
      void this.#handle(call, route);
    } else if (route.mode !== 'hijack') {
      this.#forward(call, route);
    }
  }

  /** A request that the front cannot classify may be a write, so it is refused and not passed on. */
  #route(request: HttpRequest): Route {
    try {
      return this.#options.api.route(request);
    } catch (error) {
      const handle = (): Promise<never> => {
        this.#options.observer.internalError(error);
        return Promise.reject(new HttpError(502, 'internal error; the request was not sent'));
      };
      return { mode: 'buffer', handle };
    }
  }

  /** Why this request is not served, whatever its route. */
  #rejection({ socket }: IncomingMessage): HttpError | undefined {
    if (this.#draining) return new HttpError(503, 'the sidecar is shutting down; the request was not sent');
    if (!this.#overLimit.has(socket)) return undefined;
    return new HttpError(503, 'too many connections are open (--max-connections); the request was not sent');
  }

  #forward(call: Relayed, route: PassRoute | WatchRoute): void {
    const { request, incoming, response, span, transfer } = call;
    const client = route.client ?? this.#options.client;
    try {
      const sent = { ...retargeted(request, route), headers: withoutHeaders(request.headers, NOT_PASSED) };
      const outgoing = client.open(sent, { context: span.context, template: route.template });
      forward(incoming, response, transfer.through(outgoing), route, {
        onFailure: (error) => {
          if (!response.destroyed) this.#fail(call, client.failure(error, request.method));
        },
        onFault: (error) => this.#fail(call, error),
        onWatcherFault: (error) => this.#options.observer.internalError(error, span),
      });
    } catch (error) {
      this.#fail(call, error);
    }
  }

  /** Runs a front's handler, and answers with whatever it throws. */
  async #handle(call: Relayed, route: BufferRoute | StreamRoute): Promise<void> {
    const { socket } = call.incoming;
    const hangUp = new AbortController();
    const onHangUp = (): void => hangUp.abort();
    // Over TCP a hang-up cannot be told from a half-close in time, and Go's servers take both as a hang-up.
    const event = socket.remoteAddress === undefined ? 'close' : 'end';
    socket.once(event, onHangUp).once('error', onHangUp);
    // A write outlives a caller that hangs up, and a shutdown waits for it all the same.
    if (!route.endless) this.#inFlight.begin();
    try {
      if (route.mode === 'buffer') await this.#buffer(call, route, hangUp.signal);
      else await this.#stream(call, route, hangUp.signal);
    } catch (error) {
      this.#fail(call, error);
    } finally {
      if (!route.endless) this.#inFlight.end();
      socket.off(event, onHangUp).off('error', onHangUp);
    }
  }

  async #buffer(
    { request, incoming, response, span }: Relayed,
    route: BufferRoute,
    hangUp: AbortSignal,
  ): Promise<void> {
    const reservation = this.#options.budget.reserve();
    try {
      const body = await readBody(incoming, response, this.#options.limits, reservation);
      const { remoteAddress } = incoming.socket;
      const whole = { ...request, body };
      const reply = await route.handle({ request: whole, context: span.context, hangUp, reservation, remoteAddress });
      respond(incoming, response, reply);
    } finally {
      // A reply stays in memory until its caller has read it.
      if (response.writableLength > 0 && !response.destroyed) response.once('close', () => reservation.release());
      else reservation.release();
    }
  }

  async #stream(call: Relayed, route: StreamRoute, hangUp: AbortSignal): Promise<void> {
    const { request, incoming, response, span } = call;
    const streamed = new StreamedRequest(call, route, route.client ?? this.#options.client);
    const send = streamed.send.bind(streamed);
    try {
      const { remoteAddress } = incoming.socket;
      const reply = await route.handle({ request, context: span.context, hangUp, remoteAddress, send });
      if ('stream' in reply) await streamed.relay(reply, (error) => this.#fail(call, error));
      else respond(incoming, response, reply);
    } finally {
      streamed.close();
    }
  }

  #tunnel(incoming: IncomingMessage, route: Route, socket: Socket, early?: Buffer): void {
    const { observer, budget } = this.#options;
    const request = describe(incoming);
    const client = route.client ?? this.#options.client;
    const span = observer.server(incoming, route.template);
    let status: number | undefined;
    this.#tunnels.add(socket);
    socket.on('error', () => socket.destroy()).once('close', () => span.end(status));
    const outgoing = client.open(retargeted(request, route), { context: span.context, template: route.template });
    const transfer = new HttpTransfer(incoming);
    socket.once('close', budget.transit.add(transfer));
    tunnel(incoming, socket, early, transfer.through(outgoing), {
      onStatus: (code) => (status = code),
      onFailure: (error) => this.#errorReply(client.failure(error, request.method), request, span),
      onFault: (error) => {
        observer.internalError(error, span);
        socket.destroy();
      },
    });
  }

  #fail({ request, incoming, response, span }: Relayed, error: unknown): void {
    this.#closeOnFault(incoming.socket, () => {
      const reply = this.#errorReply(error, request, span);
      if (response.headersSent) incoming.socket.destroy();
      else respond(incoming, response, reply);
    });
  }

  #errorReply(error: unknown, request: HttpRequest, span: ServerSpan): HttpReply {
    const known = error instanceof HttpError;
    if (!known) this.#options.observer.internalError(error, span);
    const answer = known ? error : new HttpError(502, `internal error${MAY_BE_APPLIED}`);
    const reply = this.#options.api.error(answer, request);
    return { statusMessage: STATUS_CODES[reply.status], ...reply };
  }

  /** For a throw at a point where no reply can be written. */
  #closeOnFault(socket: Socket, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#options.observer.internalError(error);
      socket.destroy();
    }
  }
}

function describe({ method = 'GET', url = '/', rawHeaders, headers }: IncomingMessage): HttpRequest {
  return { method, target: url, headers: 'specgate-actor' in headers ? withoutHeaders(rawHeaders, ACTOR) : rawHeaders };
}

function retargeted(request: HttpRequest, route: Route): HttpRequest {
  return route.mode === 'pass' && route.target ? { ...request, target: route.target } : request;
}

function mayUpgrade({ mode }: Route): boolean {
  return mode === 'pass' || mode === 'hijack';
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
