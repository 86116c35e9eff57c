// The deploy lock on Nomad, among other pipelines and scripts, through outages, and across namespaces.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { jobPath, type Nomad, program, startNomad, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { release as job } from '../nomad/deploying.ts';
import { hashOf, useLocking, WAIT_MS } from './locking.ts';
import { expectExit, sharedScenarios } from './scenarios.ts';

const pathOf = (name: string) => `specgate/deploys/${hashOf(name)}`;
const policyFor = (namespace: string, capabilities = '"read", "write", "destroy"') => `namespace "${namespace}" {
  policy = "write"
  variables {
    path "specgate/*" { capabilities = [${capabilities}] }
  }
}`;

suite('the deploy lock on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  const write = (id: string, name: string, Namespace?: string) =>
    `${program('nomad')} job run -detach -json ${lab.file(JSON.stringify({ Job: job(id, name, { Namespace }) }))}`;
  const stored = async (id: string, namespace = 'default') =>
    (await nomad.api.get(jobPath(id, `?namespace=${namespace}`))).json?.TaskGroups[0].Tasks[0].Env.RELEASE;
  const objects = async (name: string) =>
    (await nomad.api.read(`/v1/vars?namespace=*&prefix=${pathOf(name)}`)).filter(
      ({ Path }) => !/\/(journal|release)\//.test(Path),
    );

  const lab = useLocking(async () => {
    nomad = await startNomad({ client: true, acl: true });
    for (const Name of ['blue', 'green']) await nomad.api.ok('PUT', `/v1/namespace/${Name}`, { Name });
    const cli = program('nomad');
    return {
      front: 'nomad',
      api: nomad.api,
      envFor: (url) => ({ NOMAD_ADDR: url, NOMAD_TOKEN: nomad.token }),
      write,
      stored,
      objects,
      sweep: (name) => `${cli} var list -out terse ${pathOf(name)} | grep -v /journal/ | xargs -n 1 ${cli} var purge`,
      async lockAsReleased(name) {
        const [ID, url] = [randomUUID(), `/v1/var/${pathOf(name)}`];
        const Items = { format: '1', name, holder: ID, actor: 'old job', since: new Date().toISOString() };
        const { status } = await nomad.api.send('PUT', `${url}?lock-acquire`, { Lock: { ID, TTL: '60s' }, Items });
        return status === 409 ? undefined : () => nomad.api.ok('PUT', `${url}?lock-release`, { Lock: { ID } });
      },
    };
  });
  const { scenario } = lab;

  // Alone, since it counts the writes of the whole cluster. Each waiter of release 0.1.0 made over 3 a second.
  test("three waiters write to Nomad's log less than twice a second", async () => {
    const name = unique('shop');
    const holder = await lab.hold(name);
    const waiters = [1, 2, 3].map(() => lab.run(['--lock', name], ['true']));
    for (const waiter of waiters) await waiter.says('waiting for the lock');
    const index = async () => (await nomad.api.ok('PUT', '/v1/var/probe', { Items: { a: 'b' } })).ModifyIndex;
    const [before, startedAt] = [await index(), performance.now()];
    await sleep(5_000);
    expect(((await index()) - before) / ((performance.now() - startedAt) / 1000)).toBeLessThan(2);
    for (const run of [holder, ...waiters]) expectExit(await run.end(), 0);
  });

  /** A holder that is cut off until Nomad has freed its lock. */
  async function cutOffHolder(name: string) {
    const link = { isDown: false };
    const env = await lab.gateway(() => link.isDown && { status: 502, text: 'no route' });
    const holder = await lab.hold(name, [write(name, 'late')], env);
    link.isDown = true;
    await waitFor('the lock to expire', async () => !(await objects(name))[0].Lock, WAIT_MS);
    return () => {
      link.isDown = false;
      return holder.end();
    };
  }

  scenario('is kept through an outage that outlasts it, if nobody took it', async (name) => {
    const reconnect = await cutOffHolder(name);
    expectExit(await reconnect(), 0);
    expect([await stored(name), await objects(name)]).toEqual(['late', []]);
  });

  scenario('is lost in an outage during which another deploy came and went', async (name) => {
    const reconnect = await cutOffHolder(name);
    expectExit(await lab.run(['--lock', name], [write(name, 'rival')]).end(), 0);
    expectExit(await reconnect(), 5);
    expect([await stored(name), await objects(name)]).toEqual(['rival', []]);
  });

  scenario('is kept when a new leader refuses a renewal before it has restored its timers', async (name) => {
    // That moment is too short to hit on a real cluster, so this is Nomad's reply to such a renewal.
    const refusal = { status: 409, text: 'attempting to modify locked variable' };
    let refusals = 0;
    const env = await lab.gateway(({ url }) => refusals > 0 && url.includes('lock-renew') && refusals-- && refusal);
    const holder = await lab.hold(name, [write(name, 'new')], env);
    refusals = 1;
    await waitFor('a renewal', () => refusals === 0, WAIT_MS);
    expectExit(await holder.end(), 0);
    expect(await stored(name)).toBe('new');
  });

  scenario('is still waited for when a restarting server refuses a valid token once', async (name) => {
    const refusal = { status: 403, text: 'Permission denied' };
    let refusals = 0;
    const env = await lab.gateway(({ method }) => refusals > 0 && method === 'GET' && refusals-- && refusal);
    const holder = await lab.hold(name);
    const waiter = lab.run(['--lock', name], ['true'], env);
    await waiter.says('waiting for the lock');
    refusals = 1;
    await waitFor('a call', () => refusals === 0, WAIT_MS);
    for (const run of [holder, waiter]) expectExit(await run.end(), 0);
  });

  sharedScenarios(lab);

  for (const [ours, theirs] of [
    [undefined, 'blue'],
    ['green', 'blue'],
  ]) {
    scenario(
      `with NOMAD_NAMESPACE ${ours ?? 'unset'}, a job file for ${theirs} waits for the lock there`,
      async (name) => {
        const holder = await lab.hold(name, [write(name, 'first')], { NOMAD_NAMESPACE: theirs });
        // With the variable set, the CLI would override the job file's namespace.
        const run = lab.run(['--lock', name], [`NOMAD_NAMESPACE= ${write(name, 'second', theirs)}`], {
          NOMAD_NAMESPACE: ours,
        });
        await run.says(`waiting for the lock "${name}" in namespace "${theirs}"`);
        expect(await stored(name, theirs)).toBeUndefined();
        for (const each of [holder, run]) expectExit(await each.end(), 0);
        expect([await stored(name, theirs), await objects(name)]).toEqual(['second', []]);
      },
    );
  }

  scenario('a further namespace is tried once, and if it is busy the deploy is undone', async (name) => {
    const script = (release: string) => [write(name, release), write(name, release, 'green')];
    expectExit(await lab.run(['--lock', name], script('old')).end(), 0);
    const holder = await lab.hold(name, [], { NOMAD_NAMESPACE: 'green' });
    const result = await lab.run(['--atomic', '--lock', name], script('new')).end();
    expectExit(result, 5);
    expect(result.stderr).toContain(`the lock "${name}" in namespace "green" was not had (it is held by`);
    expect([await stored(name), await stored(name, 'green')]).toEqual(['old', 'old']);
    expectExit(await holder.end(), 0);
  });

  scenario("a token for the job files' namespace alone needs no NOMAD_NAMESPACE", async (name) => {
    const env = { NOMAD_TOKEN: await nomad.tokenFor(policyFor('blue')) };
    const holder = await lab.hold(name, [write(name, 'new', 'blue')], env);
    expect((await lab.start(['locks'], env).end()).stdout).toMatch(new RegExp(`"${name}" .* in namespace "blue"`));
    expectExit(await holder.end(), 0);
    expect(await stored(name, 'blue')).toBe('new');

    const reader = { NOMAD_TOKEN: await nomad.tokenFor(policyFor('blue', '"read"')) };
    const refused = await lab.run(['--lock', name], ['echo started'], reader).end();
    expect(refused).toMatchObject({ code: 5, stdout: '', stderr: expect.stringContaining('in namespace "blue"') });
  });

  scenario('`locks` shows every namespace, and `locks release` takes from one deploy only', async (name) => {
    const wide = lab.run(['--lock', name], [write(name, 'a', 'blue'), 'echo holding', 'read _ || true']);
    await wide.says('holding');
    const other = await lab.hold(name, [], { NOMAD_NAMESPACE: 'green' });
    const { stdout } = await lab.start(['locks']).end();
    const lines = stdout.split('\n').filter((line) => line.includes(`"${name}"`));
    expect(lines.map((line) => /namespace "(.*)"/.exec(line)?.[1])).toEqual(['blue', undefined, 'green']);

    expectExit(await lab.start(['locks', 'release', name]).end(), 2);
    expectExit(await lab.start(['locks', 'release', name], { NOMAD_NAMESPACE: 'blue' }).end(), 0);
    expect(await objects(name)).toMatchObject([{ Namespace: 'green' }]);
    expectExit(await wide.end(), 5);
    expectExit(await other.end(), 0);
  });

  scenario('a job file that names the own region does not wait for its own lock', async (name) => {
    const script = [write(name, 'new').replace(' -json', ' -region global -json')];
    expectExit(await lab.run(['--lock', name, '--lock-timeout', '0'], script).end(), 0);
  });
});
