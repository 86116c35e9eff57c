// The SwarmKit front's flags and clients, and how to load it.

import { type FrontDefinition, listenSettings, upstreamSettings } from '../definition.ts';
import { readSwarmOptions, SWARM_SETTINGS } from '../shared/swarm/flags.ts';
import { swarmkitClients } from './clients.ts';
import { SWARM_FIELDS } from '../shared/swarm/keep.ts';

export const swarmkit: FrontDefinition = {
  name: 'swarmkit',
  cluster: 'Swarm',
  autoStart: 'variable',
  listen: listenSettings('swarmkit', {
    schemes: ['unix', 'tcp'],
    example: 'unix:///run/specgate/control.sock',
    help: 'where SwarmKit clients connect',
  }),
  upstream: upstreamSettings('swarmkit', {
    schemes: ['unix', 'tcp'],
    example: 'unix:///var/run/docker/swarm/control.sock',
    help: "a manager's gRPC API",
  }),
  clients: swarmkitClients,
  fields: SWARM_FIELDS,
  settings: [],
  clusterSettings: SWARM_SETTINGS,
  configure(values) {
    const options = readSwarmOptions(values);
    return async (context) => (await import('./front.ts')).createSwarmkitFront({ ...context, ...options });
  },
};
