// Reaching a real manager: its streams, TLS on both sides, grpcurl, following it, and its absence.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { credentials } from '@grpc/grpc-js';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  ANY_CERTIFICATE,
  api,
  type Control,
  control,
  controlServiceSpec,
  createService,
  freePort,
  grpcFrame,
  must,
  program,
  ROOT,
  rawGrpc,
  run,
  runningTasks,
  type Swarm,
  type SwarmkitSidecar,
  serviceSpec,
  startSidecar,
  startSwarm,
  startSwarmkitSidecar,
  tempDir,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { field } from '../../lab/swarmkit-store.ts';

suite('a real manager', ['swarm', 'grpcurl', 'openssl'], () => {
  let swarm: Swarm;
  let direct: Control;
  let sidecar: SwarmkitSidecar;
  let admin: ReturnType<typeof api>;
  const followed = (of: SwarmkitSidecar, times = 1) =>
    of.until('it to follow', () => of.logs('following').length >= times);
  const outcome = async (via: Control, read) => (await via.write('Service', read)).trailers['specgate-outcome'];

  async function expectGuarded(via: Control) {
    const read = await via.createService();
    await direct.edit('Service', read.id);
    expect(await outcome(via, read)).toBe('rebased');
  }

  beforeAll(async () => {
    swarm = await startSwarm();
    direct = control(`unix://${swarm.controlSocket}`);
    admin = api(`http://127.0.0.1:${await freePort()}`);
    sidecar = await startSwarmkitSidecar(direct.url, ['--log-level', 'debug', '--admin-listen', admin.url]);
  });

  test('grpcurl reads, is rebased and sees the outcome', async () => {
    const grpcurl = (url: string, method: string, request: object, ...flags: string[]) => {
      const schema = ['-import-path', join(ROOT, 'proto'), '-proto', 'swarmkit/control.proto'];
      const call = ['-d', JSON.stringify(request), url, `docker.swarmkit.v1.Control/${method}`];
      return run(program('grpcurl'), ['-insecure', ...schema, ...flags, ...call]);
    };
    const { id } = await direct.createService();
    const { meta, spec } = JSON.parse((await grpcurl(sidecar.url, 'GetService', { id })).stdout).object;
    await direct.edit('Service', id);
    const request = { id, version: meta.version, spec };
    expect((await grpcurl(direct.url, 'UpdateService', request)).stderr).toContain('update out of sequence');
    // What swarmctl sends.
    const authority = encodeURIComponent(sidecar.socket);
    const written = await grpcurl(sidecar.url, 'UpdateService', request, '-v', '-authority', authority);
    expect([written.code, written.stdout]).toEqual([0, expect.stringContaining('specgate-outcome: rebased')]);
  });

  test("a service's logs stream through as they are written", async () => {
    const spec = serviceSpec(unique('talker'), { replicas: 1 });
    spec.TaskTemplate.ContainerSpec.Command = ['sh', '-c', 'while :; do echo tick; sleep 0.1; done'];
    const { ID } = await createService(swarm.api, spec);
    await runningTasks(swarm.api, ID);
    const logs = (await rawGrpc(sidecar.url)).open('/docker.swarmkit.v1.Logs/SubscribeLogs');
    logs.stream.end(grpcFrame(Buffer.concat([field(1, field(1, ID)), field(2, field(2, 1))])));
    const ticks = () => logs.body().toString().split('tick').length;
    const first = await waitFor('a line', () => ticks() > 1 && ticks());
    await waitFor('more lines', () => ticks() > first + 1);
    expect(logs.stream.closed).toBe(false);
    await swarm.api.ok('DELETE', `/services/${ID}`);
  });

  test('a list past 4 MiB arrives whole, and gives bases to its end', async () => {
    const own = await startSwarmkitSidecar(direct.url, ['--follow', 'off']);
    const prefix = unique('large');
    for (let i = 0; i < 5; i++)
      await direct.createService(
        controlServiceSpec({ annotations: { name: `${prefix}-${i}`, labels: { big: 'x'.repeat(9e5) } } }),
      );
    const large = (await own.control.ok('ListServices')).objects.filter(({ spec }) =>
      spec.annotations.name.startsWith(prefix),
    );
    expect(large).toHaveLength(5);
    const shrink = (spec) => delete spec.annotations.labels.big;
    await direct.edit('Service', large[4].id, shrink);
    expect((await own.control.write('Service', large[4])).trailers['specgate-paths']).toBe('annotations.labels.big');
    for (const { id } of large) await swarm.api.ok('DELETE', `/services/${id}`);
  });

  describe('TLS', () => {
    const file = (name: string) => join(swarm.dir, 'data/swarm/certificates', name);
    const [cert, key, ca] = ['swarm-node.crt', 'swarm-node.key', 'swarm-root-ca.crt'];
    const manager = (side: string) =>
      Object.entries({ cert, key, ca }).flatMap(([flag, name]) => [`--swarmkit-${side}-${flag}`, file(name)]);

    test('is not required by a listener that was given no certificate', () =>
      expectGuarded(control(sidecar.url, credentials.createInsecure())));

    test("reaches port 2377 with the manager's files as Docker wrote them", async () => {
      expect(readFileSync(file(key), 'utf8')).toMatch(/^kek-version:/m);
      const node = join(tempDir(), 'node');
      writeFileSync(node, `#!/bin/sh\nexec nsenter ${swarm.nsenter.join(' ')} '${process.execPath}' "$@"\n`, {
        mode: 0o755,
      });
      await expectGuarded((await startSwarmkitSidecar('tcp://127.0.0.1:2377', manager('upstream'), { node })).control);
      const unverified = await startSwarmkitSidecar('tcp://127.0.0.1:2377', ['--follow', 'off'], { node });
      expect(await unverified.control.call('ListNodes')).toMatchObject({
        code: 14,
        details: expect.stringMatching(/cannot reach.*(CERT|VERIFY)/),
      });
    });

    test('on the listener admits only clients that its CA signed', async () => {
      const url = `tcp://127.0.0.1:${await freePort()}`;
      await startSidecar(['--swarmkit-listen', url, '--swarmkit-upstream', direct.url, ...manager('listen')]);
      const pem = (name: string) => Buffer.from(readFileSync(file(name), 'utf8').replace(/^[\w-]+:.*\n\n?/gm, ''));
      const name = { 'grpc.ssl_target_name_override': 'swarm-manager' };
      await expectGuarded(control(url, credentials.createSsl(pem(ca), pem(key), pem(cert)), name));
      for (const security of [ANY_CERTIFICATE, credentials.createInsecure()])
        expect((await control(url, security, name).call('ListNodes')).code).toBe(14);
    });

    test('on the socket is checked against a CA once one is given, and against the new one once that is rotated', async () => {
      await expectGuarded((await startSwarmkitSidecar(direct.url, ['--swarmkit-upstream-ca', file(ca)])).control);
      const other = join(tempDir(), 'other.pem');
      await must(program('openssl'), [
        ...'req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout /dev/null -out'.split(' '),
        other,
      ]);
      const wary = await startSwarmkitSidecar(direct.url, ['--swarmkit-upstream-ca', other, '--log-level', 'debug']);
      expect((await wary.control.call('ListNodes')).code).toBe(14);
      expect((await wary.until('a try', () => wary.logs('not following')[0])).cause).toMatch(/certificate/);
      copyFileSync(file(ca), other);
      await expectGuarded(wary.control);
    });
  });

  test('a version read elsewhere is known from the lists at start and from events, unless following is off', async () => {
    const seeded = await direct.createService();
    const [on, off] = await Promise.all([
      startSwarmkitSidecar(direct.url, ['--log-level', 'debug']),
      startSwarmkitSidecar(direct.url, ['--follow', 'off']),
    ]);
    await followed(on);
    const [live, node] = [await direct.createService(), await direct.edit('Node', swarm.nodeId)];
    for (const read of [seeded, live]) {
      await direct.edit('Service', read.id);
      expect(await outcome(off.control, read)).toBe('unknown-base');
      await waitFor('the base', async () => (await outcome(on.control, read)) === 'rebased');
    }
    await direct.edit('Node', swarm.nodeId);
    await waitFor("the node's base", async () => (await on.control.write('Node', node)).code === 0);
  });

  test('that goes away gives UNAVAILABLE with the cause, and is guarded and followed again when it returns', async () => {
    await followed(sidecar);
    expect((await admin.get('/readyz')).status).toBe(200);
    const read = await sidecar.control.createService();
    const watch = sidecar.control.stream('Watch', { entries: [{ kind: 'node', action: 2 }] });
    await waitFor('the watch to start', () => watch.messages.length);
    await swarm.restart(async () => {
      expect(await watch.result).toMatchObject({ code: 14, details: expect.stringContaining('lost the connection') });
      const gone = { code: 14, details: `specgate: cannot reach the upstream at ${direct.url} (ECONNREFUSED)` };
      expect(await sidecar.control.call('ListNodes')).toMatchObject(gone);
      expect(await sidecar.control.write('Service', read)).toMatchObject(gone);
      expect(await admin.get('/readyz')).toMatchObject({ status: 503, text: expect.stringContaining('ECONNREFUSED') });
    });
    await waitFor('the manager', () => direct.edit('Service', read.id));
    expect(await outcome(sidecar.control, read)).toBe('rebased');
    await followed(sidecar, 2);
  });

  test('that has left the swarm takes its socket with it, which the log does not report', async () => {
    await swarm.api.ok('POST', '/swarm/leave?force=true');
    const own = await startSwarmkitSidecar(direct.url);
    expect(await own.control.call('ListNodes')).toMatchObject({ code: 14, details: expect.stringContaining('ENOENT') });
    await swarm.api.ok('POST', '/swarm/init', { ListenAddr: '127.0.0.1:2377', AdvertiseAddr: '127.0.0.1' });
    await waitFor('the manager', () => direct.ok('ListNodes'));
    expect((await own.control.call('ListNodes')).code).toBe(0);
    expect(own.stderr.trim().split('\n')).toHaveLength(1);
  });
});
