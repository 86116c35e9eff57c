// A mod_revision compare under --etcd-scope, with the real etcdctl. Each case first shows what etcd does by itself.
import { createHash } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { api, type Etcd, type EtcdSidecar, startEtcd, startEtcdSidecar, unique, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

suite('a scoped compare', ['etcd', 'etcdctl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  beforeAll(async () => {
    etcd = await startEtcd();
    sidecar = await startEtcdSidecar(etcd.url, ['--etcd-scope', '/other/', '--etcd-scope', '/config/']);
  });

  /** A key that a client has read, and that was then written again with the same value. */
  async function rewritten(prefix = '/config/', ...flags: string[]) {
    const key = unique(`${prefix}key`);
    const revision = await etcd.ctl.put(key, 'old', ...flags);
    await etcd.ctl.put(key, 'old', ...flags);
    return { key, revision, compare: `mod("${key}") = "${revision}"` };
  }
  const idOf = (key: string) => `/config/#${createHash('sha256').update(key).digest('hex').slice(0, 16)}`;
  const logged = (key: string) =>
    waitFor('its log line', () => sidecar.logs('write').find(({ id }) => id === idOf(key)));
  const versionOf = async (key: string) => JSON.parse(await etcd.ctl.ok('get', key, '-wjson')).kvs?.[0].version;

  test('costs one send when it holds', async () => {
    const key = unique('/config/key');
    const revision = await etcd.ctl.put(key, 'old');
    expect(await sidecar.ctl.txn([`mod("${key}") = "${revision}"`], [`put ${key} new`])).toMatch(/^SUCCESS/);
    expect(await logged(key)).toMatchObject({ front: 'etcd', kind: 'key', outcome: 'forwarded', attempts: 1 });
  });

  test('survives a put of the same value', async () => {
    const { key, compare } = await rewritten();
    const success = [`put ${key} new --prev-kv`, `get ${key} --keys-only`];
    expect(await etcd.ctl.txn([compare], success, [`get ${key}`])).toMatch(/^FAILURE/);
    expect(await sidecar.ctl.txn([compare], success, [`get ${key}`])).toBe(`SUCCESS\n\nOK\n${key}\nold\n\n${key}`);
    expect(await etcd.ctl.value(key)).toBe('new');
    expect(await versionOf(key)).toBe(3);
    expect(await logged(key)).toMatchObject({ outcome: 'rebased', status: 'applied', attempts: 2 });
  });

  test('survives a put with the same lease, and guards a delete', async () => {
    const { key, compare } = await rewritten('/config/', '--lease', await etcd.ctl.lease());
    expect(await etcd.ctl.txn([compare], [`del ${key}`])).toMatch(/^FAILURE/);
    expect(await sidecar.ctl.txn([compare], [`del ${key}`])).toBe('SUCCESS\n\n1');
  });

  test('survives a restart of the member', async () => {
    const { key, compare } = await rewritten();
    await sidecar.ctl.value(key);
    await etcd.members[0].restart();
    expect(await etcd.ctl.txn([compare], [`put ${key} new`])).toMatch(/^FAILURE/);
    expect(await sidecar.ctl.txn([compare], [`put ${key} new`])).toMatch(/^SUCCESS/);
  });

  const rivals: [string, (key: string) => Promise<unknown>, string[]][] = [
    ['a new value', (key) => etcd.ctl.put(key, 'theirs'), ['value']],
    ['a new lease', async (key) => etcd.ctl.put(key, 'old', '--lease', await etcd.ctl.lease()), ['lease']],
    ['a delete', (key) => etcd.ctl.ok('del', key), ['create_revision', 'value', 'lease']],
    [
      'a delete and re-create',
      (key) => etcd.ctl.ok('del', key).then(() => etcd.ctl.put(key, 'old')),
      ['create_revision'],
    ],
  ];
  test.each(rivals)('fails on %s, with the reply that etcd gives', async (_, rival, paths) => {
    const { key, compare } = await rewritten();
    await rival(key);
    const direct = await etcd.ctl.txn([compare], [`put ${key} new`], [`get ${key}`]);
    expect(direct).toMatch(/^FAILURE/);
    expect(await sidecar.ctl.txn([compare], [`put ${key} new`], [`get ${key}`])).toBe(direct);
    expect(await etcd.ctl.value(key)).not.toBe('new');
    expect(await logged(key)).toMatchObject({ outcome: 'conflict', paths, attempts: 1 });
  });

  test('has no base in compacted history', async () => {
    const { key, revision, compare } = await rewritten();
    await etcd.ctl.ok('compact', String(revision + 1));
    expect(await sidecar.ctl.txn([compare], [`put ${key} new`])).toBe('FAILURE');
    expect(await logged(key)).toMatchObject({ outcome: 'unknown-base', currentVersion: String(revision + 1) });
  });

  test.each([
    ['at which another key was written', 0],
    ['in the future', 1000],
  ])('has no base at a revision %s', async (_, ahead) => {
    const { key } = await rewritten();
    const revision = (await etcd.ctl.put('/elsewhere', 'x')) + ahead;
    expect(await sidecar.ctl.txn([`mod("${key}") = "${revision}"`], [`put ${key} new`])).toBe('FAILURE');
    expect(await logged(key)).toMatchObject({ outcome: 'unknown-base' });
  });

  test('runs a failure branch that writes exactly once', async () => {
    const { key, compare } = await rewritten();
    const marker = unique('/config/failed');
    expect(await sidecar.ctl.txn([compare], [`put ${key} new`], [`put ${marker} x`])).toMatch(/^FAILURE/);
    expect(await versionOf(marker)).toBe(1);
    expect(await etcd.ctl.value(key)).toBe('old');
  });

  test('leaves a key outside the prefixes to etcd', async () => {
    const { key, compare } = await rewritten('/config');
    expect(await sidecar.ctl.txn([compare], [`put ${key} new`])).toBe('FAILURE');
  });

  test('may write other keys that nobody has written since', async () => {
    const [old, fresh] = [unique('/data/old'), unique('/data/fresh')];
    await etcd.ctl.put(old, 'x');
    const { key, compare } = await rewritten();
    const success = [`put ${key} new`, `del ${old}`, `put ${fresh} mine`];
    expect(await sidecar.ctl.txn([compare], success)).toMatch(/^SUCCESS/);
    expect([await etcd.ctl.value(old), await etcd.ctl.value(fresh)]).toEqual(['', 'mine']);
  });

  test.each(['put', 'del'])("keeps a rival's %s of a key that the compared one stands guard over", async (verb) => {
    const [guard, data] = [unique('/config/guard'), unique('/data/key')];
    await etcd.ctl.put(data, 'old');
    const compare = `mod("${guard}") = "${await etcd.ctl.put(guard, 'same')}"`;
    const theirs = verb === 'put' ? `put ${data} theirs` : `del ${data}`;
    expect(await etcd.ctl.txn([compare], [`put ${guard} same`, theirs])).toMatch(/^SUCCESS/);
    expect(await sidecar.ctl.txn([compare], [`put ${guard} same`, `put ${data} mine`])).toBe('FAILURE');
    expect(await etcd.ctl.value(data)).toBe(verb === 'put' ? 'theirs' : '');
    expect(await logged(guard)).toMatchObject({ outcome: 'conflict', paths: ['success[1]'] });
  });

  test.each(['/config/', '/locks/'])('etcdctl lock still excludes under %s', async (prefix) => {
    const name = unique(`${prefix}lock`);
    const first = sidecar.ctl.start(['lock', name]);
    await first.until('the lock', () => first.stdout);
    const second = sidecar.ctl.start(['lock', name]);
    const keys = async () => (await etcd.ctl.ok('get', '--prefix', '--keys-only', name)).split(/\n+/);
    await waitFor('the second to queue', async () => (await keys()).length === 2);
    // A waiter watches the key before its own, and one that held the lock would have no need to.
    const watchers = async () =>
      /^etcd_debugging_mvcc_watcher_total 1$/m.test((await api(etcd.url).get('/metrics')).text);
    await waitFor('the second to wait', watchers);
    expect(second.stdout).toBe('');
    await first.stop('SIGINT');
    await second.until('the lock to pass on', () => second.stdout);
  });
});
