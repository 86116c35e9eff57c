// People also work on a stack without specgate. Neither a recovery nor a rollback may mistake that for a release's work.
import { expect } from 'vitest';
import { edit, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { expectExit, idle, shell, useStacks } from './stacks.ts';

suite('a stack that people also change by hand', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const specgate = async (code: number, ...args: string[]) => expectExit(await lab.specgate(args), code);
  const atomic = (command: string[], ...flags: string[]) => specgate(0, 'run', '--atomic', ...flags, '--', ...command);

  scenario('keeps what was deployed over a killed release, until a rollback', async (stack) => {
    await atomic(stack.command({ a: idle('1'), b: idle('1') }));
    const parts = { a: idle('2'), b: idle('2'), fresh: idle('2') };
    const run = lab.start(['run', '--atomic', '--verify', 'sleep 20', '--', ...stack.command(parts)]);
    await waitFor('the check to start', () => run.stderr.includes('running --verify'), 60_000);
    await run.stop('SIGKILL');
    await stack.seed({ ...parts, a: idle('3') });
    expect((await specgate(4, 'recover', stack.name)).stderr).toContain(`has replaced service ${stack.name}_a since`);
    expect(await stack.stored()).toEqual({ a: '3', b: '2', fresh: '2' });
    await specgate(0, 'rollback', stack.name);
    expect(await stack.stored()).toEqual({ a: '1', b: '1' });
  });

  scenario('is not left with a part of a deploy that was killed while a rollback waited', async (stack) => {
    for (const release of ['1', '2']) await atomic(stack.command({ a: idle(release), b: idle('1') }));
    const script = shell('echo started; read go', stack.command({ b: idle('3') }), 'echo written; exec cat');
    const run = lab.start(['run', '--atomic', '--lock', stack.name, '--', ...script], { input: undefined });
    await waitFor('the lock', () => run.stdout.includes('started'), 60_000);
    const rollback = lab.start(['rollback', stack.name]);
    await waitFor('the rollback to wait', () => rollback.stderr.includes('waiting for the lock'), 60_000);
    run.child.stdin.write('\n');
    await waitFor('the write', () => run.stdout.includes('written'), 60_000);
    await run.stop('SIGKILL');
    expect([await rollback.exited, await stack.stored()], rollback.stderr).toEqual([3, { a: '2', b: '1' }]);
  });

  for (const isStored of [true, false])
    scenario(
      `goes back to before a release that was killed ${isStored ? 'later' : 'at once'}, though edited twice since`,
      async (stack) => {
        const command = (release: string) =>
          stack.command({ a: idle(release, { networks: ['net'] }) }, 'docker', { networks: { net: {} } });
        await atomic(command('1'));
        const run = lab.start(['run', '--atomic', '--verify', 'sleep 20', '--', ...command('2')]);
        await waitFor('the check to start', () => run.stderr.includes('running --verify'), 60_000);
        if (isStored)
          await waitFor('the result to be stored', async () => (await stack.records()).length === 3, 60_000);
        await run.stop('SIGKILL');
        for (const label of ['x', 'y'])
          await edit(lab.swarm.api, `/services/${stack.name}_a`, (spec) => (spec.Labels[label] = 'set'));
        await specgate(3, 'run', '--atomic', '--verify', 'false', '--', ...command('3'));
        expect(await stack.stored()).toEqual({ a: '1' });
      },
    );

  scenario('is watched by a rollback, though a person has taken it back already', async (stack) => {
    for (const release of ['1', '2']) await atomic(stack.command({ a: idle(release) }));
    await lab.docker('service', 'rollback', '--detach', `${stack.name}_a`);
    expect((await specgate(0, 'rollback', stack.name)).stderr).toContain(`service ${stack.name}_a: healthy`);
  });

  scenario('is rolled back whole after `docker stack rm`', async (stack) => {
    for (const release of ['1', '2']) await atomic(stack.command({ a: idle(release), same: idle('1') }));
    await lab.docker('stack', 'rm', stack.name);
    await specgate(0, 'rollback', stack.name);
    expect(await stack.stored()).toEqual({ a: '1', same: '1' });
  });

  scenario("loses none of its pipeline's revisions to a rollback, unless that has --max-releases", async (stack) => {
    for (let at = 1; at <= 10; at++) await atomic(stack.command({ a: idle(`${at}`) }), '--max-releases', '20');
    await specgate(0, 'rollback', stack.name);
    expect(await stack.records()).toHaveLength(11);
    await specgate(0, 'rollback', stack.name, '--max-releases', '2');
    expect(await stack.records()).toHaveLength(2);
  });
});
