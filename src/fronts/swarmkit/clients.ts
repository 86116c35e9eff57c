// swarmctl takes the path of a socket from SWARM_SOCKET.
import { basename } from 'node:path';
import { bypassWarning, type Clients, variable } from '../clients.ts';

export const swarmkitClients: Clients = {
  findTarget(env) {
    const path = variable(env, 'SWARM_SOCKET');
    return { address: `unix://${path ?? '/var/run/docker/swarm/control.sock'}`, source: path && 'SWARM_SOCKET' };
  },
  redirect({ program, args, listener, warn }) {
    if (basename(program) === 'swarmctl' && args.some((arg) => /^(-s|--socket(=|$))/.test(arg)))
      warn(bypassWarning('--socket', 'swarmkit'));
    return { env: { SWARM_SOCKET: listener.transport === 'unix' ? listener.path : listener.url } };
  },
};
