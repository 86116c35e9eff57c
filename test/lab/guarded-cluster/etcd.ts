// Three etcd members. They share one loopback, so a member is cut off by freezing it.
import { startEtcd, unique, waitFor } from '../index.ts';
import { startSink } from './sink.ts';
import { etcd, put } from '../client-drivers/etcd.ts';
import { grpcStatus } from '../client-drivers/transport.ts';
import { startMember } from './member.ts';
import { LIMITS, RACES, type Cluster } from './cluster.ts';

export async function etcdCluster(count = 3): Promise<Cluster> {
  const [store, sink] = await Promise.all([startEtcd({ members: count }), startSink()]);
  const members = await Promise.all(
    store.members.map((member, i) => {
      const daemon = { kill: () => member.kill(), boot: () => member.launch() };
      return startMember(i, daemon, [[etcd, member.url]], ['--etcd-scope', '/app/'], sink.env);
    }),
  );
  let frozen: number;
  async function leader() {
    for (const [i, { ctl }] of store.members.entries()) {
      if (i !== frozen && (await ctl.run(['endpoint', 'status'])).stdout.split(', ')[4] === 'true') return { i };
    }
  }
  async function create() {
    const key = unique('/app/key');
    return grpcStatus(await members[0].transport(etcd, true)(put(key, ''), 5000)).code === 0 && key;
  }
  return {
    name: 'etcd',
    drivers: [etcd],
    // Nothing compacts the history.
    terms: { atomic: true, remembers: Number.MAX_SAFE_INTEGER, ...LIMITS },
    members,
    sink,
    wanted: { etcd: RACES, bypass: { applied: 5 } },
    create,
    createChecked: create,
    remove: async () => {},
    leader: async () => (await waitFor('a leader', leader, 60_000)).i,
    async isolate(index) {
      const { child } = store.members[index].process;
      child.kill('SIGSTOP');
      frozen = index;
      return async () => {
        frozen = undefined;
        child.kill('SIGCONT');
      };
    },
  };
}
