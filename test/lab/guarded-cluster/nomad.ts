// Three Nomad servers. Their sidecars share locks, or else each job keeps to one sidecar. The second coalesces.
import { api, createJob, idleJob, startNomadCluster, unique, waitFor } from '../index.ts';
import { type Fault, hooked, midWrite } from './fault.ts';
import { startSink } from './sink.ts';
import type { Send } from './history.ts';
import { nomad } from '../client-drivers/nomad.ts';
import { job, nomadJob } from '../client-drivers/realistic/nomad.ts';
import { startMember } from './member.ts';
import { KEEPS, LIMITS, RACES, type Cluster } from './cluster.ts';

/** So a service job gets no deployment, which would block its scales. */
const NO_SCHEDULER = 'server { num_schedulers = 0 }';

/** The holder stays frozen until another sidecar has written the same job, which takes the lock's end. */
const expireLock: Fault = async ({ cluster, member }) => {
  const takenOver = async ({ object }: Send) => {
    let taken = false;
    const after = (send?: Send) => (taken ||= send?.object === object && send.answered === 'applied');
    const others = { taps: cluster.members.flatMap((other) => (other === member ? [] : other.taps)) };
    await hooked(others, { after }, () => waitFor('the lock to expire', () => taken, 180_000));
  };
  let paused: Promise<unknown>;
  const hit = await midWrite(member, 'during', (send) => void (paused = member.pauseSidecar(() => takenOver(send))));
  await paused;
  return hit;
};

export async function nomadCluster(count = 3, shared = true): Promise<Cluster> {
  const [{ servers, leader, lan }, sink] = await Promise.all([
    startNomadCluster({ servers: count, config: NO_SCHEDULER }),
    startSink(),
  ]);
  const flags = (i: number) => [...(shared ? [] : ['--no-nomad-shared']), ...(i === 1 ? ['--coalesce'] : [])];
  const members = await Promise.all(
    servers.map((server, i) => startMember(i, server, [[nomad, server.url]], flags(i), sink.env)),
  );
  const direct = api(servers[0].url);
  return {
    name: shared ? 'nomad-shared' : 'nomad',
    drivers: [nomadJob],
    terms: { atomic: false, remembers: 6, autoscaled: ['count'], ...LIMITS },
    members,
    sink,
    oneSidecar: !shared,
    faults: shared ? { 'expire a lock under its holder': expireLock } : {},
    wanted: { nomad: { ...RACES, ...KEEPS, authoredSaved: 3 } },
    create: async () => (await createJob(direct, idleJob(unique('job'), { ParameterizedJob: {} }))).ID,
    createChecked: async () => (await createJob(direct, job.file(unique('shop')))).ID,
    remove: (id) => direct.send('DELETE', `/v1/job/${id}?purge=true`),
    leader,
    isolate: lan.isolate,
  };
}
