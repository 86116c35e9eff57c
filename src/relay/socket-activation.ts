// Sockets that systemd has bound for us. It keeps them open across a restart, so no connection is refused meanwhile.
import { fstatSync, readFileSync, realpathSync } from 'node:fs';
import { unlessThrown } from '../unless-thrown.ts';
import type { Endpoint } from './endpoint.ts';

const FIRST_DESCRIPTOR = 3;

/** The descriptors that were passed to this very process. A child inherits the variables, but not the sockets. */
export function activatedDescriptors({ LISTEN_PID, LISTEN_FDS }: NodeJS.ProcessEnv): number[] {
  const count = LISTEN_PID === String(process.pid) ? Number(LISTEN_FDS) : 0;
  return Array.from({ length: count || 0 }, (_unused, at) => FIRST_DESCRIPTOR + at);
}

/** The descriptor, if any, that is bound to this endpoint's path or port. Only the kernel's tables say which it is. */
export function descriptorFor(endpoint: Endpoint, descriptors: readonly number[]): number | undefined {
  if (descriptors.length === 0 || endpoint.transport === 'ssh') return undefined;
  const inodes = endpoint.transport === 'unix' ? inodesAtPath(endpoint.path) : inodesAtPort(endpoint.port);
  return descriptors.find((fd) => inodes.includes(String(fstatSync(fd).ino)));
}

function inodesAtPath(path: string): string[] {
  const wanted = resolved(path);
  return rows('unix').flatMap(([, , , , , , inode = '', ...name]) =>
    name[0] && resolved(name.join(' ')) === wanted ? [inode] : [],
  );
}

function inodesAtPort(port: number): string[] {
  const suffix = `:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  return [...rows('tcp'), ...rows('tcp6')].flatMap((row) => (row[1]?.endsWith(suffix) ? [row[9] ?? ''] : []));
}

function rows(table: string): string[][] {
  // A kernel without IPv6 has no tcp6.
  const text = unlessThrown(() => readFileSync(`/proc/self/net/${table}`, 'utf8')) ?? '';
  const [, ...lines] = text.trim().split('\n');
  return lines.map((line) => line.trim().split(/\s+/));
}

/** /var/run is a link to /run, and a unit may spell either. */
function resolved(path: string): string {
  return unlessThrown(() => realpathSync(path)) ?? path;
}
