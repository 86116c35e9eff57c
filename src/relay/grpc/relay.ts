// The gRPC relay: asks the front for each call's route, and serves the call in that route's mode.
import { createServer, type Http2Server, type ServerHttp2Session, type ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { setImmediate as nextLoop } from 'node:timers/promises';
import { markAsHttp2 } from '../../node-workarounds/http2-without-alpn.ts';
import { closeWhenStalled } from '../../node-workarounds/tls-stall.ts';
import { headerBytes, headerCharge } from '../buffer-budget.ts';
import { parseTarget } from '../http/target.ts';
import { InFlight } from '../in-flight.ts';
import type { GrpcPeer, ServerSpan } from '../observer.ts';
import type { DialOptions } from '../upstream.ts';
import { forward } from './forward.ts';
import { CONNECTION_WINDOW_BYTES, ignore, UpstreamSession, SESSION_OPTIONS } from './upstream-session.ts';
import {
  errorReply,
  exactMetadata,
  firstValue,
  type GrpcCall,
  GrpcError,
  type GrpcReply,
  type Metadata,
  Status,
  withoutMetadata,
} from './message.ts';
import { isOpen, respond } from './respond.ts';
import type { GrpcBufferRoute, GrpcRoute, GrpcRouter } from './route.ts';
import { type BufferedCallOptions, serveBuffered } from './buffered-call.ts';

/** A client with more calls than this on one connection holds them back until others end. */
const MAX_STREAMS_PER_CONNECTION = 4096;
/** How long a connection past the limit is kept, so that its first calls can be told why. */
const REFUSAL_MS = 2_000;

export interface GrpcRelayOptions extends Omit<BufferedCallOptions, 'upstreamSession'> {
  readonly route: GrpcRouter;
  readonly dial?: DialOptions;
  /**
   * Keeps callers connected only while the upstream is. For an API whose clients hold several endpoints and choose
   * among those that are connected: a sidecar that answered with errors would keep its share of their calls.
   */
  readonly disconnectsWithUpstream?: boolean;
}

interface Peer extends GrpcPeer {
  readonly admitted: boolean;
  openCalls: number;
}

export class GrpcRelay {
  readonly #options: GrpcRelayOptions & BufferedCallOptions;
  readonly #server: Http2Server;
  readonly #sessions = new Set<ServerHttp2Session>();
  readonly #inFlight = new InFlight();
  #draining = false;
  #refusing = false;

  constructor(options: GrpcRelayOptions) {
    const onLost = options.disconnectsWithUpstream ? () => this.#sendAway() : undefined;
    this.#options = { ...options, upstreamSession: new UpstreamSession(options.upstream, options.dial, onLost) };
    const settings = { ...SESSION_OPTIONS.settings, maxConcurrentStreams: MAX_STREAMS_PER_CONNECTION };
    this.#server = createServer({ ...SESSION_OPTIONS, settings });
  }

  /** Takes a connection that speaks HTTP/2, after any TLS. It may have been through `opensWith`. */
  accept(socket: Socket, admitted: boolean): void {
    const { disconnectsWithUpstream, upstreamSession, observer } = this.#options;
    if (!disconnectsWithUpstream || !admitted) return this.#serve(socket, admitted);
    void upstreamSession.check().then((failure) => {
      if (failure && !this.#refusing) observer.refusingConnections(failure);
      this.#refusing = failure !== undefined;
      if (failure || socket.destroyed) socket.destroy();
      else this.#serve(socket, admitted);
    });
  }

  #serve(socket: Socket, admitted: boolean): void {
    const { budget } = this.#options;
    if (socket.destroyed || !budget.addCaller()) return void socket.destroy();
    socket.once('close', () => budget.removeCaller());
    const peer = { admitted, socket, address: socket.remoteAddress, openCalls: 0 };
    const onSession = (session: ServerHttp2Session): void => {
      this.#sessions.add(session);
      session.on('error', ignore).once('close', () => this.#sessions.delete(session));
      session.once('connect', () => {
        if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      });
      let lastCallId = 0;
      // Node numbers a call when its metadata begins, and shows it to us only when that is whole.
      const isHalfSent = (): boolean => (session.state.lastProcStreamID ?? 0) > lastCallId;
      const heldBytes = (): number => (isHalfSent() ? SESSION_OPTIONS.settings.maxHeaderListSize : 0);
      session.once('close', budget.transit.add({ heldBytes, cut: () => socket.destroy() }));
      session.on('stream', (caller: ServerHttp2Stream, joined: object, _flags: number, raw: string[]) => {
        lastCallId = caller.id ?? lastCallId;
        try {
          this.#onCall(caller.on('error', ignore), describe(joined, raw), headerBytes(raw), peer);
        } catch (error) {
          // A call that the front cannot classify may be a write, so it is refused and not passed on.
          this.#options.observer.internalError(error);
          respond(caller, errorReply(refusal(Status.INTERNAL, 'internal error')));
        }
      });
    };
    // HTTP/2 has no use for half of a connection.
    socket.once('end', () => socket.destroy());
    closeWhenStalled(socket);
    if (!admitted) setTimeout(() => socket.destroy(), REFUSAL_MS).unref();
    markAsHttp2(socket);
    this.#server.once('session', onSession).emit('connection', socket);
    this.#server.off('session', onSession);
  }

  /** Refuses new calls, and resolves when only endless ones are left. */
  async drain(): Promise<void> {
    this.#draining = true;
    this.#sendAway();
    await this.#inFlight.idle();
    await nextLoop();
  }

  /** Calls that have begun carry on. */
  #sendAway(): void {
    for (const session of this.#sessions) if (!session.destroyed) session.goaway();
  }

  #onCall(caller: ServerHttp2Stream, received: GrpcCall, metadataBytes: number, peer: Peer): void {
    // A caller's claim of who it is goes to the observer, and never to the upstream.
    const call = { ...received, metadata: withoutEntry(received.metadata, 'specgate-actor') };
    const route = this.#options.route(call);
    const span = this.#options.observer.server(received, route.known, peer);
    if (!route.endless) {
      this.#inFlight.begin();
      caller.on('close', () => this.#inFlight.end());
    }
    try {
      if (this.#draining) throw refusal(Status.UNAVAILABLE, 'the sidecar is shutting down');
      if (!peer.admitted) throw refusal(Status.RESOURCE_EXHAUSTED, 'too many connections are open (--max-connections)');
      this.#reserve(caller, metadataBytes, peer);
      if (route.mode === 'buffer') void this.#buffer(caller, call, route, span);
      else this.#forward(caller, call, route, span);
    } catch (error) {
      answer(caller, this.#errorReply(error, span), span);
    }
  }

  /** Charges a call to the budget until it ends. Throws a GrpcError if there is no room. */
  #reserve(caller: ServerHttp2Stream, metadataBytes: number, peer: Peer): void {
    const { budget } = this.#options;
    // A connection has been counted with one call.
    if (peer.openCalls > 0 && !budget.addCaller()) throw noRoom();
    peer.openCalls++;
    const charge = headerCharge(metadataBytes);
    const reservation = charge > 0 ? budget.reserve({ lasting: true }) : undefined;
    caller.on('close', () => {
      if (--peer.openCalls > 0) budget.removeCaller();
      reservation?.release();
    });
    if (reservation?.take(charge) === false) throw noRoom();
  }

  /** `read` is the whole request, if it has been taken from the caller already. */
  #forward(
    caller: ServerHttp2Stream,
    { method, metadata }: GrpcCall,
    route: GrpcRoute,
    server: ServerSpan,
    read?: Buffer,
  ): void {
    const { upstreamSession, observer, upstream, budget } = this.#options;
    const client = observer.client(method, route.known, upstream.endpoint, server.context);
    const passed = withoutEntry(metadata, 'specgate-keep');
    const outgoing = upstreamSession.open(client.inject(passed), caller.endAfterHeaders);
    const watch = route.mode === 'watch' ? route.watch : undefined;
    forward(caller, metadata, outgoing, watch, budget, (code) => {
      client.end(code);
      server.end(code);
    });
    if (read) outgoing.stream.end(read);
  }

  async #buffer(caller: ServerHttp2Stream, call: GrpcCall, route: GrpcBufferRoute, span: ServerSpan): Promise<void> {
    // A write outlives a caller that hangs up, and a shutdown waits for it all the same.
    this.#inFlight.begin();
    try {
      const handled = await serveBuffered(this.#options, caller, call, span.context, route);
      if (!Buffer.isBuffer(handled)) answer(caller, handled, span);
      else if (isOpen(caller)) this.#forward(caller, call, route, span, handled);
      else span.end(undefined);
    } catch (error) {
      answer(caller, this.#errorReply(error, span), span);
    } finally {
      this.#inFlight.end();
    }
  }

  #errorReply(error: unknown, span: ServerSpan): GrpcReply {
    if (error instanceof GrpcError) return errorReply(error);
    this.#options.observer.internalError(error, span);
    return errorReply(new GrpcError(Status.INTERNAL, 'internal error; the call may or may not have been applied'));
  }
}

/** Go's servers do without the leading slash, and those behind net/http decode escapes and drop a query. */
function describe(joined: object, raw: string[]): GrpcCall {
  const metadata = exactMetadata(joined, raw);
  const { path } = parseTarget(firstValue(metadata, ':path') ?? '');
  return { method: path.startsWith('/') ? path.slice(1) : path, metadata };
}

function withoutEntry(metadata: Metadata, unwanted: string): Metadata {
  return unwanted in metadata ? withoutMetadata(metadata, (name) => name === unwanted) : metadata;
}

function refusal(code: number, cause: string): GrpcError {
  return new GrpcError(code, `${cause}; the call was not sent`);
}

function noRoom(): GrpcError {
  return refusal(Status.RESOURCE_EXHAUSTED, 'too many calls or large headers are in memory (--max-buffered)');
}

function answer(caller: ServerHttp2Stream, reply: GrpcReply, span: ServerSpan): void {
  span.end(isOpen(caller) ? reply.code : undefined);
  respond(caller, reply);
}
