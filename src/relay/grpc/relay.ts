// The gRPC relay: asks the front about each call, then forwards its streams or hands it over.
import { createServer, type Http2Server, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { crashFields, type Logger } from '../../telemetry/log.ts';
import type { RpcServerSpan } from '../../telemetry/rpc.ts';
import { parseTarget } from '../http/target.ts';
import { InFlight } from '../in-flight.ts';
import type { DialOptions } from '../upstream.ts';
import { forward } from './forward.ts';
import { CONNECTION_WINDOW_BYTES, ignore, Link, SESSION_OPTIONS } from './link.ts';
import { errorReply, exactMetadata, firstValue, type GrpcCall, GrpcError, type GrpcReply, Status } from './message.ts';
import { isOpen, respond } from './respond.ts';
import type { GrpcRoute, GrpcRouter } from './route.ts';
import { closeWhenStalled } from './stalled.ts';
import { type TakeOverOptions, takeOver } from './take-over.ts';

/** A client with more calls than this on one connection holds them back until others end. */
const MAX_STREAMS_PER_CONNECTION = 4096;
/** How long a connection past the limit is kept, so that its first calls can be told why. */
const REFUSAL_MS = 2_000;

export interface GrpcRelayOptions extends Omit<TakeOverOptions, 'link'> {
  readonly route: GrpcRouter;
  readonly log: Logger;
  readonly dial?: DialOptions;
  /**
   * Keeps callers connected only while the upstream is. For an API whose clients hold several endpoints and choose
   * among those that are connected: a sidecar that answered with errors would keep its share of their calls.
   */
  readonly followsUpstream?: boolean;
}

interface Peer {
  readonly admitted: boolean;
  readonly address: string | undefined;
}

export class GrpcRelay {
  readonly #options: GrpcRelayOptions & TakeOverOptions;
  readonly #server: Http2Server;
  readonly #sessions = new Set<ServerHttp2Session>();
  readonly #inFlight = new InFlight();
  #draining = false;
  #refusing = false;

  constructor(options: GrpcRelayOptions) {
    const onLost = options.followsUpstream ? () => this.#sendAway() : undefined;
    this.#options = { ...options, link: new Link(options.upstream, options.dial, onLost) };
    const settings = { ...SESSION_OPTIONS.settings, maxConcurrentStreams: MAX_STREAMS_PER_CONNECTION };
    this.#server = createServer({ ...SESSION_OPTIONS, settings });
  }

  /** Takes a connection that speaks HTTP/2, after any TLS. It may have been through `opensWith`. */
  accept(socket: Socket, admitted: boolean): void {
    const { followsUpstream, link, log } = this.#options;
    if (!followsUpstream || !admitted) return this.#serve(socket, admitted);
    void link.check().then((failure) => {
      if (failure && !this.#refusing) log.warn({ error: failure.message }, 'refusing gRPC connections');
      this.#refusing = failure !== undefined;
      if (failure || socket.destroyed) socket.destroy();
      else this.#serve(socket, admitted);
    });
  }

  #serve(socket: Socket, admitted: boolean): void {
    const peer = { admitted, address: socket.remoteAddress };
    const onSession = (session: ServerHttp2Session): void => {
      this.#sessions.add(session);
      session.on('error', ignore).once('close', () => this.#sessions.delete(session));
      session.once('connect', () => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW_BYTES));
      session.on('stream', (caller: ServerHttp2Stream, joined: object, _flags: number, raw: string[]) => {
        try {
          this.#onCall(caller.on('error', ignore), describe(joined, raw), peer);
        } catch (error) {
          // A call that the front cannot classify may be a write, so it is refused and not passed on.
          this.#options.log.error(crashFields(error), 'internal error');
          respond(caller, errorReply(new GrpcError(Status.INTERNAL, 'internal error; the call was not sent')));
        }
      });
    };
    // HTTP/2 has no use for half of a connection.
    socket.once('end', () => socket.destroy());
    closeWhenStalled(socket);
    if (!admitted) setTimeout(() => socket.destroy(), REFUSAL_MS).unref();
    // Node would turn away a TLS client that names no protocol, although it has shown that it speaks this one.
    if ('alpnProtocol' in socket) socket.alpnProtocol = 'h2';
    this.#server.once('session', onSession).emit('connection', socket);
    this.#server.off('session', onSession);
  }

  /** Refuses new calls, and resolves when only streams are left. */
  async drain(): Promise<void> {
    this.#draining = true;
    this.#sendAway();
    await this.#inFlight.idle();
    await nextTurn();
  }

  /** Calls that have begun carry on. */
  #sendAway(): void {
    for (const session of this.#sessions) if (!session.destroyed) session.goaway();
  }

  #onCall(caller: ServerHttp2Stream, call: GrpcCall, peer: Peer): void {
    const route = this.#options.route(call);
    const span = this.#options.spans.server(call, route.known, peer.address);
    if (!route.endless) {
      this.#inFlight.begin();
      caller.on('close', () => this.#inFlight.end());
    }
    try {
      if (this.#draining)
        throw new GrpcError(Status.UNAVAILABLE, 'the sidecar is shutting down; the call was not sent');
      if (!peer.admitted) {
        const cause = 'too many connections are open (--max-connections); the call was not sent';
        throw new GrpcError(Status.RESOURCE_EXHAUSTED, cause);
      }
      if (route.handle) void this.#handle(caller, call, route, route.handle, span);
      else this.#forward(caller, call, route, span);
    } catch (error) {
      answer(caller, this.#errorReply(error, span), span);
    }
  }

  /** `read` is the whole request, if it has been taken from the caller already. */
  #forward(
    caller: ServerHttp2Stream,
    { method, metadata }: GrpcCall,
    route: GrpcRoute,
    server: RpcServerSpan,
    read?: Buffer,
  ): void {
    const { link, spans, upstream } = this.#options;
    const client = spans.client(method, route.known, upstream.endpoint, server.context);
    const outgoing = link.open(client.inject(metadata), caller.endAfterHeaders);
    forward(caller, metadata, outgoing, route, (code) => {
      client.end(code);
      server.end(code);
    });
    if (read) outgoing.stream.end(read);
  }

  async #handle(
    caller: ServerHttp2Stream,
    call: GrpcCall,
    route: GrpcRoute,
    handle: NonNullable<GrpcRoute['handle']>,
    span: RpcServerSpan,
  ): Promise<void> {
    // A write outlives a caller that hangs up, and a shutdown waits for it all the same.
    this.#inFlight.begin();
    try {
      const handled = await takeOver(this.#options, caller, call, span.context, handle);
      if (!Buffer.isBuffer(handled)) answer(caller, handled, span);
      else if (isOpen(caller)) this.#forward(caller, call, route, span, handled);
      else span.end(undefined);
    } catch (error) {
      answer(caller, this.#errorReply(error, span), span);
    } finally {
      this.#inFlight.end();
    }
  }

  #errorReply(error: unknown, span: RpcServerSpan): GrpcReply {
    if (error instanceof GrpcError) return errorReply(error);
    // The message of an unexpected error could quote the request, so only its type and its stack frames are logged.
    this.#options.log.error({ ...span.logFields, ...crashFields(error) }, 'internal error');
    return errorReply(new GrpcError(Status.INTERNAL, 'internal error; the call may or may not have been applied'));
  }
}

/** Go's servers do without the leading slash, and those behind net/http decode escapes and drop a query. */
function describe(joined: object, raw: string[]): GrpcCall {
  const metadata = exactMetadata(joined, raw);
  const { path } = parseTarget(firstValue(metadata, ':path') ?? '');
  return { method: path.startsWith('/') ? path.slice(1) : path, metadata };
}

function answer(caller: ServerHttp2Stream, reply: GrpcReply, span: RpcServerSpan): void {
  span.end(isOpen(caller) ? reply.code : undefined);
  respond(caller, reply);
}
