// Node's HTTP/1 server with every default undone that would show between a client and its upstream.
import {
  createServer,
  type IncomingMessage,
  type Server,
  type ServerResponse,
  setMaxIdleHTTPParsers,
  STATUS_CODES,
} from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { allowHalfOpen, enforceTimeouts, neverChunk } from '../../node-workarounds/http-server-switches.ts';
import { messageThatUpgradesIf } from '../../node-workarounds/upgrade-choice.ts';
import type { BufferBudget } from '../buffer-budget.ts';
import { MAX_HEADER_BYTES } from './client.ts';
import { chargeHeaders, type HeaderBudget } from './header-budget.ts';

export interface ServerHandlers {
  /** Whether a request that asks for an upgrade goes to `onUpgrade`. If not, it is an ordinary request. */
  readonly grantsUpgrade: (incoming: IncomingMessage) => boolean;
  readonly onRequest: (incoming: IncomingMessage, response: ServerResponse) => void;
  readonly onUpgrade: (incoming: IncomingMessage, socket: Socket, early: Buffer) => void;
  /** Whether a connection has been given over to a raw stream. */
  readonly isTunnel: (socket: Duplex) => boolean;
}

const STATUS_BY_ERROR: Record<string, number> = { HPE_HEADER_OVERFLOW: 431, ERR_HTTP_REQUEST_TIMEOUT: 408 };
/** Node goes on reading requests that wait behind another, so only closing the connection bounds them. */
const MAX_PIPELINED = 256;
/** A parser that waits to be used again keeps its last headers, and Node would keep a thousand. */
const MAX_IDLE_PARSERS = 32;
const NO_ROOM =
  'specgate: too many connections or large headers are in memory (--max-buffered); the request was not sent';

/** The server binds nothing. It takes its connections as `connection` events. */
export function createRelayServer(
  headersTimeoutMs: number,
  budget: BufferBudget,
  { grantsUpgrade, onRequest, onUpgrade, isTunnel }: ServerHandlers,
): Server {
  const server = createServer({
    IncomingMessage: messageThatUpgradesIf(grantsUpgrade),
    // An upload may take hours, and a client may keep an idle connection for as long as it likes.
    requestTimeout: 0,
    keepAliveTimeout: 0,
    headersTimeout: headersTimeoutMs,
    connectionsCheckingInterval: Math.ceil(headersTimeoutMs / 4),
    maxHeaderSize: MAX_HEADER_BYTES,
    requireHostHeader: false,
  });
  server.maxHeadersCount = 0;
  setMaxIdleHTTPParsers(MAX_IDLE_PARSERS);
  allowHalfOpen(server);
  enforceTimeouts(server);

  // For each connection, the replies that are not finished. The first is being served, and the others wait for it.
  const unfinished = new WeakMap<Duplex, ServerResponse[]>();
  const refuse = (socket: Duplex, status: number, text = ''): void => {
    // Nothing may be written into the middle of a reply.
    const replying = isTunnel(socket) || unfinished.get(socket)?.[0]?.headersSent;
    const framing = text && `Content-Type: text/plain\r\nContent-Length: ${text.length}\r\n`;
    if (socket.writable && !replying) {
      socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n${framing}\r\n${text}`);
    }
    socket.destroy();
  };
  const headers = new WeakMap<Duplex, HeaderBudget>();
  server.on('connection', (socket: Socket) => {
    if (socket.destroyed) return;
    if (!budget.addCaller()) return refuse(socket, 503, NO_ROOM);
    socket.on('close', () => budget.removeCaller());
    // Behind an unanswered request, "was not sent" would pass for the answer to that one.
    const onNoRoom = (): void => {
      if (unfinished.get(socket)?.length) socket.destroy();
      else refuse(socket, 503, NO_ROOM);
    };
    headers.set(socket, chargeHeaders(socket, budget, onNoRoom));
  });
  const pipelining = new WeakSet<Socket>();
  const measureWaiting = (socket: Socket, queue: readonly ServerResponse[]): void => {
    if (pipelining.has(socket)) return;
    pipelining.add(socket);
    const heldBytes = (): number => queue.slice(1).reduce((sum, { req }) => sum + req.readableLength, 0);
    socket.once('close', budget.transit.add({ heldBytes, cut: () => socket.destroy() }));
  };
  const relay = (incoming: IncomingMessage, response: ServerResponse): void => {
    const { socket } = incoming;
    if (socket.destroyed || !headers.get(socket)?.admit(incoming, response)) return;
    const queue = unfinished.get(socket) ?? [];
    unfinished.set(socket, queue);
    queue.push(response);
    response.once('finish', () => {
      queue.shift();
      // Node forgets an earlier half-close when it writes the headers, and a client may be reading until the end.
      if (socket.readableEnded && queue.length === 0) socket.destroySoon();
    });
    response.sendDate = false;
    if (incoming.httpVersion !== '1.1') neverChunk(response);
    else if (response.shouldKeepAlive) response.removeHeader('Connection');
    if (response.socket) return onRequest(incoming, response);
    // Go serves a connection's requests one after another. Node would start them all at once, and in no order.
    if (queue.length - 1 > MAX_PIPELINED) socket.destroy();
    measureWaiting(socket, queue);
    response.once('socket', () => onRequest(incoming, response));
  };
  // Whether to go on with the body is for the upstream to say.
  server.on('request', relay).on('checkContinue', relay).on('checkExpectation', relay);
  server.on('upgrade', (incoming, socket, early) => {
    // From Node 26, an upgrade that has a body comes with a stream of its own in place of the socket.
    if (headers.get(incoming.socket)?.admit(incoming)) onUpgrade(incoming, socket as Socket, early);
  });
  server.on('clientError', ({ code }: NodeJS.ErrnoException, socket) => {
    // Input in the same packet as an attach is no HTTP. It is dropped, as Go drops it when it hijacks a connection.
    if (isTunnel(socket) && code?.startsWith('HPE_')) return;
    refuse(socket, STATUS_BY_ERROR[code ?? ''] ?? 400);
  });
  return server;
}
