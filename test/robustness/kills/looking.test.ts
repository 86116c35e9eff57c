// An interrupted release is found although it is not in plain sight.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { command, nowhere, startCommand } from '../../lab/commands.ts';
import {
  freePort,
  jobPath,
  type Nomad,
  program,
  serviceJob,
  startNomad,
  startSidecar,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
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

/** Takes the lock, and once `meanwhile` is done creates the job `web` in each namespace and is killed. */
async function killDeploy(
  { url, token }: Nomad,
  meanwhile = async (): Promise<unknown> => undefined,
  namespaces = ['default'],
) {
  const jobs = namespaces.map((Namespace) => {
    const file = join(tempDir(), 'job.json');
    writeFileSync(file, JSON.stringify({ Job: serviceJob('web', { Namespace, group: { Count: 0 } }) }));
    return file;
  });
  const script =
    'echo started; read go; for job; do "$0" job run -detach -json "$job" || exit; done; echo written; exec cat';
  const flags = ['--atomic', '--lock', 'shop', '--nomad-upstream', url];
  const run = startCommand(['run', ...flags, '--', 'sh', '-c', script, program('nomad'), ...jobs], {
    NOMAD_TOKEN: token,
    TMPDIR: tempDir(),
  });
  await run.until('the lock', () => run.stdout.includes('started'));
  await meanwhile();
  run.child.stdin.write('\n');
  await run.until('its write', () => run.stdout.includes('written'));
  process.kill(-run.pid, 'SIGKILL');
  run.child.stdin.end();
}

suite('a killed deploy is undone', ['namespace', 'nomad'], () => {
  test('by a sidecar that may list, and not read, the record of another', async () => {
    const nomad = await startNomad({ acl: true });
    await nomad.api.ok('PUT', '/v1/namespace/closed', { Name: 'closed' });
    const closed = `/v1/var/specgate/deploys/${'0'.repeat(64)}/journal/1-1-1-1?namespace=closed`;
    await nomad.api.ok('PUT', closed, { Items: { format: '1', name: 'theirs', data: '' } });
    const token = join(tempDir(), 'token');
    writeFileSync(token, await nomad.tokenFor(POLICY));
    await killDeploy(nomad);

    const addresses = ['--nomad-listen', `http://127.0.0.1:${await freePort()}`, '--nomad-upstream', nomad.url];
    const sidecar = await startSidecar(['--recover', '--recover-token-file', token, ...addresses], { env: nowhere() });
    const recovered = await sidecar.until('the recovery', () => sidecar.logs('recovered')[0], 60_000);
    expect(recovered).toMatchObject({ release: 'shop', status: 'undone' });
    expect((await nomad.api.read(jobPath('web'))).Stop).toBe(true);
    expect(sidecar.logs('cannot look for interrupted releases')).not.toEqual([]);
  });

  test('by a sidecar that finds its records in two namespaces at once', async () => {
    const nomad = await startNomad();
    await nomad.api.ok('PUT', '/v1/namespace/second', { Name: 'second' });
    await killDeploy(nomad, undefined, ['default', 'second']);
    const held = async () =>
      JSON.parse((await command(['locks', '--json', '--nomad-upstream', nomad.url])).stdout).locks;
    await waitFor('both locks to expire', async () => (await held()).length === 0, 60_000);

    const addresses = ['--nomad-listen', `http://127.0.0.1:${await freePort()}`, '--nomad-upstream', nomad.url];
    const sidecar = await startSidecar(['--recover', ...addresses], { env: nowhere() });
    const outcome = () => sidecar.logs('cannot recover')[0] ?? sidecar.logs('recovered')[0];
    expect(await sidecar.until('the recovery', outcome, 60_000)).toMatchObject({ status: 'undone' });
    for (const namespace of ['default', 'second'])
      expect((await nomad.api.read(jobPath('web', `?namespace=${namespace}`))).Stop).toBe(true);
  });

  test('by a `recover` that at first saw only its lock', async () => {
    const nomad = await startNomad();
    let recover: ReturnType<typeof startCommand>;
    await killDeploy(nomad, () => {
      recover = startCommand(['recover', 'shop', '--nomad-upstream', nomad.url]);
      return recover.until('it waits', () => recover.stderr.includes('waiting for the lock'));
    });
    expect(await recover.exited, recover.stderr).toBe(0);
    expect((await nomad.api.read(jobPath('web'))).Stop).toBe(true);
  });
});
