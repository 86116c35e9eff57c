// The SwarmKit front's settings.
import { swarmkitClients } from '../clients/swarmkit.ts';
import { type FrontEntry, side } from './entry.ts';

export const swarmkit: FrontEntry = {
  name: 'swarmkit',
  listen: side(
    'swarmkit-listen',
    ['unix', 'tcp'],
    'unix:///run/specgate/control.sock',
    'where SwarmKit clients connect',
  ),
  upstream: side(
    'swarmkit-upstream',
    ['unix', 'tcp'],
    'unix:///var/run/docker/swarm/control.sock',
    "a manager's gRPC API",
  ),
  clients: swarmkitClients,
  settings: [],
  configure: () => async (context) => (await import('../../fronts/swarmkit/front.ts')).createSwarmkitFront(context),
};
