// V8 sizes its heap for a process that has the machine to itself. A sidecar keeps little, and shares a manager.
//
// Needed on: every version for the old heap. The young heap needs it from 24, and gets it from 22.15.
// Test: test/e2e/docker/transparency/heap.test.ts.
// Can go: when Node's defaults keep the young heap small, or its limit can be set in a running process.
import { setFlagsFromString } from 'node:v8';

const SEMI_SPACE = '--max-semi-space-size';
const LIMIT = `${SEMI_SPACE}=8`;

export function limitHeap(): void {
  // From Node 24 the young heap grows to 192 MB under load. Only a flag at start can limit that, so the process starts
  // again with one, and keeps its id and stdio. Node 20 has no execve, and needs none.
  const { execve } = process as { execve?: (file: string, args: readonly string[], env: object) => never };
  const given = [...process.execArgv, process.env.NODE_OPTIONS].join(' ').replaceAll('_', '-');
  // A supervisor's IPC channel would not survive, nor would the sockets that systemd passed.
  const isSupervised = Boolean(process.channel ?? process.env.LISTEN_FDS);
  if (execve && !given.includes(SEMI_SPACE) && !isSupervised && process.platform !== 'win32') {
    const { argv, argv0, env, execArgv, execPath } = process;
    if (isSingleExecutable()) {
      // Its whole command line goes to the program, so Node can be given a flag only in this variable.
      execve(execPath, [argv0, ...argv.slice(2)], { ...env, NODE_OPTIONS: `${env.NODE_OPTIONS ?? ''} ${LIMIT}` });
    }
    execve(execPath, [argv0, ...execArgv, LIMIT, ...argv.slice(1)], env);
  }
  // By default the old heap may grow to four times what is live before it is collected.
  setFlagsFromString('--heap-growing-percent=30');
}

/** An import of this module would fail before Node 20.12. Every Node that has execve has both it and this way to it. */
function isSingleExecutable(): boolean {
  return process.getBuiltinModule('node:sea').isSea();
}
