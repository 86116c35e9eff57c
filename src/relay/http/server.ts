// Node's HTTP/1 server with every default undone that would show between a client and its upstream.
import { createServer, IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { MAX_HEADER_BYTES } from './client.ts';

export interface ServerHandlers {
  /** Whether a request that asks for an upgrade goes to `onUpgrade`. If not, it is an ordinary request. */
  readonly releases: (incoming: IncomingMessage) => boolean;
  readonly onRequest: (incoming: IncomingMessage, response: ServerResponse) => void;
  readonly onUpgrade: (incoming: IncomingMessage, socket: Socket, early: Buffer) => void;
  /** Whether a connection has been given over to a raw stream. */
  readonly isTunnel: (socket: Duplex) => boolean;
}

const STATUS_BY_ERROR: Record<string, number> = { HPE_HEADER_OVERFLOW: 431, ERR_HTTP_REQUEST_TIMEOUT: 408 };
/** Node goes on reading requests that wait behind another, so only closing the connection bounds them. */
const MAX_PIPELINED = 256;
const ASKED = Symbol('asked for an upgrade');

/** The server binds nothing. It takes its connections as `connection` events. */
export function createRelayServer(
  headersTimeoutMs: number,
  { releases, onRequest, onUpgrade, isTunnel }: ServerHandlers,
): Server {
  // Node 24 has shouldUpgradeCallback for this. Every version decides by this property.
  class Incoming extends IncomingMessage {
    declare [ASKED]: boolean;

    get upgrade(): boolean {
      return this[ASKED] && (this.method === 'CONNECT' || releases(this));
    }

    set upgrade(asked: boolean) {
      this[ASKED] = asked;
    }
  }

  const server = createServer({
    IncomingMessage: Incoming,
    // An upload may take hours, and a client may keep an idle connection for as long as it likes.
    requestTimeout: 0,
    keepAliveTimeout: 0,
    headersTimeout: headersTimeoutMs,
    connectionsCheckingInterval: Math.ceil(headersTimeoutMs / 4),
    maxHeaderSize: MAX_HEADER_BYTES,
    requireHostHeader: false,
  });
  server.maxHeadersCount = 0;
  // Without this, a client that half-closes after its request loses the reply.
  Object.assign(server, { httpAllowHalfOpen: true });
  const latest = new WeakMap<Socket, ServerResponse>();
  const waiting = new WeakMap<Socket, number>();
  const relay = (incoming: IncomingMessage, response: ServerResponse): void => {
    const { socket } = incoming;
    latest.set(socket, response);
    // Node forgets an earlier half-close when it writes the headers, and a client may be reading until the end.
    response.once('finish', () => {
      if (socket.readableEnded && latest.get(socket) === response) socket.destroySoon();
    });
    response.sendDate = false;
    // Node would send chunks to an HTTP/1.0 client that names them in a TE header. Go never does.
    if (incoming.httpVersion !== '1.1') response.useChunkedEncodingByDefault = false;
    if (response.shouldKeepAlive && incoming.httpVersion === '1.1') response.removeHeader('Connection');
    if (response.socket) return onRequest(incoming, response);
    // Go serves a connection's requests one after another. Node would start them all at once, and in no order.
    const count = (by: number): number => waiting.set(socket, (waiting.get(socket) ?? 0) + by).get(socket) ?? 0;
    if (count(1) > MAX_PIPELINED) socket.destroy();
    response.once('socket', () => {
      count(-1);
      onRequest(incoming, response);
    });
  };
  // Whether to go on with the body is for the upstream to say.
  server.on('request', relay).on('checkContinue', relay).on('checkExpectation', relay);
  server.on('upgrade', (incoming, socket, early) => onUpgrade(incoming, socket as Socket, early));
  server.on('clientError', ({ code }: NodeJS.ErrnoException, socket) => {
    // Input in the same packet as an attach is no HTTP. It is dropped, as Go drops it when it hijacks a connection.
    if (isTunnel(socket) && code?.startsWith('HPE_')) return;
    const status = STATUS_BY_ERROR[code ?? ''] ?? 400;
    // Nothing may be written into the middle of a reply.
    const replying = (socket as { _httpMessage?: ServerResponse })._httpMessage?.headersSent;
    if (socket.writable && !replying && !isTunnel(socket))
      socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`);
    socket.destroy();
  });
  // Node starts to enforce headersTimeout on this event.
  server.emit('listening');
  return server;
}
