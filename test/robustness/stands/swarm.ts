// Three Swarm managers. Each sidecar has both Swarm fronts, and all but the last coalesce.
import { createService, startSwarmCluster } from '../../lab/index.ts';
import { startSink } from '../faults/collector.ts';
import type { Dialect } from '../traffic/dialect.ts';
import { docker } from '../traffic/docker.ts';
import { swarmkit } from '../traffic/swarmkit.ts';
import { startMember } from './member.ts';
import { LIMITS, RACES, type Stand } from './stand.ts';

export async function swarmStand(count = 3): Promise<Stand> {
  const [{ managers, leader, lan }, sink] = await Promise.all([startSwarmCluster({ managers: count }), startSink()]);
  const members = await Promise.all(
    managers.map((manager, i) => {
      const apis: [Dialect, string][] = [
        [docker, manager.host],
        [swarmkit, `unix://${manager.controlSocket}`],
      ];
      return startMember(i, manager, apis, i < 2 ? ['--coalesce'] : [], sink.env);
    }),
  );
  const { api } = managers[0];
  return {
    name: 'swarm',
    dialects: [docker, swarmkit],
    terms: { atomic: true, remembers: 'ledger', ...LIMITS },
    members,
    sink,
    wanted: { docker: { ...RACES, coalesced: 1 }, swarmkit: RACES, bypass: { applied: 5 } },
    create: async () => (await createService(api)).ID,
    remove: (id) => api.send('DELETE', `/services/${id}`),
    leader,
    isolate: lan.isolate,
  };
}
