// Binds an address, and hands each connection to a front, after TLS if that is on.
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { Endpoint } from './endpoint.ts';
import { bindSocketFile, type Permissions } from './unix-socket.ts';
import { KEEP_ALIVE_MS } from './sockets.ts';
import { type TlsMaterial, terminateTls } from './tls.ts';

export interface ListenOptions {
  readonly endpoint: Endpoint;
  readonly tls?: () => TlsMaterial;
  readonly alpn: readonly string[];
  readonly maxConnections: number;
  /** Who may open a unix socket, which is asked again from time to time. Without it, only this user. */
  readonly permissions?: () => Permissions;
  /** A connection past the limit is not `admitted`: it gets a refusal in the API's own shape. */
  readonly accept: (socket: Socket, admitted: boolean) => void;
}

export interface Listener {
  /** With the port that the system chose, if 0 was asked for. */
  readonly url: string;
  readonly bound: boolean;
  /** Takes no more connections, and removes the socket file. */
  close(): void;
  destroyConnections(): void;
}

/** Room to refuse politely. Past it, connections are closed without a word. */
const REFUSAL_HEADROOM = 256;
/** As many as the kernel allows, which is what Go asks for. With Node's 511, a burst on a unix socket gets EAGAIN. */
const BACKLOG = 65_535;

export async function listen(options: ListenOptions): Promise<Listener> {
  const { endpoint, maxConnections } = options;
  const open = new Set<Socket>();
  const deliver = (socket: Socket): void => {
    // Peers reset connections all the time. Whoever uses the socket learns of it from `close`.
    socket.on('error', () => socket.destroy());
    options.accept(socket, open.size <= maxConnections);
  };
  const accept = options.tls ? terminateTls(options.tls, options.alpn, deliver) : deliver;
  const server = createServer(
    { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS },
    (socket) => {
      open.add(socket);
      socket.once('close', () => open.delete(socket));
      accept(socket);
    },
  );
  server.maxConnections = maxConnections + REFUSAL_HEADROOM;

  let url = endpoint.url;
  if (endpoint.transport === 'unix') {
    await bindSocketFile(server, endpoint.path, BACKLOG, options.permissions);
  } else {
    await once(server.listen(endpoint.port, endpoint.host, BACKLOG), 'listening');
    url = url.replace(/\d+$/, String((server.address() as AddressInfo).port));
  }
  // Running out of descriptors fails one accept; it must not end the connections that are open.
  server.on('error', () => undefined);
  return {
    url,
    get bound() {
      return server.listening;
    },
    close: () => void server.close(),
    destroyConnections: () => open.forEach((socket) => socket.destroy()),
  };
}
