// The deploy lock on Nomad, `specgate locks`, and the rights that a whole deploy needs.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import {
  createJob,
  deployed,
  jobPath,
  type Nomad,
  program,
  start,
  startNomad,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { jobFile } from '../../../lab/nomad-files.ts';
import { suite } from '../../../lab/suite.ts';
import {
  cliEnv,
  crashing,
  deploy,
  expectEnd,
  jobRun,
  pause,
  release,
  releasesRunning,
  startDeploy,
  startGateway,
  startSpecgate,
} from './deploying.ts';
import { leftovers, pathOf } from './recording.ts';

const IDLE = { group: { Count: 0 } };

suite('the deploy lock on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  const locks = (...args: string[]) => startSpecgate(nomad, ['locks', ...args]).result();
  async function hold(name: string, rest: string[] = [], env = {}) {
    const step = pause();
    const run = startDeploy(nomad, ['--lock', name], [step.line, ...rest], env);
    await step.reached(run);
    return Object.assign(run, { resume: step.resume });
  }

  test('pipelines at once leave a mixed release directly, and never under the lock', { timeout: 240_000 }, async () => {
    const ids = [unique('web'), unique('worker')];
    const script = (name: string, between: string) => [
      jobRun(release(ids[0], name)),
      between,
      jobRun(release(ids[1], name)),
    ];
    const runningNow = async () => (await Promise.all(ids.map((id) => releasesRunning(nomad, id)))).flat();

    const slow = pause();
    const direct = (lines: string[]) => start('sh', ['-ec', lines.join('\n')], { env: cliEnv(nomad) });
    const overtaken = direct(script('a', slow.line));
    await slow.reached(overtaken);
    expect(await direct(script('b', ':')).exited).toBe(0);
    await slow.resume();
    expect(await overtaken.exited).toBe(0);
    await Promise.all(ids.map((id) => deployed(nomad.api, id, 1)));
    await expect.poll(runningNow, { timeout: 30_000 }).toEqual(['b', 'a']);

    for (const round of [1, 2]) {
      const log = jobFile('', 'log');
      const names = ['a', 'b', 'c', 'd'].map((name) => `${name}${round}`);
      const note = (name: string) => `echo ${name} >>${log}`;
      const results = await Promise.all(
        names.map((name) =>
          deploy(nomad, ['--atomic', '--lock', 'shop'], [note(name), ...script(name, ':'), note(name)]),
        ),
      );
      for (const result of results) expectEnd(result, 0, 'the deploy succeeded');
      const order = readFileSync(log, 'utf8');
      expect(order).toMatch(/^(?:(\w+\n)\1){4}$/);
      const last = order.trim().split('\n').at(-1);
      expect(await runningNow()).toEqual([last, last]);
    }
    expect(await leftovers(nomad)).toEqual([]);
  });

  test('a killed holder blocks for under 30 s, and a suspended one loses its lock and writes nothing', async () => {
    const id = unique('late');
    const [killed, forgotten, suspended] = await Promise.all([
      hold('killed'),
      hold('forgotten'),
      hold('suspended', [`"$NOMAD" var put late a=b || echo refused`, jobRun(release(id, 'late', IDLE))]),
    ]);
    const next = ['killed', 'suspended'].map((name) => startDeploy(nomad, ['--lock', name], ['true']));
    for (const run of next) await run.says('it is held by');
    suspended.child.kill('SIGSTOP');
    const killedAt = performance.now();
    for (const { pid } of [forgotten, killed]) process.kill(-pid, 'SIGKILL');
    await Promise.all([killed, forgotten].map(({ resume }) => resume()));

    expect(await next[0].exited).toBe(0);
    expect(performance.now() - killedAt).toBeLessThan(30_000);
    expect(await next[1].exited).toBe(0);
    await suspended.resume();
    suspended.child.kill('SIGCONT');
    const result = await suspended.result();
    expectEnd(result, 5, 'the deploy lock "suspended" was lost; the write was not sent');
    expect(result.stdout).toContain('refused');
    expect((await nomad.api.get(jobPath(id))).status).toBe(404);

    // Nomad frees a dead holder's lock but keeps its variable, which is no lock, and goes with the next deploy.
    await waitFor('the lock to expire', async () => !(await nomad.api.read(`/v1/var/${pathOf('forgotten')}`)).Lock);
    expect(await leftovers(nomad)).toEqual([pathOf('forgotten')]);
    expectEnd(await locks(), 0, 'no deploy lock is held');
    expect((await deploy(nomad, ['--lock', 'forgotten', '--lock-timeout', '0'], ['true'])).code).toBe(0);
    expect(await leftovers(nomad)).toEqual([]);
  });

  test('`locks` names the holder of a lock with any name, and `locks release` takes it away', async () => {
    const name = 'feature/Ünï "x" ../?a=b&c#%2F $(id)';
    const others = ['specgate/locks/1', 'specgate/notes/1'];
    for (const path of others) await nomad.api.ok('PUT', `/v1/var/${path}`, { Items: { format: '1' } });
    const before = await nomad.api.read('/v1/vars');
    const id = unique('web');
    const holder = await hold(name, [jobRun(release(id, 'late', IDLE))], {
      GITHUB_RUN_ID: '7',
      GITHUB_REPOSITORY: 'a/shop',
    });
    const { Items, Lock } = await nomad.api.read(`/v1/var/${pathOf(name)}`);
    expect(Items).toEqual({
      format: '1',
      name,
      holder: Lock.ID,
      actor: 'a/shop run 7',
      since: expect.stringMatching(/^\d{4}-.*Z$/),
    });

    const [listed, refused] = await Promise.all([
      locks(),
      deploy(nomad, ['--lock', name, '--lock-timeout', '0'], ['echo started']),
    ]);
    expect(listed.stdout).toBe(
      `Nomad  ${JSON.stringify(name)}  held by a/shop run 7 since ${Items.since.slice(0, 19)}Z\n`,
    );
    expectEnd(refused, 5, 'it is held by a/shop run 7');
    expect(refused.stdout).toBe('');

    expect(await locks('release', name)).toMatchObject({ code: 0, stdout: expect.stringContaining('released') });
    await holder.says('lost the lock');
    await holder.resume();
    expectEnd(await holder.result(), 5, 'the write was not sent');
    expect((await nomad.api.get(jobPath(id))).status).toBe(404);
    expect(await nomad.api.read('/v1/vars')).toEqual(before);
    for (const path of others) await nomad.api.ok('DELETE', `/v1/var/${path}`);
  });

  test("sends the CLI's login, and recognises its own lock when the grant was lost", async () => {
    let grants = 0;
    const gateway = await startGateway(nomad, ({ url, headers }, pass) => {
      if (headers.authorization !== `Basic ${btoa('ci:p@ss')}`) return 401;
      return url.includes('lock-acquire') && ++grants === 1 && pass().then(() => 'lose');
    });
    const lock = (url: string, env = {}) => deploy({ url }, ['--lock', 'shop'], ['true'], env);
    const result = await lock(gateway.url, { NOMAD_HTTP_AUTH: 'ci:p@ss' });
    expect([result.code, grants]).toEqual([0, 2]);
    expect((await lock(gateway.url.replace('://', '://ci:p%40ss@'))).code).toBe(0);
    expectEnd(await lock(gateway.url), 5, 'Nomad answered 401');
    expect(await leftovers(nomad)).toEqual([]);
  });

  test('takes the lock where -address and -region say, and fails in a region that is not there', async () => {
    const command = (flag: string) =>
      startSpecgate(nomad, ['run', '--lock', 'shop', '--', program('nomad'), 'status', flag]).result();
    expect((await command(`-address=${nomad.url}`)).code).toBe(0);
    expectEnd(await command('-region=mars'), 5, 'No path to region');
  });
});

suite('a whole deploy with ACLs and TLS', ['root', 'nomad'], () => {
  let nomad: Nomad;
  // The least that a whole deploy needs.
  const policy = `namespace "shop" {
    capabilities = ["read-job", "submit-job"]
    variables {
      path "specgate/deploys/*" { capabilities = ["read", "write", "destroy"] }
    }
  }`;
  beforeAll(async () => {
    nomad = await startNomad({ client: true, acl: true, tls: true });
    await nomad.api.ok('PUT', '/v1/namespace/shop', { Name: 'shop' });
  });

  const as = async (rules: string) => ({ ...nomad, token: await nomad.tokenFor(rules) });
  const SHOP = { NOMAD_NAMESPACE: 'shop' };

  test('the least policy is enough, with the token and namespace given as flags or as variables', async () => {
    const caller = await as(policy);
    const [id, added] = [unique('web'), unique('added')];
    const file = jobFile(JSON.stringify({ Job: release(id, 'old') }), 'job.json');
    const cli = [
      program('nomad'),
      'job',
      'run',
      '-detach',
      '-namespace',
      'shop',
      `--token=${caller.token}`,
      '-json',
      file,
    ];
    const first = startSpecgate({ ...nomad, token: undefined }, ['run', '--atomic', '--lock', 'shop', '--', ...cli]);
    expectEnd(await first.result(), 0, `deployed: shop/${id}`);

    const step = pause();
    const run = startDeploy(
      caller,
      ['--atomic', '--lock', 'shop'],
      [jobRun(release(added, 'new', IDLE)), jobRun(crashing(id)), step.line],
      SHOP,
    );
    await step.reached(run);
    expect((await startSpecgate(caller, ['locks'], SHOP).result()).stdout).toContain('"shop"  held by');
    await step.resume();
    expectEnd(await run.result(), 3, `put back: shop/${id}`);
    expect(run.stderr).toContain(`created it: shop/${added}`);
    expect(run.stderr).not.toContain(caller.token);

    const holding = pause();
    const holder = startDeploy(caller, ['--lock', 'shop'], [holding.line], SHOP);
    await holding.reached(holder);
    expect((await startSpecgate(caller, ['locks', 'release', 'shop'], SHOP).result()).code).toBe(0);
    await holding.resume();
    expectEnd(await holder.result(), 5, 'the lock was lost');
    expect(await leftovers(nomad)).toEqual([]);
  });

  test('says which capability is missing, and writes no job without it', async () => {
    const id = unique('web');
    const without = async (capability: string) => {
      const caller = await as(policy.replace(`"${capability}"`, capability === 'read-job' ? '"list-jobs"' : '"list"'));
      return deploy(caller, ['--atomic', '--lock', capability], [jobRun(release(id, 'new', IDLE))], SHOP);
    };
    for (const capability of ['read', 'write', 'destroy']) {
      const needs = `needs the capability "${capability}" on the variables specgate/deploys/* in namespace "shop"`;
      expectEnd(await without(capability), 5, needs);
    }
    expectEnd(await without('read-job'), 1, /needs the capability "read-job" in namespace\s+"shop"/);
    expect((await nomad.api.get(jobPath(id, '?namespace=shop'))).status).toBe(404);
    expect(await leftovers(nomad)).toEqual([]);
  });

  test('waits and undoes with the token and namespace of the request, not of the environment', async () => {
    const { ID } = await createJob(nomad.api, release(unique('web'), 'old', { ...IDLE, Namespace: 'shop' }));
    const [locker, writer] = [await as(policy.replace('"shop"', '"default"')), await as(policy)];
    const write = `NOMAD_TOKEN=${writer.token} ${jobRun(crashing(ID, { Namespace: 'shop' }))}`;
    expectEnd(await deploy(locker, ['--atomic', '--lock', 'shop'], [write]), 3, `put back: shop/${ID}`);
  });
});

for (const old of ['nomad-1.3', 'nomad-1.4'] as const) {
  suite(`the deploy lock on ${old}`, ['namespace', old], () => {
    test('says that Nomad is too old, and does not start the command', async () => {
      const nomad = await startNomad({ release: old });
      const result = await deploy(nomad, ['--lock', 'shop'], ['echo started']);
      expectEnd(result, 5, 'this Nomad is too old: a deploy lock needs Nomad 1.7 or later');
      expect(result.stdout).toBe('');
      expect((await nomad.api.get(`/v1/var/${pathOf('shop')}`)).status).toBe(404);
    });
  });
}
