// A migration is never stopped or run again, by an undo or by the next deploy.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, ended, type Stack, service, shell, useStacks } from './stacks.ts';

const KINDS = {
  'a job': {
    mode: 'replicated-job',
    restart_policy: { condition: 'none' },
    update_config: undefined,
    rollback_config: undefined,
  },
  'a run-once service': { restart_policy: { condition: 'on-failure' } },
};

suite('one-shots on Swarm', ['swarm', 'docker-29'], () => {
  const lab = useStacks();

  /** A migration that logs what happens to it, and commits once the test lets it. */
  function migrations(stack: Stack, deploy: object) {
    const log = join(lab.dir, `${stack.name}.log`);
    const lines = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
    const say = (what: string) => `echo "v$$RELEASE ${what}" >> /state/${stack.name}.log`;
    const script = `trap '${say('killed')}; exit 1' TERM; ${say('begin')}
      until [ -e /state/${stack.name}.$$RELEASE ]; do sleep 0.5; done; ${say('commit')}`;
    const volumes = [{ type: 'bind', source: lab.dir, target: '/state' }];
    return {
      lines,
      part: (tag: string) => service(tag, { command: ['sh', '-c', script], volumes, stop_grace_period: '10s', deploy }),
      begun: (tag: string) => waitFor(`v${tag} to begin`, () => lines().includes(`v${tag} begin`), 80_000),
      letCommit: (tag: string) => writeFileSync(join(lab.dir, `${stack.name}.${tag}`), ''),
    };
  }
  const completed = (stack: Stack, part: string) =>
    waitFor('its task to complete', async () => (await stack.tasks(part))[0].Status.State === 'complete', 80_000);
  const deploy = (stack: Stack, parts: Record<string, object>) => stack.command(parts, 'docker-29');
  const start = (flags: string[], command: string[]) => lab.start(['run', ...flags, '--', ...command]);

  for (const [kind, settings] of Object.entries(KINDS)) {
    lab.scenario(`an undo puts the rest back, and holds the lock until ${kind} has ended`, async (stack) => {
      const { part, lines, begun, letCommit } = migrations(stack, settings);
      letCommit('1');
      expect(await lab.run(['--atomic'], deploy(stack, { migrate: part('1'), worker: service('1') }))).toMatchObject({
        code: 0,
      });
      await completed(stack, 'migrate');

      const run = start(['--atomic'], deploy(stack, { migrate: part('2'), worker: crashing('2') }));
      await begun('2');
      await run.until('the undo', () => run.stderr.includes('undoing'), 80_000);
      await waitFor('the worker to be back', async () => (await stack.running()).worker[0] === '1', 80_000);
      expect((await lab.specgate(['locks'])).stdout).toContain(`"${stack.name}"`);
      letCommit('2');
      const { code, stderr } = await ended(run);
      expect(lines(), stderr).toEqual(['v1 begin', 'v1 commit', 'v2 begin', 'v2 commit']);
      expect(stderr).toContain(`runs once, so its spec stays: service ${stack.name}_migrate: it completed`);
      expect({ code, stored: await stack.stored() }).toEqual({ code: 3, stored: { migrate: '2', worker: '1' } });
    });

    lab.scenario(`the next deploy, and a removal, wait until ${kind} has ended`, async (stack) => {
      const { part, lines, begun, letCommit } = migrations(stack, settings);
      letCommit('1');
      await lab.run(['--wait'], deploy(stack, { migrate: part('1') }));
      await completed(stack, 'migrate');
      await lab.run([], deploy(stack, { migrate: part('2') }));
      const next = { 2: deploy(stack, { migrate: part('3') }), 3: shell(`docker stack rm ${stack.name}`) };
      for (const [tag, command] of Object.entries(next)) {
        await begun(tag);
        const run = start(['--lock', stack.name], command);
        await run.until('the write to wait', () => run.stderr.includes('the write to it waits'), 80_000);
        letCommit(tag);
        expect(await ended(run)).toMatchObject({ code: 0 });
      }
      expect(lines()).toEqual(['1', '2', '3'].flatMap((tag) => [`v${tag} begin`, `v${tag} commit`]));
      expect(await stack.services()).toEqual([]);
    });
  }

  lab.scenario('a write that leaves a running one-shot alone is not held', async (stack) => {
    const { part, lines, begun } = migrations(stack, {
      ...KINDS['a run-once service'],
      labels: { 'specgate.wait': 'complete' },
    });
    await lab.run([], deploy(stack, { migrate: part('1') }));
    await begun('1');
    const again = await lab.run(
      ['--lock', stack.name, '--wait', '--wait-timeout=3s'],
      deploy(stack, { migrate: part('1') }),
    );
    expect(again).toMatchObject({ code: 3, stderr: expect.stringContaining('timed out: 0 of 1 completed') });
    expect({ lines: lines(), held: again.stderr.includes('waits') }).toEqual({ lines: ['v1 begin'], held: false });
  });

  lab.scenario('an undo lets a new job finish, and removes one that never started', async (stack) => {
    const { part, lines, begun, letCommit } = migrations(stack, KINDS['a job']);
    const nowhere = service('1', { deploy: { ...KINDS['a job'], placement: { constraints: ['node.labels.a==b'] } } });
    const script = shell(deploy(stack, { migrate: part('1'), nowhere }), 'read _');
    const run = lab.start(['run', '--atomic', '--lock', stack.name, '--', ...script], { input: undefined });
    await begun('1');
    await waitFor('the other job', async () => (await stack.tasks('nowhere'))[0].Status.Err, 80_000);
    run.child.stdin.end();
    await run.until('the removal', () => run.stderr.includes('_nowhere: removed'), 80_000);
    letCommit('1');
    const { code, stderr } = await ended(run);
    expect({ code, lines: lines(), stored: await stack.stored() }, stderr).toEqual({
      code: 1,
      lines: ['v1 begin', 'v1 commit'],
      stored: { migrate: '1' },
    });
  });

  lab.scenario('an undo leaves a new service that may be a migration, and names the label', async (stack) => {
    const { part, lines, begun } = migrations(stack, { restart_policy: { condition: 'none' } });
    const run = lab.start(
      ['run', '--atomic', '--lock', stack.name, '--', ...shell(deploy(stack, { migrate: part('1') }), 'read _')],
      { input: undefined },
    );
    await begun('1');
    run.child.stdin.end();
    const { code, stderr } = await ended(run);
    expect({ code, lines: lines(), stored: await stack.stored() }, stderr).toEqual({
      code: 4,
      lines: ['v1 begin'],
      stored: { migrate: '1' },
    });
    expect(stderr).toMatch(/not put back: .*label it specgate.wait=complete/);
  });

  lab.scenario('an undo does not run a one-shot again that the release had made a server', async (stack) => {
    const { part, lines, letCommit } = migrations(stack, KINDS['a run-once service']);
    letCommit('1');
    await lab.run([], deploy(stack, { it: part('1') }));
    await completed(stack, 'it');
    const { code, stderr } = await lab.run(['--atomic'], deploy(stack, { it: crashing('2') }));
    expect(stderr).toContain('going back would run it again');
    expect({ code, lines: lines() }).toEqual({ code: 4, lines: ['v1 begin', 'v1 commit'] });
  });

  lab.scenario("an undo puts a scheduler's job back, and does not start it", async (stack) => {
    const cron = (tag: string, replicas: number) =>
      service(tag, {
        command: ['true'],
        deploy: { replicas, restart_policy: { condition: 'none' }, labels: { 'swarm.cronjob.enable': 'true' } },
      });
    expect(await lab.run(['--wait'], deploy(stack, { backup: cron('1', 1) }))).toMatchObject({ code: 0 });
    const result = await lab.run(
      ['--atomic', '--lock', stack.name],
      shell(deploy(stack, { backup: cron('2', 0) }), 'exit 9'),
    );
    const { Mode } = (await stack.inspect('backup')).Spec;
    expect({ code: result.code, stored: await stack.stored(), Mode }, result.stderr).toEqual({
      code: 9,
      stored: { backup: '1' },
      Mode: { Replicated: { Replicas: 0 } },
    });
  });
});
