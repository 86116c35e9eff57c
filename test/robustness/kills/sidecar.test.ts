import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nowhere, startCommand } from '../../lab/commands.ts';
import { freePort, jobPath, program, serviceJob, startNomad, startSidecar, tempDir } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const POLICY = `namespace "default" {
  capabilities = ["read-job", "submit-job"]
  variables {
    path "specgate/deploys/*" { capabilities = ["read", "write", "destroy"] }
  }
}
namespace "closed" {
  variables {
    path "*" { capabilities = ["list"] }
  }
}`;

suite('a standing sidecar', ['namespace', 'nomad'], () => {
  test('recovers a release although it may list, and not read, the record of another', async () => {
    const nomad = await startNomad({ acl: true });
    await nomad.api.ok('PUT', '/v1/namespace/closed', { Name: 'closed' });
    const closed = `/v1/var/specgate/deploys/${'0'.repeat(64)}/journal/1-1-1-1?namespace=closed`;
    await nomad.api.ok('PUT', closed, { Items: { format: '1', name: 'theirs', data: '' } });
    const dir = tempDir();
    const [job, token] = [join(dir, 'job.json'), join(dir, 'token')];
    writeFileSync(job, JSON.stringify({ Job: serviceJob('web', { group: { Count: 0 } }) }));
    writeFileSync(token, await nomad.tokenFor(POLICY));

    const upstream = ['--nomad-upstream', nomad.url];
    const script = ['sh', '-c', '"$0" job run -detach -json "$1" && echo written && exec cat', program('nomad'), job];
    const run = startCommand(['run', '--atomic', '--lock', 'shop', ...upstream, '--', ...script], {
      NOMAD_TOKEN: nomad.token,
      TMPDIR: dir,
    });
    await run.until('its write', () => run.stdout.includes('written'));
    process.kill(-run.pid, 'SIGKILL');
    run.child.stdin.end();

    const listen = ['--nomad-listen', `http://127.0.0.1:${await freePort()}`];
    const sidecar = await startSidecar(['--recover', '--recover-token-file', token, ...listen, ...upstream], {
      env: nowhere(),
    });
    expect(await sidecar.until('the recovery', () => sidecar.logs('recovered')[0], 60_000)).toMatchObject({
      release: 'shop',
      status: 'undone',
    });
    expect((await nomad.api.read(jobPath('web'))).Stop).toBe(true);
    expect(sidecar.logs('cannot look for interrupted releases')).not.toEqual([]);
  });
});
