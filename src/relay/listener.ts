// Binds an address, and hands each connection to a front, after TLS if that is on.
import { once } from 'node:events';
import { chmodSync, chownSync, lstatSync, mkdirSync, unlinkSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { dirname } from 'node:path';
import type { Endpoint } from './endpoint.ts';
import { KEEP_ALIVE_MS } from './sockets.ts';
import { type TlsMaterial, terminateTls } from './tls.ts';

export interface ListenOptions {
  readonly endpoint: Endpoint;
  readonly tls?: () => TlsMaterial;
  readonly alpn: readonly string[];
  readonly maxConnections: number;
  /** Who may open a unix socket. Without it, only this user. */
  readonly permissions?: { readonly mode: number; readonly gid?: number };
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
    await bindSocketFile(server, endpoint.path, options.permissions);
  } else {
    await once(server.listen(endpoint.port, endpoint.host), 'listening');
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

async function bindSocketFile(server: Server, path: string, permissions: ListenOptions['permissions']): Promise<void> {
  mkdirSync(dirname(path), { recursive: true });
  await removeIfStale(path);
  // The file is made during this call. It starts closed to others, so that there is no moment at which it is open.
  const umask = process.umask(0o177);
  server.listen(path);
  process.umask(umask);
  await once(server, 'listening');
  try {
    if (permissions?.gid !== undefined) chownSync(path, -1, permissions.gid);
    if (permissions) chmodSync(path, permissions.mode);
  } catch (error) {
    server.close();
    throw error;
  }
}

async function removeIfStale(path: string): Promise<void> {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  if (!stats.isSocket()) {
    throw new Error(
      `${path} is a ${stats.isDirectory() ? 'directory' : 'file'}, not a socket; move it or choose another path`,
    );
  }
  const probe = connect(path);
  try {
    await once(probe, 'connect');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ECONNREFUSED') throw error;
    return unlinkSync(path);
  } finally {
    probe.destroy();
  }
  throw new Error(`${path} is in use: another process is listening on it`);
}
