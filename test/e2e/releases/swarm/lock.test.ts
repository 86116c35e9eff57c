// The deploy lock on Swarm: one holder at a time, and no clean-up by hand.
import { expect } from 'vitest';
import { waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { expectOnlyDirectDeploysToMix } from './pipelines.ts';
import { ended, service, shell, useStacks } from './stacks.ts';

suite('run --lock on Swarm', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const configsOf = async (name: string): Promise<any[]> =>
    (await lab.swarm.api.read('/configs')).filter(({ Spec }) => Spec.Labels['specgate.lock.name'] === name);

  /** Holds the lock, and runs the commands when its input is closed. */
  async function hold(name: string, ...commands: (string | string[])[]) {
    const args = ['run', '--lock', name, '--', ...shell('set +e', 'echo holding', 'read _', 'true', ...commands)];
    const run = lab.start(args, { input: undefined, env: { SPECGATE_ACTOR: 'job 41' } });
    await run.until('the lock', () => run.stdout.includes('holding'), 80_000);
    return Object.assign(run, { proceed: () => run.child.stdin.end() && ended(run) });
  }

  scenario('four pipelines at once leave a mixed stack directly, and never through it', async (stack) => {
    await expectOnlyDirectDeploysToMix(lab, stack, [lab.swarm.host], 3);
    expect(await configsOf(stack.name)).toEqual([]);
  });

  scenario('is taken over within 30 s of a SIGKILL of its holder', async (stack) => {
    const holder = await hold(stack.name);
    const next = lab.start(['run', '--atomic', '--', ...stack.command({ a: service('2') })]);
    await next.until('the wait', () => next.stderr.includes('it is held by job 41 since 20'), 80_000);
    process.kill(-holder.pid, 'SIGKILL');
    const killedAt = Date.now();
    expect(await ended(next)).toMatchObject({ code: 0 });
    // The lease is a fixed 15 s, so the other 15 are room for a busy machine.
    expect(Date.parse((await stack.inspect('a')).CreatedAt) - killedAt).toBeLessThan(30_000);
    expect(await configsOf(stack.name)).toEqual([]);
  });

  scenario("a holder that was suspended writes nothing, and leaves its successor's lock", async (stack) => {
    const writes = [stack.command({ a: service('1') }), `docker volume create ${stack.name}`];
    const sleeper = await hold(stack.name, ...writes);
    const [old] = await configsOf(stack.name);
    sleeper.child.kill('SIGSTOP');
    const successor = await hold(stack.name);
    sleeper.child.kill('SIGCONT');

    const { code, stderr } = await sleeper.proceed();
    expect(stderr.match(/was lost; the write was not sent/g), stderr).toHaveLength(2);
    expect({ code, services: await stack.services() }).toEqual({ code: 5, services: [] });
    expect((await lab.swarm.api.get(`/volumes/${stack.name}`)).status).toBe(404);
    // A release that had been on its way all this time would name the old config.
    expect((await lab.swarm.api.send('DELETE', `/configs/${old.ID}`)).status).toBe(404);
    expect(await successor.proceed()).toMatchObject({ code: 0 });
  });

  scenario('outlasts its lease while it is renewed, and a waiter costs the daemon no error', async (stack) => {
    const holder = await hold(stack.name);
    const [{ ID, Spec }] = await configsOf(stack.name);
    const waiter = await lab.run(['--lock', stack.name, '--lock-timeout', '18s'], ['echo', 'started']);
    expect(waiter).toMatchObject({ code: 5, stdout: '', stderr: expect.stringContaining('after 18 s') });
    expect(waiter.stderr.match(/waiting for the lock/g)).toHaveLength(1);
    expect(lab.swarm.log()).not.toMatch(new RegExp(`${ID}|${Spec.Name}`));
    // A waiter that tried its luck with an update would have shown.
    await lab.swarm.api.post(`/configs/${ID}/update?version=1`, Spec);
    await waitFor('an error line', () => lab.swarm.log().includes(ID));
    expect(await holder.proceed()).toMatchObject({ code: 0 });
  });

  scenario('any name stays text, and `specgate locks` shows and releases it', async () => {
    const names = ['feature/x', 'feature-x', 'Feature/X', `"$(é)" <b>&%2F,=${'ü'.repeat(150)}`];
    const holders = await Promise.all(names.map((name) => hold(name)));
    const { stdout } = await lab.specgate(['locks']);
    for (const name of names) expect(stdout).toContain(`Swarm  ${JSON.stringify(name)}  held by job 41 since 20`);
    expect((await configsOf('feature/x'))[0].Spec).toMatchObject({
      Name: 'specgate-lock-feature-x-217d2bf51f16e9dc49a22868',
      Labels: { 'specgate.lock.format': '1', 'specgate.lock.actor': 'job 41' },
    });

    expect(await lab.specgate(['locks', 'release', 'feature/x'])).toMatchObject({ code: 0 });
    expect(await lab.specgate(['locks', 'release', 'feature/x'])).toMatchObject({ code: 1 });
    const results = await Promise.all(holders.map((holder) => holder.proceed()));
    expect(results.map(({ code }) => code)).toEqual([5, 0, 0, 0]);
  });

  scenario('a lock of a later format is never taken', async (stack) => {
    const holder = await hold(stack.name);
    const [{ Spec }] = await configsOf(stack.name);
    await holder.proceed();
    await lab.swarm.api.ok('POST', '/configs/create', { ...Spec, Labels: { 'specgate.lock.format': '2' } });
    const result = await lab.run(['--lock', stack.name], ['echo', 'started']);
    expect(result).toMatchObject({ code: 5, stdout: '', stderr: expect.stringContaining('upgrade specgate') });
  });
});
