// The Engine API front's flags and clients, and how to load it.

import { type FrontDefinition, listenSettings, upstreamSettings } from '../definition.ts';
import { readSwarmOptions, SWARM_SETTINGS } from '../shared/swarm/flags.ts';
import { withBasePath } from './clients/address.ts';
import { dockerClients } from './clients/redirect.ts';
import { dockerCommands } from './clients/deploy-command.ts';
import { SWARM_FIELDS } from '../shared/swarm/keep.ts';

const upstream = upstreamSettings('docker', {
  schemes: ['unix', 'tcp', 'ssh'],
  example: 'unix:///var/run/docker.sock',
  help: 'the Docker daemon',
});

export const docker: FrontDefinition = {
  name: 'docker',
  cluster: 'Swarm',
  autoStart: 'default-address',
  listen: listenSettings('docker', {
    schemes: ['unix', 'tcp'],
    example: 'unix:///run/specgate/docker.sock',
    help: 'where Docker clients connect',
  }),
  upstream: { ...upstream, address: { ...upstream.address, parse: withBasePath(upstream.address.parse) } },
  clients: dockerClients,
  overSsh: ({ socket }) => ['docker', ...(socket ? [`--host=unix://${socket}`] : []), 'system', 'dial-stdio'],
  deploy: dockerCommands,
  fields: SWARM_FIELDS,
  settings: [],
  clusterSettings: SWARM_SETTINGS,
  configure(values) {
    const options = readSwarmOptions(values);
    return async (context) =>
      (await import('./front.ts')).createDockerFront({ ...context, ...options }, values.command === 'run');
  },
};
