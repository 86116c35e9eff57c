// What a planned deploy meets between its first write and its end: other writers, failed migrations, and volumes and
// ports that pass from one service to another.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { edit, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { ended, expectExit, idle, type Stack, service, useStacks, withFlags } from './stacks.ts';

const ONCE = { restart_policy: { condition: 'none' } };
const FIRST = { 'specgate.wave': '-1' };
const MIGRATION = { ...ONCE, labels: { ...FIRST, 'specgate.wait': 'complete' } };

suite('a planned deploy on Swarm, while things move', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const atomic = async (code: number, command: string[], ...flags: string[]) =>
    expectExit(await lab.run(['--atomic', ...flags], command), code);
  const rival = (stack: Stack, part: string, change) => edit(lab.swarm.api, `/services/${stack.name}_${part}`, change);
  const scale = (stack: Stack, part: string, count: number) =>
    rival(stack, part, (spec) => (spec.Mode.Replicated.Replicas = count));

  /** A folder that the stack's tasks see as /state. */
  function stateOf(stack: Stack) {
    const dir = join(lab.dir, stack.name);
    mkdirSync(dir);
    const volumes = [{ type: 'bind', source: dir, target: '/state' }];
    return {
      part: (release: string, script: string, rest = {}) =>
        service(release, { command: ['sh', '-c', script], volumes, ...rest }),
      touch: (name: string) => writeFileSync(join(dir, name), ''),
      log: () => (existsSync(join(dir, 'log')) ? readFileSync(join(dir, 'log'), 'utf8').trim().split('\n') : []),
    };
  }

  /** Deploys with a migration in the first wave, which ends when `meanwhile` has. */
  async function duringMigration(stack: Stack, state, parts: object, meanwhile: () => Promise<unknown>) {
    const migrate = state.part('2', 'until [ -e /state/go ]; do sleep 0.2; done', { deploy: MIGRATION });
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ migrate, ...parts })]);
    await waitFor('the migration to run', async () => (await stack.running()).migrate?.length, 80_000);
    await meanwhile();
    state.touch('go');
    return ended(run);
  }

  /** Deploys, and lets `--verify` fail when `meanwhile` has ended. */
  async function failingAfter(stack: Stack, command: string[], meanwhile: () => Promise<unknown>) {
    const file = join(lab.dir, `${stack.name}.fail`);
    const check = `until [ -e ${file} ]; do sleep 0.1; done; false`;
    const run = lab.start(['run', '--atomic', '--verify', check, '--', ...command]);
    await run.until('the check to start', () => run.stderr.includes('running --verify'), 80_000);
    await meanwhile();
    writeFileSync(file, '');
    return ended(run);
  }

  scenario('gives all its waves together no longer than --wait-timeout', async (stack) => {
    const step = (deploy: object) => service('1', { command: ['sleep', '8'], deploy });
    const second = { ...ONCE, labels: { 'specgate.wait': 'complete' } };
    const command = stack.command({ first: step(MIGRATION), second: step(second) });
    expect((await lab.run(['--atomic', '--wait-timeout', '15s'], command)).stderr).toContain('timed out');
  });

  scenario('fails if another writer replaces an unchanged service before its wave', async (stack) => {
    // A service that may end by itself is read again for its wave, however short the migration was.
    const web = service('1', { deploy: { restart_policy: { condition: 'on-failure' } } });
    await stack.seed({ web });
    const replace = () => rival(stack, 'web', (spec) => (spec.TaskTemplate.ContainerSpec.Env = ['RELEASE=theirs']));
    const { stderr } = expectExit(await duringMigration(stack, stateOf(stack), { web }, replace), 3);
    expect(stderr).toContain('_web: replaced: another writer changed TaskTemplate.ContainerSpec.Env.RELEASE');
    expect((await stack.stored()).web).toBe('theirs');
  });

  scenario('follows a scale of an unchanged service before its wave', async (stack) => {
    await stack.seed({ web: service('1') });
    expectExit(await duringMigration(stack, stateOf(stack), { web: service('1') }, () => scale(stack, 'web', 2)), 0);
    expect((await stack.running()).web).toEqual(['1', '1']);
  });

  scenario('keeps a scale of a changed service before its wave', async (stack) => {
    await stack.seed({ web: service('1') });
    const scaleUp = () => lab.docker('service', 'scale', '--detach', `${stack.name}_web=2`);
    expectExit(await duringMigration(stack, stateOf(stack), { web: service('2') }, scaleUp), 0);
    expect((await stack.running()).web).toEqual(['2', '2']);
  });

  scenario('does not overwrite an edit that came with a scale before its wave', async (stack) => {
    await stack.seed({ web: service('1') });
    const hotfix = () =>
      lab.docker('service', 'update', '--detach', '--replicas=2', '--env-add=RELEASE=theirs', `${stack.name}_web`);
    const { code, stderr } = await duringMigration(stack, stateOf(stack), { web: service('2') }, hotfix);
    expect([code, (await stack.stored()).web], stderr).toEqual([3, 'theirs']);
  });

  scenario('runs --verify only when the old tasks have stopped', async (stack) => {
    const { part, log } = stateOf(stack);
    const deploy = { update_config: { order: 'start-first', monitor: '100ms' } };
    const web = (release: string, stopping: string) =>
      part(release, database(stopping), { deploy, stop_grace_period: '60s' });
    await stack.seed({ web: web('1', 'sleep 12') });
    await waitFor('it to open', () => log().length === 1, 60_000);
    const check = `echo checked >> ${join(lab.dir, stack.name, 'log')}`;
    await atomic(0, stack.command({ web: web('2', ':') }), '--verify', check);
    expect(log()).toEqual(['1 opened', '2 opened', '1 closed', 'checked']);
  });

  for (const flags of [[], ['--with-registry-auth']]) {
    scenario(
      `undoes a wave that brings down an unchanged service of a later one, with [${flags.join()}]`,
      async (stack) => {
        const { part, touch } = stateOf(stack);
        const announce = 'echo $$RELEASE > /state/db; sleep 86400';
        const db = (release: string, deploy = {}) => part(release, announce, { deploy: { labels: FIRST, ...deploy } });
        const web = part('1', 'until grep -q 2 /state/db; do sleep 0.1; done; exit 7');
        touch('db');
        await stack.seed({ db: db('1'), web });
        const slowly = db('2', { update_config: { monitor: '5s' } });
        const { stderr } = await atomic(3, withFlags(stack.command({ db: slowly, web }), ...flags));
        expect(stderr).toContain(`failed: service ${stack.name}_web`);
        expect((await stack.running()).db).toEqual(['1']);
      },
    );
  }

  scenario('a retry fails on the migration that failed, and says how to run it again', async (stack) => {
    const { part, touch, log } = stateOf(stack);
    const migrate = part('2', 'echo ran >> /state/log; test -e /state/mended', { deploy: MIGRATION });
    await stack.seed({ web: idle('1') });
    const command = stack.command({ migrate, web: idle('2') });
    await atomic(3, command);
    touch('mended');
    const advice = `to run it again, type \`docker service rm ${stack.name}_migrate\` and deploy again`;
    expect(expectExit(await lab.run(['--dry-run'], command), 0).stdout).toContain(advice);
    const { stderr } = await atomic(3, command);
    expect(stderr.split('\n').find((line) => line.startsWith('specgate:   failed:'))).toContain(advice);
    expect([log(), (await stack.stored()).web]).toEqual([['ran'], '1']);

    await lab.docker('service', 'rm', `${stack.name}_migrate`);
    await atomic(0, command);
    expect([log(), (await stack.stored()).web]).toEqual([['ran', 'ran'], '2']);
  });

  scenario('a failed migration with no label and no earlier success holds back the later waves', async (stack) => {
    const migrate = service('1', { command: ['false'], deploy: { ...ONCE, labels: FIRST } });
    await lab.docker(...stack.command({ migrate, web: idle('1') }).slice(1));
    await waitFor('it to fail', async () => (await stack.tasks('migrate'))[0]?.Status.State === 'failed', 80_000);
    await atomic(3, stack.command({ migrate, web: idle('2') }));
    expect((await stack.stored()).web).toBe('1');
  });

  scenario(
    'a rollback does not run a pruned migration again, which still ran when its deploy passed',
    async (stack) => {
      const { part, touch } = stateOf(stack);
      const backfill = part('1', 'until [ -e /state/go ]; do sleep 0.2; done', { deploy: ONCE });
      await atomic(0, stack.command({ backfill, web: idle('1') }));
      touch('go');
      await waitFor('it to end', async () => (await stack.tasks('backfill'))[0].Status.State === 'complete', 80_000);
      await atomic(0, withFlags(stack.command({ web: idle('2') }), '--prune'));
      expectExit(await lab.specgate(['rollback', stack.name]), 0);
      expect(await stack.stored()).toEqual({ web: '1' });
    },
  );

  scenario('an undo goes back though an autoscaler has corrected the count that the deploy reset', async (stack) => {
    await stack.seed({ web: service('1', { deploy: { replicas: 3 } }) });
    expectExit(await failingAfter(stack, stack.command({ web: service('2') }), () => scale(stack, 'web', 2)), 3);
    expect(await stack.running()).toEqual({ web: ['1', '1'] });
  });

  const database = (stopping: string) =>
    `trap '${stopping}; echo "$$RELEASE closed" >> /state/log; exit' TERM
    echo "$$RELEASE opened" >> /state/log; while sleep 0.1; do :; done`;

  scenario('a renamed database gives up its folder first, and gets it back only when that is free', async (stack) => {
    const { part, log } = stateOf(stack);
    const patient = { stop_grace_period: '60s' };
    await stack.seed({ old: part('1', database(':'), patient) });
    const command = withFlags(stack.command({ renamed: part('2', database('sleep 3'), patient) }), '--prune');
    const handedOver = async () => {
      expect(await stack.stored()).toEqual({ renamed: '2' });
      await waitFor('the handover', () => log().length === 3, 60_000);
    };
    expectExit(await failingAfter(stack, command, handedOver), 3);
    await waitFor('the log', () => log().length === 5, 60_000);
    expect(log().slice(3)).toEqual(['2 closed', '1 opened']);
  });

  scenario('an undo does not start a database beside a successor that it had to leave', async (stack) => {
    const volumes = ['data:/data'];
    const top = { volumes: { data: {} } };
    await atomic(0, stack.command({ old: service('1', { volumes }) }, 'docker', top));
    const command = withFlags(stack.command({ renamed: service('2', { volumes }) }, 'docker', top), '--prune');
    const label = () => rival(stack, 'renamed', (spec) => (spec.Labels.team = 'theirs'));
    const { stderr } = expectExit(await failingAfter(stack, command, label), 4);
    expect(await stack.stored()).toEqual({ renamed: '2' });
    expect(stderr).toContain(`_old: service ${stack.name}_renamed has taken over its volume`);
  });

  scenario('a pruned service keeps running if it only shared a volume with one that stays', async (stack) => {
    const sharing = (release: string) => service(release, { volumes: ['data:/data'] });
    const top = { volumes: { data: {} } };
    await atomic(0, stack.command({ web: sharing('1'), worker: sharing('1') }, 'docker', top));
    const [{ ID }] = await stack.tasks('worker');
    await atomic(3, withFlags(stack.command({ web: sharing('2') }, 'docker', top), '--prune'), '--verify', 'false');
    expect(await stack.tasks('worker')).toMatchObject([{ ID }]);
  });

  scenario('an undo gives ports back along a chain of services', async (stack) => {
    const publishing = (release: string, port: number) => idle(release, { networks: undefined, ports: [`${port}:80`] });
    const chain = (release: string, first: number) =>
      stack.command(Object.fromEntries(['a', 'b', 'c'].map((name, at) => [name, publishing(release, first + at)])));
    await atomic(0, chain('1', 18_100));
    await atomic(3, chain('2', 18_101), '--verify', 'false');
    expect(await stack.stored()).toEqual({ a: '1', b: '1', c: '1' });
  });

  scenario('a dry run names the secrets that it cannot compare, and the deploy fails as it says', async (stack) => {
    const file = join(lab.dir, `${stack.name}.key`);
    const command = (release: string) =>
      stack.command({ web: idle(release, { secrets: ['key'] }) }, 'docker', { secrets: { key: { file } } });
    writeFileSync(file, 'first');
    await atomic(0, command('1'));
    writeFileSync(file, 'second');
    const { stdout } = expectExit(await lab.run(['--dry-run'], command('2')), 0);
    expect(stdout).toContain(`not compared, since Swarm hides a secret's data: ${stack.name}_key;`);
    await atomic(1, command('2'));
    expect(await stack.stored()).toEqual({ web: '1' });
  });

  scenario('a dry run does not say that nothing was written, if the command went round it', async (stack) => {
    const [cli, ...args] = stack.command({ web: idle('1') });
    const wrapper = join(lab.dir, stack.name, 'docker');
    mkdirSync(join(lab.dir, stack.name));
    writeFileSync(wrapper, `#!/bin/sh\nDOCKER_HOST=${lab.swarm.host} exec ${cli} "$@"\n`, { mode: 0o755 });
    const { code, stdout, stderr } = await lab.run(['--dry-run'], [wrapper, ...args]);
    expect({ code, stdout, stored: await stack.stored() }).toEqual({ code: 1, stdout: '', stored: { web: '1' } });
    expect(stderr).toContain('it did so for real');
  });
});
