// The folder of one `run`, for its sockets and shims. Only this user can open it.
import { accessSync, constants, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { UsageError } from '../../settings/setting.ts';

/** macOS allows a socket's path 103 bytes, and the folder's own name and the socket's take 30 of them. */
const MAX_PARENT_BYTES = 73;

/** In TMPDIR if that will do, and else in the first usual place that will. */
export function createPrivateFolder(env: NodeJS.ProcessEnv, holdsShims: boolean): string {
  const parents = [tmpdir(), env.XDG_RUNTIME_DIR, '/tmp', '/var/tmp', '/dev/shm', env.HOME];
  const problems: string[] = [];
  for (const parent of new Set(parents.flatMap((path) => (path ? resolve(path) : [])))) {
    try {
      return createIn(parent, holdsShims);
    } catch (error) {
      problems.push(`${parent} (${(error as NodeJS.ErrnoException).code ?? (error as Error).message})`);
    }
  }
  throw new UsageError(
    `no folder can hold the sidecar's sockets and scripts: ${problems.join(', ')}. ` +
      'Set TMPDIR to a short path in which you may write and run programs',
  );
}

function createIn(parent: string, holdsShims: boolean): string {
  if (Buffer.byteLength(parent) > MAX_PARENT_BYTES) throw new Error('too long for a socket');
  // Clients parse a socket's path as a URL, and PATH cannot hold its own delimiter.
  if (/[%?#]/.test(parent) || parent.includes(delimiter)) throw new Error('its name cannot be part of an address');
  const folder = mkdtempSync(join(parent, 'specgate-'));
  if (!holdsShims) return folder;
  const probe = join(folder, 'probe');
  writeFileSync(probe, '', { mode: 0o700 });
  if (isProgram(probe)) return folder;
  rmSync(folder, { recursive: true });
  throw new Error('mounted noexec');
}

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
