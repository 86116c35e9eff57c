// Swarm and Nomad clusters whose members each have a host of their own, and so can be partitioned.
import { waitFor } from './basics.ts';
import { type Daemon, startDaemon } from './dockerd.ts';
import { api } from './http.ts';
import { startHost, startLan } from './lan.ts';
import { nomadPorts, nomadReady, serverRole, startNomadAgent } from './nomad.ts';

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
  for (const [i, daemon] of daemons.entries()) {
    const JoinToken = i < managerCount ? JoinTokens.Manager : JoinTokens.Worker;
    if (i > 0) await daemon.api.ok('POST', '/swarm/join', { ...at(i), RemoteAddrs: [at(0).ListenAddr], JoinToken });
  }
  const managers = daemons.slice(0, managerCount);

  /** The index of the leader, as one manager sees it. */
  const leader = (askedMember = 0): Promise<number> =>
    waitFor(
      'a leader',
      async () => (await managers[askedMember].api.read('/nodes')).find((node) => node.ManagerStatus?.Leader),
      60_000,
    ).then((node) => lan.addresses.indexOf(node.ManagerStatus.Addr.split(':')[0]));

  for (const i of managers.keys()) await leader(i);
  return { managers, workers: daemons.slice(managerCount), lan, leader };
}

export async function startNomadCluster({ servers: count = 3, config = '' } = {}) {
  const hosts = await Promise.all(Array.from({ length: count }, (_, i) => startHost(`server-${i}`)));
  const lan = await startLan(hosts);
  const all = await Promise.all(lan.addresses.map((address) => nomadPorts(address)));
  const hcl = `${serverRole(count > 1 ? all : [])}\n${config}`;
  const servers = await Promise.all(
    hosts.map((host, i) => startNomadAgent(hcl, { name: `server-${i}`, ports: all[i], host })),
  );
  for (const server of servers) await nomadReady(server);

  /** The index of the leader, as one server sees it. */
  const leader = (askedMember = 0): Promise<number> =>
    waitFor('a leader', () => api(servers[askedMember].url).read('/v1/status/leader'), 60_000).then((address) =>
      lan.addresses.indexOf(address.split(':')[0]),
    );
  return { servers, lan, leader };
}
