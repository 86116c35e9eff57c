// Who, besides its owner and root, can open a socket file.
import { realpathSync, type Stats, statSync } from 'node:fs';
import { dirname } from 'node:path';

export interface Audience {
  readonly everyone: boolean;
  /** Being in any one of these is enough. */
  readonly groups: readonly number[];
}

/** Undefined if the socket is not there. Its directories count: SwarmKit closes control.sock with them alone. */
export function audienceOf(socket: string): Audience | undefined {
  const steps: { readonly stats: Stats; readonly bit: number }[] = [];
  try {
    let path = realpathSync(socket);
    // Connecting takes the right to write to the socket, and to search each directory.
    steps.push({ stats: statSync(path), bit: 0o2 });
    while (path !== dirname(path)) steps.push({ stats: statSync((path = dirname(path))), bit: 0o1 });
  } catch {
    return undefined;
  }
  const admits = (gid?: number): boolean =>
    steps.every(({ stats, bit }) => (stats.mode & (stats.gid === gid ? bit << 3 : bit)) !== 0);
  return { everyone: admits(), groups: [...new Set(steps.map(({ stats }) => stats.gid))].filter((gid) => admits(gid)) };
}
