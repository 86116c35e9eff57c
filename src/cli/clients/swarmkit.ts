// swarmctl takes the path of a socket from SWARM_SOCKET.
import { type Clients, variable } from './clients.ts';

export const swarmkitClients: Clients = {
  usual: false,
  find(env) {
    const path = variable(env, 'SWARM_SOCKET');
    return { address: `unix://${path ?? '/var/run/docker/swarm/control.sock'}`, source: path && 'SWARM_SOCKET' };
  },
  point: (listener) => ({ SWARM_SOCKET: listener.transport === 'unix' ? listener.path : listener.url }),
  bypass: (program, args) =>
    program === 'swarmctl' && args.some((arg) => /^(-s|--socket)(=|$)/.test(arg)) ? '--socket' : undefined,
};
