// Removing the leader. etcd's 5 s health check is off here, so that each test can have a cluster of its own.
import { expect, test } from 'vitest';
import { startEtcd, startEtcdSidecar, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { client, idOf, inMs, labelOf, newLearner } from './client.ts';

suite('removing the leader', ['etcd', 'etcdctl', 'namespace'], () => {
  async function cluster(args: string[] = []) {
    const etcd = await startEtcd({ members: 3, strict: false });
    const leader = await etcd.leader();
    const [upstream] = etcd.members.filter((member) => member !== leader);
    return { etcd, leader, upstream, sidecar: await startEtcdSidecar(upstream.url, args) };
  }

  test('with --etcd-move-leader off loses the next change, which is not sent again', async () => {
    const { leader, sidecar } = await cluster(['--etcd-move-leader', 'OFF']);
    const [api, learner] = [client(sidecar.url), await newLearner()];
    const removal = await api.call('MemberRemove', { ID: idOf(leader) });
    expect(removal).toMatchObject({ code: 0 });
    expect(removal.trailers['specgate-leader']).toBeUndefined();
    expect((await api.call('MemberAdd', learner, {}, inMs(1000))).code).not.toBe(0);
    const line = await waitFor('its log line', () => sidecar.logs('write').find(({ change }) => change === 'add'));
    expect(line.attempts).toBe(1);
  });

  test('moves leadership to the upstream first, but only for a caller who may remove it', async () => {
    const { etcd, leader, upstream, sidecar } = await cluster();
    const { app, root } = await etcd.enableAuth('/app/');
    for (const user of [app, []]) {
      const [direct, through] = [
        await upstream.ctl.run([...user, 'member', 'remove', leader.id]),
        await sidecar.ctl.run([...user, 'member', 'remove', leader.id]),
      ].map(({ stderr }) => /^Error: .*/m.exec(stderr)[0]);
      expect(through).toBe(direct);
      expect(await etcd.leader()).toBe(leader);
    }
    await sidecar.ctl.ok(...root, 'member', 'remove', leader.id);
    await sidecar.ctl.ok(...root, 'member', 'add', 'new', '--learner', '--peer-urls', leader.peerUrl);
    await waitFor('its log line', () => sidecar.logs('write').find((line) => line.leader === labelOf(upstream)));
    expect(sidecar.stderr).not.toContain('password');
  });

  test('through its own sidecar hands over to another member', async () => {
    const etcd = await startEtcd({ members: 3, strict: false });
    const leader = await etcd.leader();
    const sidecar = await startEtcdSidecar(leader.url);
    const { code, trailers } = await client(sidecar.url).call('MemberRemove', { ID: idOf(leader) });
    expect(code).toBe(0);
    const newLeader = etcd.members.find((member) => labelOf(member) === trailers['specgate-leader']);
    expect(newLeader).not.toBe(leader);
    expect((await client(newLeader.url).ok('Status')).leader).toBe(idOf(newLeader));
  });

  test('is not needed for a follower, whose own sidecar still has the leader answer', async () => {
    const { leader, upstream, sidecar } = await cluster();
    const { header } = await client(sidecar.url).ok('MemberRemove', { ID: idOf(upstream) });
    expect(header.member_id).toBe(idOf(leader));
  });
});
