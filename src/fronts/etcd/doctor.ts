// What `doctor` asks an etcd member.
import type { Finding } from '../front.ts';
import type { Etcd } from './context.ts';
import { hasStarted, label, Peers, wantsUser } from './membership/peers.ts';

export async function diagnose({ client, spans }: Etcd, signal: AbortSignal): Promise<Finding[]> {
  const peers = new Peers(client, spans, {});
  try {
    const { version, leader, isLearner, header } = await peers.status(client, { signal });
    const server: Finding = { level: 'ok', text: `etcd ${version}` };
    if (isLearner)
      return [
        server,
        { level: 'fail', text: 'this member is a learner, which cannot vote', fix: 'point at a voting member' },
      ];
    if (!leader)
      return [server, { level: 'fail', text: 'it has no leader', fix: 'bring more than half of the members back' }];
    const started = (await peers.list(client, { signal })).filter(hasStarted);
    const reached = await Promise.all(started.map((other) => peers.reach(other, header?.member_id, { signal })));
    const missing = started.filter((_other, at) => !reached[at]).map(label);
    if (missing.length === 0)
      return [server, { level: 'ok', text: `a leader, and all ${started.length} members answer` }];
    const text = `these members do not answer, so a membership change cannot wait for ${missing.join(', ')}`;
    return [
      server,
      { level: 'warn', text, fix: 'start them, and make their advertised client URLs reachable from here' },
    ];
  } catch (error) {
    if (!wantsUser(error)) throw error;
    const text = 'its leader and members were not checked, since it shows them only to a user';
    return [{ level: 'warn', text, fix: 'check them from here with etcdctl --user NAME endpoint status --cluster' }];
  } finally {
    peers.close();
  }
}
