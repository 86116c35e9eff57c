// A deploy on Swarm whose `run` is killed: `recover` or the next deploy ends it wholly old or wholly new.
import { expect } from 'vitest';
import { edit, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, expectExit, idle, type Stack, service, shell, useStacks } from './stacks.ts';

suite('a killed deploy on Swarm', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const specgate = async (code: number, ...args: string[]) => expectExit(await lab.specgate(args), code);
  const atomic = (code: number, command: string[]) => specgate(code, 'run', '--atomic', '--', ...command);

  /** Revision 1 is deployed, and revision 2 is killed in its check. */
  async function killInCheck(stack: Stack) {
    await atomic(0, stack.command({ a: service('1'), b: idle('1') }));
    const command = stack.command({ a: service('2'), b: idle('2'), fresh: idle('2') });
    const run = lab.start(['run', '--atomic', '--verify', 'sleep 20', '--', ...command]);
    await waitFor('the check to start', () => run.stderr.includes('running --verify'), 60_000);
    await run.stop('SIGKILL');
  }

  scenario('is undone by recover, which keeps what another writer has changed since', async (stack) => {
    await killInCheck(stack);
    await edit(lab.swarm.api, `/services/${stack.name}_a`, (spec) => (spec.Labels.team = 'x'));
    await waitFor('the lock to expire', async () => (await stack.statuses())[1] === 'interrupted', 60_000);
    await specgate(2, 'recover', stack.name.toUpperCase());
    expect((await specgate(2, 'recover', 'mistyped')).stderr).toContain(`"${stack.name}"`);
    await specgate(0, 'recover', stack.name);
    expect(await stack.running()).toEqual({ a: ['1'], b: [] });
    expect((await stack.inspect('a')).Spec.Labels.team).toBe('x');
    expect(await stack.statuses()).toEqual(['deployed', 'undone']);
    expect((await specgate(0, 'recover', stack.name)).stderr).toContain('is interrupted');
  });

  scenario('stays, if only its wait was left and it is healthy', async (stack) => {
    const gate = { placement: { constraints: [`node.labels.${stack.name}==open`] } };
    await atomic(0, stack.command({ a: service('1') }));
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ a: service('2', { deploy: gate }) })]);
    await waitFor(
      'the wait to begin',
      async () => run.stderr.includes('0 of 1') && (await stack.records()).length > 2,
      60_000,
    );
    await run.stop('SIGKILL');
    await edit(lab.swarm.api, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Labels[stack.name] = 'open'));
    await specgate(0, 'recover', stack.name);
    expect(await stack.running()).toEqual({ a: ['2'] });
    expect(await stack.statuses()).toEqual(['deployed', 'deployed']);
  });

  scenario('is recovered from a long journal that was folded into one batch', async (stack) => {
    const names = Array.from({ length: 36 }, (_, at) => `s${at}`);
    const gate = { placement: { constraints: [`node.labels.${stack.name}==open`] } };
    const parts = { ...Object.fromEntries(names.map((name) => [name, idle('1')])), a: service('1', { deploy: gate }) };
    const run = lab.start(['run', '--atomic', '--lock', stack.name, '--', ...shell(stack.command(parts))]);
    await waitFor('the wait to begin', () => run.stderr.includes('0 of 1'), 80_000);
    await waitFor('the journal to shrink', async () => (await stack.records()).length === 1, 60_000);
    await run.stop('SIGKILL');
    await edit(lab.swarm.api, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Labels[stack.name] = 'open'));
    await specgate(0, 'recover', stack.name);
    const [{ status, changed }] = (await stack.releases()).releases;
    expect([status, changed.length]).toEqual(['deployed', 37]);
  });

  scenario('is taken over by the next deploy, whose undo goes back to before both', async (stack) => {
    await killInCheck(stack);
    await atomic(3, stack.command({ a: crashing('3'), b: idle('2') }));
    expect(await stack.running()).toEqual({ a: ['1'], b: [] });
    expect(await stack.stored()).toEqual({ a: '1', b: '1' });
    expect(await stack.releases()).toMatchObject({ live: 1, releases: [{}, { adoptedBy: 3 }, { status: 'undone' }] });
  });

  scenario('does not roll twice when its pipeline is run again', async (stack) => {
    await killInCheck(stack);
    const tasks = async () => new Set((await stack.tasks('a')).map(({ ID }) => ID));
    const before = await tasks();
    await atomic(0, stack.command({ a: service('2'), b: idle('2'), fresh: idle('2') }));
    expect(await tasks()).toEqual(before);
    await specgate(0, 'rollback', stack.name);
    expect(await stack.stored()).toEqual({ a: '1', b: '1' });
  });
});
