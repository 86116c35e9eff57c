// The Engine API front's settings.
import { dockerClients } from '../clients/docker/clients.ts';
import { type FrontEntry, side } from './entry.ts';

export const docker: FrontEntry = {
  name: 'docker',
  listen: side('docker-listen', ['unix', 'tcp'], 'unix:///run/specgate/docker.sock', 'where Docker clients connect'),
  upstream: side('docker-upstream', ['unix', 'tcp', 'ssh'], 'unix:///var/run/docker.sock', 'the Docker daemon'),
  clients: dockerClients,
  overSsh: ({ socket }) => ['docker', ...(socket ? [`--host=unix://${socket}`] : []), 'system', 'dial-stdio'],
  settings: [],
  configure: () => async (context) => (await import('../../fronts/docker/front.ts')).createDockerFront(context),
};
