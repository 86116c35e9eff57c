// V8 sizes its heap for a process that has the machine to itself. A sidecar keeps little, and shares a manager.
//
// Needed on: every version for the old heap. The young heap needs it from 24, and gets it from 22.15.
// Test: test/e2e/docker/transparency/heap.test.ts.
// Can go: when Node's defaults keep the young heap small, or its limit can be set in a running process.
import { setFlagsFromString } from 'node:v8';

const SEMI_SPACE = '--max-semi-space-size';

export function limitHeap(): void {
  // From Node 24 the young heap grows to 192 MB under load. Only a flag at start can limit that, so the process starts
  // again with one, and keeps its id and stdio. Node 20 has no execve, and needs none.
  const { execve } = process as { execve?: (file: string, args: readonly string[], env: object) => never };
  const given = [...process.execArgv, process.env.NODE_OPTIONS].join(' ').replaceAll('_', '-');
  // A supervisor's IPC channel would not survive, nor would the sockets that systemd passed.
  const isSupervised = Boolean(process.channel ?? process.env.LISTEN_FDS);
  if (execve && !given.includes(SEMI_SPACE) && !isSupervised && process.platform !== 'win32') {
    const args = [process.argv0, ...process.execArgv, `${SEMI_SPACE}=8`, ...process.argv.slice(1)];
    execve(process.execPath, args, process.env);
  }
  // By default the old heap may grow to four times what is live before it is collected.
  setFlagsFromString('--heap-growing-percent=30');
}
