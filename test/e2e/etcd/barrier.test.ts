// Membership changes on three members whose Raft traffic can be delayed. etcd's 5 s health check is off here.
import { afterEach, beforeAll, expect, test } from 'vitest';
import {
  type Etcd,
  type EtcdMember,
  type EtcdSidecar,
  replaceMember,
  startCollector,
  startEtcd,
  startEtcdSidecar,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { client, idOf, inMs, labelOf, lists, newLearner } from './client.ts';

suite('a membership change', ['etcd', 'etcdctl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  let collector: Awaited<ReturnType<typeof startCollector>>;
  let [slow, leader, third]: EtcdMember[] = [];
  beforeAll(async () => {
    etcd = await startEtcd({ members: 3, relays: true, strict: false });
    // A new member asks its peers in the order of their URLs.
    [slow, leader, third] = etcd.members.toSorted((a, b) => a.peerUrl.localeCompare(b.peerUrl));
    await etcd.makeLeader(leader);
    collector = await startCollector();
    sidecar = await startEtcdSidecar(leader.url, [], { env: collector.env });
  });
  afterEach(async () => {
    for (const member of etcd.members) member.lagMs = 0;
    const { members } = await client(leader.url).ok('MemberList');
    for (const { ID } of members.filter(({ isLearner }) => isLearner))
      await client(sidecar.url).ok('MemberRemove', { ID });
    for (const member of [slow, leader, third]) await member.ctl.ok('get', 'caught-up');
  });
  const hex = (id: string) => BigInt(id).toString(16);
  const logged = (change: string, id: string) =>
    waitFor('its log line', () =>
      sidecar.logs('write').find((line) => line.change === change && line.member === hex(id)),
    );

  test('under peer lag kills the new member directly, and is clean through the sidecar', async () => {
    slow.lagMs = 900;
    await waitFor('the direct failure', async () =>
      (await replaceMember(leader.ctl, third)).includes('start: member count is unequal'),
    );
    expect(await replaceMember(sidecar.ctl, third)).toEqual([]);
  });

  test('is listed by a lagging member before its reply comes', async () => {
    slow.lagMs = 300;
    const through = client(sidecar.url);
    const added = await through.call('MemberAdd', await newLearner());
    const { ID } = added.message.member;
    expect(await lists(slow, ID)).toBe(true);
    expect(added.trailers).toEqual({ 'specgate-outcome': 'forwarded' });
    const { peerURLs } = await newLearner();
    await through.ok('MemberUpdate', { ID, peerURLs });
    expect((await client(slow.url).ok('MemberList')).members).toContainEqual(expect.objectContaining({ ID, peerURLs }));
    await through.ok('MemberRemove', { ID });
    expect(await lists(slow, ID)).toBe(false);
  });

  test('is a success that names the lagging member if the deadline comes first', async () => {
    slow.lagMs = 3000;
    const { code, message, trailers } = await client(sidecar.url).call('MemberAdd', await newLearner(), {}, inMs(2000));
    expect(code).toBe(0);
    expect(trailers['specgate-lagging']).toBe(labelOf(slow));
    const line = await logged('add', message.member.ID);
    expect(line).toMatchObject({ front: 'etcd', kind: 'members', status: 'applied', lagging: [labelOf(slow)] });
    const span = await waitFor('its span', () => collector.spans.find(({ spanId }) => spanId === line.span_id));
    expect(span.attributes['specgate.lagging']).toEqual([labelOf(slow)]);
  });

  test('takes turns with others, which etcd would drop without a reply', async () => {
    slow.lagMs = third.lagMs = 150;
    const updateAll = async (url: string, limitMs: number) => {
      const api = client(url);
      await api.ok('MemberList');
      const updates = [slow, leader, third].map((member) =>
        api.call('MemberUpdate', { ID: idOf(member), peerURLs: [member.peerUrl] }, {}, inMs(limitMs)),
      );
      return (await Promise.all(updates)).map(({ code }) => code);
    };
    expect((await updateAll(leader.url, 1000)).filter((code) => code !== 0)).not.toEqual([]);
    expect(await updateAll(sidecar.url, 30_000)).toEqual([0, 0, 0]);
  });

  test('outlasts the second in which a peer URL hashes to a removed id', async () => {
    const learner = await newLearner();
    const cycle = async (url: string) => {
      const api = client(url);
      const { code, details, message } = await api.call('MemberAdd', learner);
      if (code === 0) await api.ok('MemberRemove', { ID: message.member.ID });
      return code === 0 ? message.member.ID : details;
    };
    await waitFor('the direct failure', async () => (await cycle(leader.url)) === 'etcdserver: member not found');
    await waitFor('a repeated add', async () => (await logged('add', await cycle(sidecar.url))).attempts > 1);
    expect(sidecar.logs('write').filter(({ status }) => status !== 'applied')).toEqual([]);
  });

  test('waits for a learner, which serves no list, and promotes it once it has caught up', async () => {
    const learner = await etcd.prepare();
    const printed = await sidecar.ctl.ok('member', 'add', learner.name, '--learner', '--peer-urls', learner.peerUrl);
    const ID = BigInt(`0x${/^Member +(\w+)/.exec(printed)[1]}`).toString();
    const direct = await client(leader.url).call('MemberPromote', { ID });
    expect(direct.details).toMatch(/in sync with leader/);

    await learner.join(printed);
    learner.lagMs = 300;
    const update = await client(sidecar.url).call('MemberUpdate', { ID: idOf(third), peerURLs: [third.peerUrl] });
    const applied = async ({ url }) => Number((await client(url).ok('Status')).raftAppliedIndex);
    expect(await applied(learner)).toBe(await applied(leader));
    expect(update.trailers).toEqual({ 'specgate-outcome': 'forwarded' });

    await learner.kill();
    // etcd wants a learner to have nine tenths of the log.
    const put = { success: [{ request_put: { key: Buffer.from('filler') } }] };
    const api = client(leader.url);
    await Promise.all(Array.from({ length: 50 }, () => api.ok('Txn', put)));
    const promotion = client(sidecar.url).call('MemberPromote', { ID });
    await waitFor('a refused promotion', () =>
      collector.spans.some(({ name, kind }) => kind === 'client' && name.endsWith('MemberPromote')),
    );
    learner.lagMs = 0;
    await learner.restart();
    expect(await promotion).toMatchObject({ code: 0, details: '' });
    expect(await lists(learner, ID)).toBe(true);
    expect((await logged('promote', ID)).refusal).toBe(direct.details);
    await sidecar.ctl.ok('member', 'remove', learner.id);
    await learner.kill();
  });

  test.each(['SIGKILL', 'SIGSTOP'] as const)('names a member that got %s, and does not wait for it', async (signal) => {
    third.process.child.kill(signal);
    const { code, trailers } = await client(sidecar.url).call('MemberAdd', await newLearner());
    expect(code).toBe(0);
    expect(trailers).toEqual({ 'specgate-outcome': 'forwarded', 'specgate-unreachable': labelOf(third) });
    await third.restart();
  });

  test('that is committed is reported as a success during a shutdown', async () => {
    const stopping = await startEtcdSidecar(leader.url);
    const learner = await newLearner();
    // The member keeps answering its clients, and hears nothing from its peers.
    slow.lagMs = 60_000;
    const reply = client(stopping.url).call('MemberAdd', learner);
    await waitFor('the commit', async () => (await leader.ctl.ok('member', 'list')).includes(learner.peerURLs[0]));
    expect(await stopping.stop()).toBe(0);
    expect(await reply).toMatchObject({ code: 0, trailers: { 'specgate-lagging': labelOf(slow) } });
    slow.lagMs = 0;
    await slow.restart();
  });
});
