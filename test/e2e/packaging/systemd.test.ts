// deploy/specgate.service. No systemd runs in the lab, so its tools judge the unit and the test runs its command.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  api,
  freePort,
  must,
  program,
  ROOT,
  run,
  SPECGATE,
  startSidecar,
  startSwarm,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { expectGuards } from '../../lab/expect-guards.ts';

const UNIT = join(ROOT, 'deploy/specgate.service');

suite('the systemd unit', ['systemd-analyze'], () => {
  test('passes systemd-analyze verify without a warning, once specgate is installed', async () => {
    const root = tempDir();
    for (const folder of ['usr/local/bin', 'etc/systemd/system']) mkdirSync(join(root, folder), { recursive: true });
    copyFileSync(UNIT, join(root, 'etc/systemd/system/specgate.service'));
    copyFileSync(join(ROOT, 'deploy/specgate.socket'), join(root, 'etc/systemd/system/specgate.socket'));
    writeFileSync(join(root, 'etc/systemd/system/sysinit.target'), '[Unit]\nDefaultDependencies=no\n');
    const verify = () =>
      run(program('systemd-analyze'), ['verify', '--root', root, 'specgate.service', 'specgate.socket']);

    expect((await verify()).stderr).toContain('specgate is not executable');
    copyFileSync(SPECGATE, join(root, 'usr/local/bin/specgate'));
    expect(await verify()).toEqual({ code: 0, stdout: '', stderr: '' });
  });

  test('has an exposure of at most 2 out of 10', async () => {
    const report = await must(program('systemd-analyze'), ['security', '--offline=true', '--threshold=20', UNIT]);
    expect(report).toContain('Overall exposure level');
  });
});

suite("the systemd unit's settings", ['swarm'], () => {
  test('guard a Swarm', async () => {
    const swarm = await startSwarm();
    const port = await freePort();
    const unit = readFileSync(UNIT, 'utf8').replaceAll('/run/', `${swarm.dir}/`).replace(':9470', `:${port}`);
    const env = Object.fromEntries([...unit.matchAll(/^Environment=(\w+)=(.*)/gm)].map((match) => match.slice(1)));
    expect(unit).toContain('\nExecStart=specgate serve\n');
    await startSidecar([], { env });
    expect((await api(`http://127.0.0.1:${port}`).get('/readyz')).status).toBe(200);
    await expectGuards(swarm, `unix://${swarm.dir}/specgate/docker.sock`);
  });
});
