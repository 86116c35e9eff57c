// What a newcomer meets before the first deploy works: a wrong address, a weak token, and a gateway that refuses a route.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { command, nowhere } from '../../lab/commands.ts';
import {
  api,
  idleJob,
  must,
  type Nomad,
  program,
  SPECGATE,
  type Swarm,
  startNomad,
  startScriptedUpstream,
  startSwarm,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const UNKNOWN = '11111111-2222-3333-4444-555555555555';

function fileWith(content: string | Buffer) {
  const file = join(tempDir(), 'file');
  writeFileSync(file, content);
  return file;
}

/** What `locks --json` prints while `run` holds the lock. */
async function locksWhileHeld(upstream: string[], env = {}) {
  const inner = [process.execPath, SPECGATE, 'locks', '--json', ...upstream];
  const { stdout } = await command(['run', ...upstream, '--lock', 'caf\u00e9', '--actor', 'ci', '--', ...inner], env);
  return JSON.parse(stdout);
}

suite('a mistyped address', ['namespace', 'docker', 'nomad'], () => {
  test.each([
    ['docker', 'DOCKER_HOST', 'ENOENT'],
    ['nomad', 'NOMAD_ADDR', 'ECONNREFUSED'],
  ] as const)('of %s is named, and no lock is blamed', async (cli, variable, cause) => {
    const env = nowhere();
    const flags = ['--lock', 'shop', '--lock-timeout', '1s'];
    const { code, stderr } = await command(['run', ...flags, '--', program(cli), 'node', 'ls'], env);
    expect(code).toBe(5);
    expect(stderr).not.toContain('waiting for the lock');
    expect(stderr.split('\n')[0]).toContain(`cannot reach the upstream at ${env[variable]} (${cause}); trying again`);
  });

  test('of a web server is not reported as a syntax error', async () => {
    const web = await startScriptedUpstream((_request, response) => void response.end('<html>'));
    const { code, stderr } = await command([
      'run',
      '--nomad-upstream',
      web.host,
      '--lock',
      'shop',
      '--lock-timeout',
      '0',
      '--',
      'true',
    ]);
    expect([code, stderr]).toEqual([5, expect.stringContaining('does not answer in JSON')]);
  });
});

suite('serve', ['namespace'], () => {
  test.each([
    ['is empty', '\n'],
    ['Secret ID and nothing else', `NOMAD_TOKEN=${UNKNOWN}`],
    ['as UTF-8', Buffer.from(`\ufeff${UNKNOWN}\r\n`, 'utf16le')],
  ])('refuses a --recover-token-file with: %s', async (words, content) => {
    const { code, stderr } = await command(['serve', '--recover', '--recover-token-file', fileWith(content)]);
    expect([code, stderr]).toEqual([2, expect.stringContaining(words)]);
    expect(stderr).not.toContain(UNKNOWN);
  });
});

suite('doctor on Nomad', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ acl: true });
    await nomad.api.ok('PUT', '/v1/namespace/store', { Name: 'store' });
  });
  const doctor = (NOMAD_TOKEN: string, env = {}, ...args: string[]) =>
    command(['doctor', '--nomad-upstream', nomad.url, ...args], { NOMAD_TOKEN, ...env });

  test.each([UNKNOWN, 'not-a-token'])('fails on the token %s, and blames nothing else', async (token) => {
    const { code, stdout } = await doctor(token);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/^nomad: .*\n +fail +the token is not valid.*\n.*\ntel/)]);
    expect(stdout).not.toContain(token);
  });

  test.each(['--nomad-token-file', '--recover-token-file'])('fails on an unknown token in %s', async (flag) => {
    const { code, stdout } = await doctor(nomad.token, {}, flag, fileWith(`\ufeff${UNKNOWN}\r\n`));
    expect([code, stdout]).toEqual([1, expect.stringMatching(new RegExp(`${flag}[^]*is not valid`))]);
  });

  test('fails on a mistyped namespace, and only warns without a token', async () => {
    const mistyped = await doctor(nomad.token, { NOMAD_NAMESPACE: 'stroe' });
    expect([mistyped.code, mistyped.stdout]).toEqual([1, expect.stringContaining('there is no namespace "stroe"')]);
    const anonymous = await doctor('');
    expect([anonymous.code, anonymous.stdout]).toEqual([0, expect.stringMatching(/warn +a caller with no token/)]);
  });

  test('names the one right that a token lacks', async () => {
    const variables = 'variables {\n path "specgate/*" { capabilities = ["read", "write"] }\n }';
    const { code, stdout } = await doctor(
      await nomad.tokenFor(`namespace "default" {\n policy = "read"\n ${variables}\n }`),
    );
    expect(code).toBe(1);
    expect(stdout.match(/(?<=it lacks ).*/g)).toEqual(['submit-job', 'destroy on the variables specgate/deploys/*']);
  });

  test.each(['default', 'store'])('prints one policy, with which a deploy to %s works', async (Namespace) => {
    const weak = await doctor(
      await nomad.tokenFor(`namespace "${Namespace}" { capabilities = ["read-job", "submit-job"] }`),
    );
    expect([weak.code, weak.stdout]).toEqual([1, expect.stringMatching(/fail +the token may not take deploy locks/)]);
    const pasted = weak.stdout.match(/^nomad acl policy apply[^]*?^nomad acl token create.*/gm);
    expect(pasted).toHaveLength(1);
    const PATH = `${dirname(program('nomad'))}:${process.env.PATH}`;
    const created = await must('sh', ['-ec', pasted[0]], {
      env: { PATH, NOMAD_ADDR: nomad.url, NOMAD_TOKEN: nomad.token },
    });
    const [, NOMAD_TOKEN] = /Secret ID += (\S+)/.exec(created);

    const stored = () =>
      Promise.all(['vars', 'jobs', 'evaluations'].map((kind) => nomad.api.read(`/v1/${kind}?namespace=${Namespace}`)));
    const good = await doctor(NOMAD_TOKEN);
    expect([good.code, good.stdout]).toEqual([0, expect.not.stringMatching(/warn|fail/)]);
    expect(await stored()).toEqual([[], [], []]);

    const job = { ...idleJob(), Namespace };
    job.TaskGroups[0].Count = 0;
    const deploy = [program('nomad'), 'job', 'run', '-json', fileWith(JSON.stringify({ Job: job }))];
    const result = await command(['run', '--atomic', '--lock', 'shop', '--', ...deploy], {
      NOMAD_ADDR: nomad.url,
      NOMAD_TOKEN,
    });
    expect(result.code, result.stderr).toBe(0);
  });

  test('`locks --json` names the namespace', async () => {
    const { locks } = await locksWhileHeld(['--nomad-upstream', nomad.url], { NOMAD_TOKEN: nomad.token });
    expect(locks).toEqual([
      { cluster: 'Nomad', name: 'caf\u00e9', namespace: 'default', actor: 'ci', since: expect.any(String) },
    ]);
  });
});

suite('doctor on Swarm', ['swarm'], () => {
  let swarm: Swarm;
  beforeAll(async () => {
    swarm = await startSwarm();
  });

  test('passes a manager, and stores nothing', async () => {
    const { code, stdout } = await command(['doctor', '--docker-upstream', swarm.host]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/ok +you may deploy services, take deploy locks/)]);
    expect([await swarm.api.read('/configs'), await swarm.api.read('/services')]).toEqual([[], []]);
  });

  test('names the routes that a gateway refuses', async () => {
    const gateway = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (method !== 'GET' && url.includes('/configs')) return void response.writeHead(403).end('Forbidden');
      const reply = await api(swarm.host).send(method, url, body || undefined, headers);
      response.writeHead(reply.status).end(reply.text);
    });
    const { code, stdout } = await command(['doctor', '--docker-upstream', gateway.host]);
    expect(code).toBe(1);
    expect(stdout).toContain('refused here: POST /configs/create, POST /configs/{id}/update, DELETE /configs/{id}\n');
  });

  test('`locks --json` lists the holder, and then nothing', async () => {
    const upstream = ['--docker-upstream', swarm.host];
    const lock = { cluster: 'Swarm', name: 'caf\u00e9', actor: 'ci', since: expect.stringMatching(/^\d{4}-.*Z$/) };
    expect(await locksWhileHeld(upstream)).toEqual({ format: 1, locks: [lock] });
    const { code, stdout, stderr } = await command(['locks', '--json', ...upstream]);
    expect([code, JSON.parse(stdout), stderr]).toEqual([0, { format: 1, locks: [] }, '']);
  });
});
