// Takes a unix socket's path from the sidecar that listens there, with no moment at which a connection is refused.
// The socket is bound under a private name beside the path, and the path is a second name for it.
import { randomBytes } from 'node:crypto';
import { linkSync, lstatSync, readdirSync, renameSync, rmSync, watch } from 'node:fs';
import type { Server } from 'node:net';
import { dirname, join } from 'node:path';
import { parseEndpoint } from './endpoint.ts';
import { bindSocketFile, isAbandoned, type Permissions, socketAt } from './unix-socket.ts';

const PRIVATE_NAME = /^\.sg-[\da-f]{8}$/;
const CHECK_INTERVAL_MS = 1_000;

/** Resolves to the function that gives the path up, which must be called before the server is closed. */
export async function takeOverSocketFile(
  server: Server,
  path: string,
  permissions?: () => Permissions,
): Promise<() => void> {
  const folder = dirname(path);
  // Each of these throws: if something other than a socket is at the path, and if the private name is too long.
  socketAt(path);
  const own = privateName(folder);
  parseEndpoint(`unix://${own}`, ['unix']);
  await bindSocketFile(server, own, permissions);
  const { ino } = lstatSync(own);
  const claim = (): void => {
    // A link cannot replace a file, but a rename does so in one step.
    const spare = privateName(folder);
    linkSync(own, spare);
    renameSync(spare, path);
  };
  claim();
  await removeLeftovers(folder);

  // A sidecar without --take-over removes the path when it stops, and a successor that fails leaves it dead.
  const reclaim = async (): Promise<void> => {
    const found = socketAt(path)?.ino;
    if (found === ino || (found !== undefined && !(await isAbandoned(path)))) return;
    if (server.listening && socketAt(path)?.ino === found) claim();
  };
  const check = (): void => void reclaim().catch(() => undefined);
  const watcher = watch(folder, { persistent: false }, check).on('error', () => undefined);
  const timer = setInterval(check, CHECK_INTERVAL_MS).unref();
  return () => {
    watcher.close();
    clearInterval(timer);
    if (lstatSync(path, { throwIfNoEntry: false })?.ino === ino) rmSync(path, { force: true });
  };
}

function privateName(folder: string): string {
  return join(folder, `.sg-${randomBytes(4).toString('hex')}`);
}

/** A sidecar that was killed leaves its private name behind. */
async function removeLeftovers(folder: string): Promise<void> {
  for (const name of readdirSync(folder).filter((each) => PRIVATE_NAME.test(each))) {
    const path = join(folder, name);
    if (await isAbandoned(path).catch(() => false)) rmSync(path, { force: true });
  }
}
