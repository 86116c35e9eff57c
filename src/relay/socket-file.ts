// The file of a unix listener: what it may replace, and who may open it.
import { once } from 'node:events';
import { chmodSync, chownSync, lstatSync, mkdirSync, unlinkSync } from 'node:fs';
import { connect, type Server } from 'node:net';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';

const PERMISSIONS_INTERVAL_MS = 1_000;

export interface Permissions {
  readonly mode: number;
  readonly gid?: number;
}

export async function bindSocketFile(
  server: Server,
  path: string,
  backlog: number,
  permissions?: () => Permissions,
): Promise<void> {
  mkdirSync(dirname(path), { recursive: true });
  await removeIfStale(path);
  // The file is made during this call. It starts closed to others, so that there is no moment at which it is open.
  const umask = process.umask(0o177);
  server.listen(path, backlog);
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
