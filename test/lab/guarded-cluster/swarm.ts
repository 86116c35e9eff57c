// Three Swarm managers. Each sidecar has both Swarm fronts, and all but the last coalesce. Only the first
// follows Swarm's events, which costs a read of each version.
import { createService, startSwarmCluster, unique } from '../index.ts';
import { startSink } from './sink.ts';
import type { ClientDriver } from '../client-drivers/client-driver.ts';
import { docker } from '../client-drivers/docker.ts';
import { dockerService, engineService, swarmkitService } from '../client-drivers/realistic/swarm.ts';
import { swarmkit } from '../client-drivers/swarmkit.ts';
import { startMember } from './member.ts';
import { KEEPS, LIMITS, RACES, type Cluster } from './cluster.ts';

export async function swarmCluster(count = 3): Promise<Cluster> {
  const [{ managers, leader, lan }, sink] = await Promise.all([startSwarmCluster({ managers: count }), startSink()]);
  const members = await Promise.all(
    managers.map((manager, i) => {
      const apis: [ClientDriver, string][] = [
        [docker, manager.host],
        [swarmkit, `unix://${manager.controlSocket}`],
      ];
      return startMember(
        i,
        manager,
        apis,
        [...(i < 2 ? ['--coalesce'] : []), '--follow', i === 0 ? 'on' : 'off'],
        sink.env,
      );
    }),
  );
  const { api } = managers[0];
  return {
    name: 'swarm',
    drivers: [dockerService, swarmkitService],
    terms: { atomic: true, remembers: 'ledger', ...LIMITS },
    members,
    sink,
    wanted: { docker: { ...RACES, ...KEEPS, coalesced: 1 }, swarmkit: { ...RACES, ...KEEPS }, bypass: { applied: 5 } },
    create: async () => (await createService(api)).ID,
    createChecked: async () => (await createService(api, engineService.file(unique('shop_web')))).ID,
    remove: (id) => api.send('DELETE', `/services/${id}`),
    leader,
    isolate: lan.isolate,
  };
}
