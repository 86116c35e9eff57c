// Membership changes under etcd's own health check, which wants peers to have been connected for 5 s.
import { beforeAll, expect, test } from 'vitest';
import { type Etcd, type EtcdSidecar, replaceMember, startEtcd, startEtcdSidecar, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { client, idOf, inMs, newLearner } from './client.ts';

const UNHEALTHY = 'etcdserver: unhealthy cluster';

suite('a cluster with the default health check', ['etcd', 'etcdctl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  beforeAll(async () => {
    etcd = await startEtcd({ members: 3 });
    sidecar = await startEtcdSidecar(etcd.url);
  });

  test('is refused a rolling replacement directly, and has a clean one, leader included, through the sidecar', async () => {
    const [first, second, third] = etcd.members;
    await etcd.ctl.put('kept', 'throughout');
    await etcd.makeLeader(second);
    expect(await replaceMember(sidecar.ctl, second)).toEqual([]);
    expect((await client(etcd.url).call('MemberRemove', { ID: idOf(third) })).details).toBe(UNHEALTHY);
    expect(await replaceMember(sidecar.ctl, third)).toEqual([]);
    // The first member leads by now. Its own sidecar goes down with it, so the last step uses another's.
    await etcd.makeLeader(first);
    const other = await startEtcdSidecar(second.url);
    expect(await replaceMember(other.ctl, first)).toEqual([]);

    for (const member of etcd.members) expect(await member.ctl.value('kept')).toBe('throughout');
    await other.until('its log line', () => other.logs('write')[0]);
    const removals = [sidecar, other].flatMap(({ logs }) => logs('write')).filter(({ change }) => change === 'remove');
    expect(removals.map(({ leader }) => leader?.split('=')[0])).toEqual(['m1', undefined, 'm2']);
    expect(removals[1]).toMatchObject({ refusal: UNHEALTHY, status: 'applied' });
  });

  test("that stays unhealthy gives etcd's own refusal before the deadline, and keeps its leader", async () => {
    const [, second, third] = etcd.members;
    await etcd.makeLeader(second);
    await third.kill();
    const removal = { ID: idOf(second) };
    const direct = await client(etcd.url).call('MemberRemove', removal);
    expect(direct).toMatchObject({ code: 14, details: UNHEALTHY });
    const through = await client(sidecar.url).call('MemberRemove', removal, {}, inMs(4000));
    expect(through).toMatchObject({ code: 14, details: UNHEALTHY });
    const line = await waitFor('its log line', () => sidecar.logs('write').find(({ status }) => status === 'invalid'));
    expect(line.attempts).toBeGreaterThan(1);
    expect(line.unmoved).toBe('too few other members can be reached');
    expect(await etcd.leader()).toBe(second);
  });

  test('lets the removal of a dead member pass the add that it blocks', async () => {
    const api = client(sidecar.url);
    const add = api.call('MemberAdd', await newLearner(), {}, inMs(30_000));
    await api.ok('MemberRemove', { ID: idOf(etcd.members[2]) }, {}, inMs(20_000));
    expect((await add).code).toBe(0);
  });
});
