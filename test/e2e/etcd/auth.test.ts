// Recent releases of etcd check the caller's token in Status and MemberList. The lab's does not, so a gate before one
// member makes that member check it first, in a call where it does.
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import {
  closeLater,
  type Etcd,
  type EtcdMember,
  type EtcdSidecar,
  freePort,
  grpcFrame,
  rawGrpc,
  startEtcd,
  startEtcdSidecar,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { client, newLearner } from './client.ts';

async function putBehindGate(member: EtcdMember) {
  const inner = `http://127.0.0.1:${await freePort()}`;
  await member.kill();
  member.launch([`--listen-client-urls=${inner}`]);
  await member.ready();
  const raw = await rawGrpc(inner, { tls: false });
  const answer = async (stream, { ':path': path, token }: IncomingHttpHeaders) => {
    const request = await buffer(stream.on('error', () => {})).catch(() => undefined);
    const credentials = token ? { token: String(token) } : {};
    const check = await raw.send('/etcdserverpb.Maintenance/Hash', grpcFrame(''), credentials);
    const { code, details, body } = check.code ? check : await raw.send(path, request, credentials);
    if (stream.destroyed) return;
    stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': code, 'grpc-message': details })).end(body);
  };
  const gate = createServer().on('stream', (stream, headers) => void answer(stream, headers));
  closeLater(gate);
  await once(gate.listen(Number(new URL(member.url).port), '127.0.0.1'), 'listening');
  return inner;
}

suite('a member that shows its status only to a user', ['etcd', 'etcdctl', 'namespace'], () => {
  let etcd: Etcd;
  let sidecar: EtcdSidecar;
  let gated: EtcdMember;
  let behindGate: string;
  beforeAll(async () => {
    etcd = await startEtcd({ members: 3, relays: true, strict: false });
    gated = etcd.members[2];
    await etcd.makeLeader(etcd.members[0]);
    await etcd.enableAuth('/app/');
    [behindGate, sidecar] = await Promise.all([putBehindGate(gated), startEtcdSidecar(etcd.url)]);
  });

  test('gets a warning from `doctor`, and no ok', async () => {
    const { code, stdout } = await waitFor('auth on that member', async () => {
      const { code: refused } = await client(gated.url).call('Status');
      return refused && command(['doctor', '--etcd-upstream', gated.url]);
    });
    expect(code).toBe(0);
    expect(stdout).toMatch(/^etcd: .*\n +warn +its leader and members were not checked.*\n +fix: .*\ntelemetry/);
  });

  test("is waited for while it lags too far to know the caller's token", async () => {
    gated.lagMs = 3000;
    const { peerURLs } = await newLearner();
    await sidecar.ctl
      .with('--user=root:root-password')
      .ok('member', 'add', 'new', '--learner', '--peer-urls', peerURLs[0]);
    expect((await client(behindGate).ok('MemberList')).members).toContainEqual(expect.objectContaining({ peerURLs }));
    const line = await waitFor('its log line', () => sidecar.logs('write')[0]);
    expect([line.status, line.unreachable, line.lagging]).toEqual(['applied', undefined, undefined]);
  });
});
