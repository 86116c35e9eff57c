// TLS on both sides of the etcd front, against members that want client certificates.
import { readFileSync } from 'node:fs';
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
  let ca: string;
  let own: { cert: string; key: string };
  beforeAll(async () => {
    const authority = await createAuthority();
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
});
