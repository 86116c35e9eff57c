// A docker that is called by its path misses the shim, and the DOCKER_HOST that `run` added outranks the context it was
// given. Node cannot ask who is at the other end of a socket, but on Linux /proc shows whether such a call is running.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { resolve } from 'node:path';
import { isDockerCli, isGuarded, parseCall, ROUTING_VARIABLE, type Routing } from './routing.ts';

/** The path of a running docker CLI that holds the listener's address but is meant for another daemon. */
export function findMisroutedCall(routing: Routing): string | undefined {
  const pids = existsSync('/proc/self/exe') ? readdirSync('/proc').filter((name) => /^\d+$/.test(name)) : [];
  for (const pid of pids) {
    try {
      const program = readlinkSync(`/proc/${pid}/exe`);
      if (isDockerCli(program) && isMisrouted(routing, pid)) return program;
    } catch {
      // The process has ended, or is another user's.
    }
  }
  return undefined;
}

function isMisrouted(routing: Routing, pid: string): boolean {
  const words = (file: string): string[] => readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0').slice(0, -1);
  const env: NodeJS.ProcessEnv = Object.fromEntries(words('environ').map((entry) => entry.split(/=(.*)/s, 2)));
  if (env.DOCKER_HOST !== routing.listener || env[ROUTING_VARIABLE] === '') return false;

  const cwd = readlinkSync(`/proc/${pid}/cwd`);
  const { targetFlag, config, subcommand } = parseCall(words('cmdline').slice(1), cwd);
  // These flags outrank DOCKER_HOST, and `docker context` reaches no daemon.
  if (/[Hc]$|--host|--context/.test(targetFlag ?? '') || subcommand === 'context') return false;
  return !isGuarded(routing, env, config ?? (env.DOCKER_CONFIG && resolve(cwd, env.DOCKER_CONFIG)));
}
