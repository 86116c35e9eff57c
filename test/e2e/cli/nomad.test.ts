// How the nomad CLI finds its agent, through `run` and `doctor`; and TLS on the front's listener.
import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { losesUpdates } from '../../../src/fronts/nomad/examine.ts';
import {
  closeLater,
  createJob,
  freePort,
  idleJob,
  type Nomad,
  nomad,
  program,
  scaleJob,
  startNomad,
  startSidecar,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { command, SAVED_ONE } from '../../lab/commands.ts';

suite('a Nomad agent with TLS and ACLs', ['nomad', 'namespace'], () => {
  let agent: Nomad;
  let env: NodeJS.ProcessEnv;
  beforeAll(async () => {
    agent = await startNomad({ tls: true, acl: true });
    const { ca, cert, key } = agent.tls;
    env = {
      NOMAD_ADDR: `${agent.url}/`,
      NOMAD_TOKEN: agent.token,
      NOMAD_CACERT: ca,
      NOMAD_CLIENT_CERT: cert,
      NOMAD_CLIENT_KEY: key,
    };
  });
  const status = (changes: NodeJS.ProcessEnv) => command(['run', program('nomad'), 'status'], { ...env, ...changes });
  const doctor = (args: string[], changes = {}) =>
    command(['doctor', '--nomad-index', 'live', ...args], { ...env, ...changes });

  /** A `job run` whose check-index was taken before a scale to the same count. */
  async function staleRun() {
    const job = idleJob();
    const { JobModifyIndex } = await createJob(agent.api, job);
    await scaleJob(agent.api, job.ID, 1);
    const file = join(tempDir(), 'job.json');
    writeFileSync(file, JSON.stringify({ Job: { ...job, Meta: { release: '2' } } }));
    return ['job', 'run', '-detach', '-json', '-check-index', String(JobModifyIndex), file];
  }

  test('refuses a stale check-index directly, and takes it under `run`', async () => {
    const args = await staleRun();
    expect((await agent.cli.run(args)).stderr).toContain('conflicting job modify index');
    expect(await command(['run', '--', program('nomad'), ...args], env)).toMatchObject({ code: 0, stderr: SAVED_ONE });
  });

  test("does not lend the user's certificate on a port", async () => {
    expect((await command(['run', 'sh', '-c', 'env | grep ^NOMAD_ | sort'], env)).stdout).toMatch(
      /^NOMAD_ADDR=unix:.*\nNOMAD_CLI_SHOW_HINTS=false\nNOMAD_TOKEN=.*\n$/,
    );
  });

  test('is verified as the TLS variables say', async () => {
    const NOMAD_CAPATH = tempDir();
    copyFileSync(agent.tls.ca, join(NOMAD_CAPATH, 'nomad.pem'));
    const codes = [];
    for (const changes of [
      { NOMAD_CACERT: '', NOMAD_CAPATH },
      { NOMAD_TLS_SERVER_NAME: 'server.global.nomad' },
      { NOMAD_CACERT: '', NOMAD_SKIP_VERIFY: 'True' },
      { NOMAD_CACERT: '' },
      { NOMAD_TLS_SERVER_NAME: 'server.mars.nomad' },
    ])
      codes.push((await status(changes)).code);
    expect(codes).toEqual([0, 0, 0, 1, 1]);
  });

  test('is served over https, to clients with a certificate', async () => {
    const own = (part: string) => agent.tls[part].replace('-cli-', '-server-');
    const url = `https://127.0.0.1:${await freePort()}`;
    const files = ['ca', 'cert', 'key'].flatMap((part) => [`--nomad-listen-${part}`, own(part)]);
    await startSidecar(['--nomad-listen', url, ...files], { env });
    const cli = (changes = {}) => nomad(url, { ...env, NOMAD_ADDR: url, ...changes });
    expect((await cli().run(await staleRun())).code).toBe(0);
    expect((await cli({ NOMAD_CLIENT_CERT: '', NOMAD_CLIENT_KEY: '' }).run(['status'])).code).toBe(1);
  });

  test('is examined by `doctor`: its version, and the rights of both tokens', async () => {
    const file = join(tempDir(), 'token');
    const rules = (rights: string) =>
      `namespace "default" {\n variables {\n path "specgate/*" { capabilities = [${rights}] }\n }\n }`;
    const shared = ['--nomad-shared', '--nomad-token-file', file];
    writeFileSync(file, await agent.tokenFor(rules('"read", "write", "destroy"')));
    const good = await doctor(shared);
    expect(good.code, good.stdout).toBe(0);
    expect(good.stdout).toMatch(
      /ok +Nomad 1\.11\.3.*\n +warn +its check-index is not atomic.*\n.*\n +ok +you may read.*\n +ok +the sidecar/,
    );
    expect(await agent.api.read('/v1/vars')).toEqual([]);

    writeFileSync(file, await agent.tokenFor(rules('"read", "write"')));
    const bad = await doctor(shared, { NOMAD_TOKEN: '' });
    expect(bad.code).toBe(1);
    expect(bad.stdout).toMatch(/version is hidden[^]*may not read job history[^]*fail .*--nomad-token-file/);
    expect((await doctor([], { NOMAD_CACERT: '' })).stdout).toMatch(/fail .*\n +fix: .*--nomad-upstream-ca/);
  });

  test("behind a gateway, gets the gateway's name and the login in NOMAD_ADDR", async () => {
    const seen = [];
    const gateway = createServer(({ headers }, response) => response.end('[]') && seen.push(headers));
    closeLater(gateway);
    const port = await freePort();
    await once(gateway.listen(port, '127.0.0.1'), 'listening');
    expect(
      (await command(['run', program('nomad'), 'status'], { NOMAD_ADDR: `http://me:p%40ss@127.0.0.1:${port}/ui` }))
        .code,
    ).toBe(0);
    expect(seen[0]).toMatchObject({ host: `127.0.0.1:${port}`, authorization: `Basic ${btoa('me:p@ss')}` });
  });
});

test.each([
  ['1.7.7', true],
  ['1.11.5', true],
  ['1.11.4+ent', true],
  ['2.0.0', true],
  ['1.10.11+ent', false],
  ['1.11.5+ent', false],
  ['2.0.1', false],
  ['2.1.0-beta.1', false],
])('Nomad %s loses updates: %s', (version, loses) => {
  expect(losesUpdates(version)).toBe(loses);
});
