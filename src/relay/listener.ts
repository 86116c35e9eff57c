// Binds an address, and hands each connection to a front, after TLS if that is on.
import { once } from 'node:events';
import { chmodSync, chownSync, lstatSync, mkdirSync, unlinkSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Endpoint } from './endpoint.ts';
import { KEEP_ALIVE_MS } from './sockets.ts';
import { type TlsMaterial, terminateTls } from './tls.ts';

export interface Permissions {
  readonly mode: number;
  readonly gid?: number;
}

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
const PERMISSIONS_INTERVAL_MS = 1_000;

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

async function bindSocketFile(server: Server, path: string, permissions: ListenOptions['permissions']): Promise<void> {
  mkdirSync(dirname(path), { recursive: true });
  await removeIfStale(path);
  // The file is made during this call. It starts closed to others, so that there is no moment at which it is open.
  const umask = process.umask(0o177);
  server.listen(path, BACKLOG);
  process.umask(umask);
  await once(server, 'listening');
  if (!permissions) return;
  const { ino } = lstatSync(path);
  let applied: Permissions | undefined;
  const apply = (): void => {
    const wanted = permissions();
    // Whatever has taken the socket's place, such as a link, is not ours to open up.
    const stats = lstatSync(path);
    if (isDeepStrictEqual(wanted, applied) || !stats.isSocket() || stats.ino !== ino) return;
    // Closed in between, so that neither group ever has the other's rights.
    chmodSync(path, 0o600);
    if (wanted.gid !== undefined) chownSync(path, -1, wanted.gid);
    chmodSync(path, wanted.mode);
    applied = wanted;
  };
  try {
    apply();
  } catch (error) {
    server.close();
    throw error;
  }
  const timer = setInterval(() => {
    try {
      if (server.listening) apply();
      else clearInterval(timer);
    } catch {
      // The file is gone, or it stays closed.
    }
  }, PERMISSIONS_INTERVAL_MS).unref();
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
