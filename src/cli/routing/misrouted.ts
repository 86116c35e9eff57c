// A CLI that is called by its path misses its shim, and the address that `run` added outranks the context it was given.
// Node cannot ask who is at the other end of a socket, but on Linux /proc shows whether such a call is running.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Guarded } from './decision.ts';
import { listenersFor, ROUTES_VARIABLE, withoutRoute } from './route.ts';
import { targetOf } from './servers.ts';

/** The path of a running CLI that holds the listener's address but is meant for another server. */
export function findMisroutedCall(guarded: Guarded): string | undefined {
  const { cli, variables } = guarded.front.definition.clients;
  const { own, redirected } = guarded.route;
  // The user's own address would have outranked every context, just as the listener's does.
  if (!cli?.contexts || own[variables[0]] || !redirected[variables[0]]) return undefined;
  const pids = existsSync('/proc/self/exe') ? readdirSync('/proc').filter((name) => /^\d+$/.test(name)) : [];
  for (const pid of pids) {
    try {
      const program = readlinkSync(`/proc/${pid}/exe`);
      if (cli.is(program, {}) && isMisrouted(guarded, program, pid)) return program;
    } catch {
      // The process has ended, or is another user's.
    }
  }
  return undefined;
}

function isMisrouted({ front: { definition }, route }: Guarded, program: string, pid: string): boolean {
  const words = (file: string): string[] => readFileSync(`/proc/${pid}/${file}`, 'utf8').split('\0').slice(0, -1);
  const env: NodeJS.ProcessEnv = Object.fromEntries(words('environ').map((entry) => entry.split(/=(.*)/s, 2)));
  const [address] = definition.clients.variables;
  if (env[address] !== route.redirected[address] || env[ROUTES_VARIABLE] === '') return false;

  const call = { program, args: words('cmdline').slice(1), cwd: readlinkSync(`/proc/${pid}/cwd`) };
  // A flag outranks the variable, so such a call goes where it is meant to.
  const hasFlag = targetOf(definition, withoutRoute(route, env), call)?.source?.startsWith('-');
  if (hasFlag || /^(local|selects)$/.test(definition.clients.cli?.intent(call) ?? '')) return false;
  return listenersFor(definition, route, env, call) === undefined;
}
