// The files of unix sockets: binding one for a listener, and finding out who can open the upstream's.
import { once } from 'node:events';
import { chmodSync, chownSync, lstatSync, mkdirSync, realpathSync, type Stats, statSync, unlinkSync } from 'node:fs';
import { connect, type Server } from 'node:net';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { BACKLOG } from './sockets.ts';

const PERMISSIONS_INTERVAL_MS = 1_000;
/** The bits of a file's mode for others. Those for its group are three places higher. */
const WRITE = 0o2;
const SEARCH = 0o1;

export interface Permissions {
  readonly mode: number;
  readonly gid?: number;
}

/** Who can open a socket file, besides its owner and root. */
export interface SocketAccess {
  readonly everyone: boolean;
  /** Being in any one of these is enough. */
  readonly groups: readonly number[];
}

/** Undefined if the socket is not there. Its directories count: SwarmKit protects control.sock with them alone. */
export function accessTo(socket: string): SocketAccess | undefined {
  // Connecting takes the right to write to the socket, and to search each directory above it.
  const needs: { readonly stats: Stats; readonly right: number }[] = [];
  try {
    let path = realpathSync(socket);
    needs.push({ stats: statSync(path), right: WRITE });
    while (path !== dirname(path)) {
      path = dirname(path);
      needs.push({ stats: statSync(path), right: SEARCH });
    }
  } catch {
    return undefined;
  }
  const admits = (gid?: number): boolean =>
    needs.every(({ stats, right }) => {
      const rights = stats.gid === gid ? stats.mode >> 3 : stats.mode;
      return (rights & right) !== 0;
    });
  const groups = new Set(needs.map(({ stats }) => stats.gid));
  return { everyone: admits(), groups: [...groups].filter((gid) => admits(gid)) };
}

export async function bindSocketFile(server: Server, path: string, permissions?: () => Permissions): Promise<void> {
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

/** Whether the socket's file is open to someone whom `allowed` would keep out. */
export function isMoreOpen(path: string, allowed: Permissions): boolean {
  const { mode, gid } = statSync(path);
  if (allowed.mode & WRITE) return false;
  const groupIsAllowed = (allowed.mode & (WRITE << 3)) !== 0 && gid === (allowed.gid ?? process.getegid?.());
  return (mode & WRITE) !== 0 || ((mode & (WRITE << 3)) !== 0 && !groupIsAllowed);
}

/** Undefined if nothing is there. Throws if something else is. */
export function socketAt(path: string): Stats | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats || stats.isSocket()) return stats;
  const what = stats.isDirectory() ? 'directory' : 'file';
  throw new Error(`${path} is a ${what}, not a socket; move it or choose another path`);
}

/** Whether this is a socket on which nothing listens any more. */
export async function isAbandoned(path: string): Promise<boolean> {
  if (!socketAt(path)) return false;
  const probe = connect(path);
  try {
    await once(probe, 'connect');
    return false;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ECONNREFUSED') throw error;
    return true;
  } finally {
    probe.destroy();
  }
}

async function removeIfStale(path: string): Promise<void> {
  if (!socketAt(path)) return;
  if (!(await isAbandoned(path))) throw new Error(`${path} is in use: another process is listening on it`);
  unlinkSync(path);
}
