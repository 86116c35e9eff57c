// How the nomad CLI finds its agent, through `run` and `doctor`; and TLS on the front's listener.
import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { losesUpdates } from '../../../src/fronts/nomad/server-versions.ts';
import {
  closeLater,
  createJob,
  freePort,
  idleJob,
  type Nomad,
  nomad,
  program,
  run,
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
    expect((await command(['run', 'sh', '-c', 'echo "$NOMAD_ADDR $NOMAD_CLI_SHOW_HINTS"'], env)).stdout).toMatch(
      /^unix:.* false\n$/,
    );
  });

  test("is reached with the user's certificates by a script that names it, while another agent is guarded", async () => {
    const script = `NOMAD_ADDR=${agent.url} "$0" status && "$0" status -address=${agent.url}`;
    const args = ['sh', '-c', script, program('nomad')];
    const elsewhere = { ...env, NOMAD_ADDR: 'https://127.0.0.1:1' };
    expect((await run('env', args, { env: elsewhere })).code).toBe(0);
    expect(await command(['run', ...args], elsewhere)).toMatchObject({ code: 0, stderr: '' });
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
      /ok +Nomad 1\.11\.3.*\n +warn +its check-index is not atomic.*\n.*\n +ok +the token may read.*\n(.*\n){2} +ok +the sidecar/,
    );
    expect(await agent.api.read('/v1/vars')).toEqual([]);

    writeFileSync(file, await agent.tokenFor(rules('"read", "write"')));
    const bad = await doctor(shared, { NOMAD_TOKEN: '' });
    expect(bad.code).toBe(1);
    expect(bad.stdout).toMatch(/version is hidden[^]*may not read job history[^]*fail .*\n.*--nomad-token-file/);
    expect((await doctor([], { NOMAD_CACERT: '' })).stdout).toMatch(/fail .*\n +fix: .*--nomad-upstream-ca/);
  });

  /** A gateway's port, and the URL and headers of each request that it got. */
  async function startGateway() {
    const seen = [];
    const gateway = createServer(({ headers, url }, response) => response.end('[]') && seen.push({ ...headers, url }));
    closeLater(gateway);
    const port = await freePort();
    await once(gateway.listen(port, '127.0.0.1'), 'listening');
    return { host: `127.0.0.1:${port}`, seen };
  }

  test.for([
    ['a port', () => []],
    ['a socket', () => ['--nomad-listen', `unix://${tempDir()}/nomad.sock`]],
  ] as const)(
    "behind a gateway, gets the gateway's name and the login in NOMAD_ADDR, through %s",
    async ([, flags]) => {
      const { host, seen } = await startGateway();
      const login = { NOMAD_ADDR: `http://me:p%40ss@${host}/ui` };
      expect((await command(['run', ...flags(), program('nomad'), 'status'], login)).code).toBe(0);
      expect(seen[0]).toMatchObject({ host, authorization: `Basic ${btoa('me:p@ss')}` });
    },
  );

  test('does not get the login that NOMAD_ADDR holds for another agent', async () => {
    const { host, seen } = await startGateway();
    const login = { NOMAD_ADDR: 'http://me:secret@127.0.0.1:1' };
    const args = [program('nomad'), 'status', `-address=http://${host}`];
    await run('env', args, { env: login });
    await command(['run', ...args], login);
    await command(['run', 'env', `NOMAD_ADDR=http://${host}`, program('nomad'), 'status'], login);
    await command(['run', '--nomad-upstream', `http://${host}`, program('nomad'), 'status'], login);
    expect(seen.filter(({ url }) => url.startsWith('/v1/jobs'))).toHaveLength(4);
    expect(seen.filter(({ authorization }) => authorization)).toEqual([]);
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
