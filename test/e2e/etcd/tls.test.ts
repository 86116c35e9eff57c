// TLS on both sides of the etcd front, against members that want client certificates.
import { copyFileSync, readFileSync } from 'node:fs';
import { get } from 'node:https';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { createAuthority, type Etcd, type EtcdSidecar, startEtcd, startEtcdSidecar, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { labelOf } from './client.ts';

suite('the etcd front with TLS', ['etcd', 'etcdctl', 'openssl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  let ctl: EtcdSidecar['ctl'];
  let authority: Awaited<ReturnType<typeof createAuthority>>;
  let ca: string;
  let own: { cert: string; key: string };
  beforeAll(async () => {
    authority = await createAuthority();
    ca = authority.ca;
    own = await authority.issue('/O=lab');
    etcd = await startEtcd({ members: 3, strict: false, tls: { ca, server: own, client: own } });
    const files = ['listen', 'upstream'].flatMap((side) =>
      Object.entries({ ca, ...own }).flatMap(([name, path]) => [`--etcd-${side}-${name}`, path]),
    );
    sidecar = await startEtcdSidecar(etcd.url, [...files, '--etcd-scope', '/config/']);
    ctl = sidecar.ctl.with('--cacert', ca, '--cert', own.cert, '--key', own.key);
  });
  const version = (options: object) =>
    new Promise<string>((resolve, reject) =>
      get(`${sidecar.url}/version`, { ca: readFileSync(ca), agent: false, ...options }, (reply) =>
        resolve(text(reply)),
      ).on('error', reject),
    );

  test('rebases a compare and streams a watch', async () => {
    const revision = await ctl.put('/config/key', 'old');
    await ctl.put('/config/key', 'old');
    const watch = ctl.start(['watch', '/config/key', `--rev=${revision}`]);
    expect(await ctl.txn([`mod("/config/key") = "${revision}"`], ['put /config/key new'])).toMatch(/^SUCCESS/);
    await watch.until('the event', () => watch.stdout.includes('new'));
  });

  test('serves HTTP/1 on the same port, and only to a client with a certificate', async () => {
    const identity = { cert: readFileSync(own.cert), key: readFileSync(own.key) };
    expect(await version({ ...identity, ALPNProtocols: ['h2', 'http/1.1'] })).toContain('etcdserver');
    await expect(version({})).rejects.toThrow();
  });

  test("reaches the other members with the upstream's certificate", async () => {
    const [first, second] = etcd.members;
    await etcd.makeLeader(second);
    await ctl.ok('member', 'remove', second.id);
    const line = await waitFor('its log line', () => sidecar.logs('write').find(({ change }) => change === 'remove'));
    expect([line.leader, line.lagging, line.unreachable]).toEqual([labelOf(first), undefined, undefined]);
  });

  test('shows a rotated certificate on its next side read, and on its next relayed connection', async () => {
    // With auth on, a certificate's common name is the user, so etcd's answers tell which one it saw.
    const lone = await startEtcd({ tls: { ca, server: own, client: own } });
    await lone.enableAuth('/app/');
    const [files, next] = [await authority.issue('/CN=root'), await authority.issue('/CN=app')];
    const flags = Object.entries({ ca, ...files }).flatMap(([name, path]) => [`--etcd-upstream-${name}`, path]);
    const rotating = await startEtcdSidecar(lone.url, [...flags, '--etcd-scope', '/config/']);
    const staleTxn = async () => {
      const revision = await rotating.ctl.put('/config/key', 'old');
      await rotating.ctl.put('/config/key', 'old');
      return rotating.ctl.txn([`mod("/config/key") = "${revision}"`], ['put /config/key new']);
    };
    expect(await staleTxn()).toMatch(/^SUCCESS/);

    copyFileSync(next.cert, files.cert);
    copyFileSync(next.key, files.key);
    // The relay's connection is still root's. The side read is app's, who may not read that key.
    expect(await staleTxn()).toBe('FAILURE');
    await lone.members[0].restart();
    expect((await rotating.ctl.run(['put', '/config/key', 'x'])).stderr).toContain('permission denied');
    expect(await rotating.ctl.ok('put', '/app/key', 'x')).toBe('OK');
  });
});
