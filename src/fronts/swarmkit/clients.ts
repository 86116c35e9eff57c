// swarmctl takes the path of a socket from --socket or SWARM_SOCKET.
import { basename, resolve } from 'node:path';
import { type Clients, type Launch, type Redirect, variable } from '../clients.ts';
import { takeFlag } from '../shared/take-flag.ts';

const SOCKET_FLAG = /^(?:--socket(?:=(.*))?|-s(?:=?(.+))?)$/s;

export const swarmkitClients: Clients = {
  findTarget(env, command) {
    const flag = command && isSwarmctl(command.program) ? takeFlag(command.args, SOCKET_FLAG).value : undefined;
    const path = flag ?? variable(env, 'SWARM_SOCKET');
    return {
      address: `unix://${resolve(command?.cwd ?? '.', path ?? '/var/run/docker/swarm/control.sock')}`,
      source: path && (flag ? '--socket' : 'SWARM_SOCKET'),
    };
  },
  redirect,
  variables: ['SWARM_SOCKET'],
  cli: {
    name: 'swarmctl',
    is: isSwarmctl,
    intent({ args }) {
      const [group, verb = ''] = takeFlag(args, SOCKET_FLAG).rest.filter((arg) => !arg.startsWith('-'));
      if (/^(ls|inspect|logs|)$/.test(verb)) return 'reads';
      return group === 'service' ? 'deploys' : 'writes';
    },
    guard: (launch) => ({ ...redirect(launch), args: takeFlag(launch.args, SOCKET_FLAG).rest }),
  },
};

function isSwarmctl(program: string): boolean {
  return basename(program) === 'swarmctl';
}

function redirect({ listener }: Launch): Redirect {
  return { env: { SWARM_SOCKET: listener.transport === 'unix' ? listener.path : listener.url } };
}
