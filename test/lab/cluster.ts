// A Swarm of several daemons, each on a host of its own.
import { waitFor } from './basics.ts';
import { type Daemon, startDaemon } from './dockerd.ts';
import { startLan } from './lan.ts';

export type SwarmCluster = Awaited<ReturnType<typeof startSwarmCluster>>;

export async function startSwarmCluster({ managers: managerCount = 3, workers: workerCount = 0 } = {}) {
  const daemons: Daemon[] = await Promise.all(
    Array.from({ length: managerCount + workerCount }, (_, i) => startDaemon({ hostname: `node-${i}` })),
  );
  const lan = await startLan(daemons);
  const at = (i: number) => ({ ListenAddr: `${lan.addresses[i]}:2377`, AdvertiseAddr: lan.addresses[i] });
  const [first] = daemons;
  await first.api.ok('POST', '/swarm/init', at(0));
  const { JoinTokens } = await first.api.read('/swarm');
  for (const [i, { api }] of daemons.entries()) {
    const JoinToken = i < managerCount ? JoinTokens.Manager : JoinTokens.Worker;
    if (i > 0) await api.ok('POST', '/swarm/join', { ...at(i), RemoteAddrs: [at(0).ListenAddr], JoinToken });
  }
  const managers = daemons.slice(0, managerCount);

  /** The index of the leader, as one manager sees it. */
  const leader = (witness = 0): Promise<number> =>
    waitFor(
      'a leader',
      async () => (await managers[witness].api.read('/nodes')).find((node) => node.ManagerStatus?.Leader),
      60_000,
    ).then((node) => lan.addresses.indexOf(node.ManagerStatus.Addr.split(':')[0]));

  for (const i of managers.keys()) await leader(i);
  return { managers, workers: daemons.slice(managerCount), lan, leader };
}
