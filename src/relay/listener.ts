// Binds an address, and hands each connection to a front, after TLS if that is on.
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { devNull } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Endpoint } from './endpoint.ts';
import { announceOwnUserPort, forOwnUser } from './own-user.ts';
import { BACKLOG, TCP_OPTIONS } from './sockets.ts';
import { takeOverSocketFile } from './take-over.ts';
import { type TlsMaterial, terminateTls } from './tls.ts';
import { bindSocketFile, isMoreOpen, type Permissions } from './unix-socket.ts';

export interface ListenOptions {
  readonly endpoint: Endpoint;
  readonly tls?: () => TlsMaterial;
  readonly alpn: readonly string[];
  readonly maxConnections: number;
  /** Who may open a unix socket, which is asked again from time to time. Without it, only this user. */
  readonly permissions?: () => Permissions;
  /** A loopback port serves only this user and root. */
  readonly ownUserOnly?: boolean;
  /** A socket that a supervisor has bound to this endpoint already. */
  readonly descriptor?: number;
  /** Take a unix socket's path even if another sidecar is listening there. */
  readonly takeOver?: boolean;
  /** Hears of connections that reach no front. */
  readonly onProblem?: (problem: ListenerProblem, cause: string) => void;
  /** A connection past the limit is not `admitted`: it gets a refusal in the API's own shape. */
  readonly accept: (socket: Socket, admitted: boolean) => void;
}

export type ListenerProblem =
  'TLS handshake refused' | 'caller refused' | 'out of file descriptors' | 'socket is too open';

export interface Listener {
  /** With the port that the system chose, if 0 was asked for. */
  readonly url: string;
  readonly bound: boolean;
  /** Takes no more connections, and removes the socket file. */
  close(): void;
  /** Resolves when even the newest connection has had time to send its request. */
  afterLastArrival(): Promise<void>;
  destroyConnections(): void;
}

/** Room to refuse politely. Past it, connections are closed without a word. */
const REFUSAL_HEADROOM = 256;
const FIRST_REQUEST_MS = 250;

export async function listen(options: ListenOptions): Promise<Listener> {
  const { endpoint, maxConnections, descriptor, onProblem } = options;
  const open = new Set<Socket>();
  const onStranger = (cause: string): void => onProblem?.('caller refused', cause);
  const serve = options.ownUserOnly ? forOwnUser(options.accept, onStranger) : options.accept;
  const deliver = (socket: Socket): void => {
    // Peers reset connections all the time. Whoever uses the socket learns of it from `close`.
    socket.on('error', () => socket.destroy());
    serve(socket, open.size <= maxConnections);
  };
  const onRefused = (cause: string): void => onProblem?.('TLS handshake refused', cause);
  const accept = options.tls ? terminateTls(options.tls, options.alpn, deliver, onRefused) : deliver;
  let lastArrival = Number.NEGATIVE_INFINITY;
  const server = createServer({ ...TCP_OPTIONS, allowHalfOpen: true }, (socket) => {
    lastArrival = performance.now();
    if (descriptor !== undefined && isTooOpen(options)) return void socket.destroy();
    reportIfOutOfDescriptors(options);
    open.add(socket);
    socket.once('close', () => open.delete(socket));
    accept(socket);
  });
  server.maxConnections = maxConnections + REFUSAL_HEADROOM;

  let url = endpoint.url;
  let givePathUp: (() => void) | undefined;
  if (descriptor !== undefined) {
    await adopt(server, descriptor, endpoint);
  } else if (endpoint.transport !== 'unix') {
    await once(server.listen(endpoint.port, endpoint.host, BACKLOG), 'listening');
    url = url.replace(/\d+$/, String((server.address() as AddressInfo).port));
  } else if (options.takeOver) {
    givePathUp = await takeOverSocketFile(server, endpoint.path, options.permissions);
  } else {
    await bindSocketFile(server, endpoint.path, options.permissions);
  }
  const endAnnouncement = options.ownUserOnly ? announceOwnUserPort((server.address() as AddressInfo).port) : undefined;
  // Running out of descriptors fails one accept; it must not end the connections that are open.
  server.on('error', () => undefined);
  return {
    url,
    get bound() {
      return server.listening;
    },
    close() {
      givePathUp?.();
      endAnnouncement?.();
      server.close();
    },
    afterLastArrival: () => sleep(Math.max(0, lastArrival + FIRST_REQUEST_MS - performance.now())),
    destroyConnections: () => open.forEach((socket) => socket.destroy()),
  };
}

/** The endpoint's host has been judged fit to listen on, so the socket must not be bound more widely than that. */
async function adopt(server: Server, fd: number, endpoint: Endpoint): Promise<void> {
  await once(server.listen({ fd }, BACKLOG), 'listening');
  if (endpoint.transport === 'unix') return;
  const { address } = server.address() as AddressInfo;
  const meanings: Record<string, string[]> = { localhost: ['127.0.0.1', '::1'], '0.0.0.0': ['0.0.0.0', '::'] };
  if (address === endpoint.host || meanings[endpoint.host]?.includes(address)) return;
  server.close();
  throw new Error(`the socket that systemd passed is bound to ${address}; make ListenStream and this address agree`);
}

/** The file of a supervisor's socket is not ours to close, and the upstream's own can change at any time. */
function isTooOpen({ endpoint, permissions, onProblem }: ListenOptions): boolean {
  if (endpoint.transport !== 'unix' || !permissions || !isMoreOpen(endpoint.path, permissions())) return false;
  onProblem?.(
    'socket is too open',
    "the upstream's socket is missing or admits fewer users; check SocketMode and SocketGroup",
  );
  return true;
}

/** With no descriptor to spare, Node closes each new connection and tells nobody. So we look after every accept. */
function reportIfOutOfDescriptors({ onProblem }: ListenOptions): void {
  try {
    closeSync(openSync(devNull, 'r'));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== 'EMFILE' && code !== 'ENFILE') return;
    onProblem?.('out of file descriptors', `${code}; raise the limit on open files, or lower --max-connections`);
  }
}
