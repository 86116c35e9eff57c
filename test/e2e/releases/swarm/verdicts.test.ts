// The verdict on a deploy of several services, or by a script. catalogue.test.ts has the kinds of service one by one.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { edit, IMAGE, program, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, ended, type Stack, service, shell, useStacks } from './stacks.ts';

suite('the verdict on a deploy to Swarm', ['swarm', 'docker', 'docker-29'], () => {
  const lab = useStacks();
  const atomic = (stack: Stack, command: string[]) => lab.run(['--atomic', '--lock', stack.name], command);
  const shared = () => [{ type: 'bind', source: lab.dir, target: '/state' }];
  const failures = async (stack: Stack, part: string) =>
    (await stack.tasks(part)).filter(({ Status }) => Status.State === 'failed').length;

  lab.scenario('fails a service that passed, and keeps crashing while a slower one is awaited', async (stack) => {
    const gate = unique('gate');
    const late = (tag: string, constraints = []) => service(tag, { deploy: { placement: { constraints } } });
    const script = `until [ -e /state/${gate} ]; do sleep 0.5; done; sleep 6; exit 7`;
    await stack.seed({ early: service('1'), late: late('1') });
    const early = service('2', { command: ['sh', '-c', script], volumes: shared() });
    const run = lab.start([
      'run',
      '--wait',
      '--',
      ...stack.command({ early, late: late('2', [`node.labels.${gate}==open`]) }),
    ]);
    await run.until('the early service', () => run.stderr.includes('_early: healthy'), 80_000);
    writeFileSync(join(lab.dir, gate), '');
    await waitFor(
      'its restart',
      async () => (await failures(stack, 'early')) > 0 && (await stack.running()).early[0],
      80_000,
    );
    await edit(lab.swarm.api, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Labels[gate] = 'open'));
    expect(await ended(run)).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/failed: service \S+_early: .*exit \(7\)/),
    });
  });

  lab.scenario('passes an app that exits until its new database is up', async (stack) => {
    const ready = `/state/${stack.name}`;
    const app = service('1', {
      command: ['sh', '-c', `[ -e ${ready} ] && exec sleep 86400; exit 7`],
      volumes: shared(),
      deploy: { update_config: { monitor: '10s' } },
    });
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ app, db: service('1') })]);
    await run.until('a crash loop', async () => (await failures(stack, 'app')) >= 4, 80_000);
    writeFileSync(join(lab.dir, stack.name), '');
    const { code, stderr } = await ended(run);
    expect({ code, running: await stack.running() }, stderr).toEqual({ code: 0, running: { app: ['1'], db: ['1'] } });
  });

  lab.scenario('passes an app that exits while the same release restarts its database', async (stack) => {
    await stack.seed({ app: service('1'), db: service('1') });
    const ready = `/state/${stack.name}`;
    const app = service('2', {
      command: ['sh', '-c', `[ -e ${ready} ] && exec sleep 86400; exit 7`],
      volumes: shared(),
      deploy: { update_config: { monitor: '10s' }, restart_policy: { delay: '2s' } },
    });
    const healthcheck = { test: ['CMD', 'test', '-e', ready], interval: '1s', retries: 100 };
    const db = service('2', { volumes: shared(), healthcheck });
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ app, db })]);
    await run.until('a crash loop', async () => (await failures(stack, 'app')) >= 4, 80_000);
    writeFileSync(join(lab.dir, stack.name), '');
    const { code, stderr } = await ended(run);
    expect({ code, running: await stack.running() }, stderr).toEqual({ code: 0, running: { app: ['2'], db: ['2'] } });
  });

  lab.scenario(
    'passes a release whose first task fails and pauses the rollout, if the next one lasts',
    async (stack) => {
      await stack.seed({ web: service('1') });
      const tried = `/state/${stack.name}`;
      const command = ['sh', '-c', `[ -e ${tried} ] && exec sleep 86400; touch ${tried}; exit 7`];
      const web = service('2', { command, volumes: shared(), deploy: { update_config: { monitor: '8s' } } });
      const { code, stderr } = await atomic(stack, stack.command({ web }));
      expect({ code, running: await stack.running() }, stderr).toEqual({ code: 0, running: { web: ['2'] } });
      expect((await stack.inspect('web')).UpdateStatus.State).toBe('paused');
    },
  );

  lab.scenario('keeps a hotfix beside a service that was down before it', async (stack) => {
    const parts = (tag: string) => ({
      web: service(tag),
      broken: service('1', {
        command: ['false'],
        deploy: { restart_policy: { delay: '3s' }, update_config: { monitor: '60s' } },
      }),
    });
    await lab.docker(...stack.command(parts('1')).slice(1));
    await waitFor('the crash', async () => (await failures(stack, 'broken')) > 0, 80_000);
    const { code, stderr } = await atomic(stack, stack.command(parts('2')));
    expect({ code, web: (await stack.running()).web }, stderr).toEqual({ code: 6, web: ['2'] });
    expect(stderr).toContain(`down before the deploy: service ${stack.name}_broken`);
  });

  lab.scenario('fails a script that goes on after a refused write, but not `create || update`', async (stack) => {
    await stack.seed({ a: service('1'), b: service('1') });
    const refused = stack.command({ b: service('2', { deploy: { mode: 'global' } }) });
    const { code, stderr } = await atomic(stack, shell('set +e', stack.command({ a: service('2') }), refused, 'true'));
    expect({ code, stored: await stack.stored() }, stderr).toEqual({ code: 3, stored: { a: '1', b: '1' } });
    expect(stderr).toMatch(/refused: service \S+_b: .*mode change is not allowed/);

    const [name, missing] = [`${stack.name}_a`, `${stack.name}_missing`];
    const upsert = `docker service create -d --no-resolve-image --name ${name} ${IMAGE} || docker service update -d --label-add a=b ${name}`;
    expect(await atomic(stack, shell(upsert, `docker service rm ${missing} || true`))).toMatchObject({ code: 0 });
  });

  lab.scenario('refuses a label that it does not know', async (stack) => {
    const web = service('1', { deploy: { labels: { 'specgate.wait': 'completed' } } });
    expect(await atomic(stack, stack.command({ web }))).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('must be healthy, complete or none'),
    });
    expect(await stack.services()).toEqual([]);
  });

  const missingImage = (stack: Stack) => [
    ...stack.command({ web: service('1', { image: 'missing:lab' }) }, 'docker-29'),
    '--detach=false',
  ];
  const create = (stack: Stack) => [
    program('docker'),
    'service',
    'create',
    '--no-resolve-image',
    '--restart-delay=100ms',
    `--label=com.docker.stack.namespace=${stack.name}`,
    `--name=${stack.name}_web`,
    'missing:lab',
  ];
  for (const [name, command] of Object.entries({
    'stack deploy --detach=false': missingImage,
    'service create': create,
  })) {
    lab.scenario(`\`${name}\` with a missing image ends, alone and in a script`, async (stack) => {
      const alone = await atomic(stack, command(stack));
      expect(alone).toMatchObject({ code: 3, stderr: expect.stringMatching(/failed: service \S+: No such image/) });
      const script = await atomic(stack, shell(command(stack), 'echo went on'));
      expect(script).toMatchObject({ code: 1, stderr: expect.stringMatching(/failed: service \S+: No such image/) });
      expect({ wentOn: script.stdout.includes('went on'), services: await stack.services() }).toEqual({
        wentOn: false,
        services: [],
      });
    });
  }

  lab.scenario("does not interrupt a script's other calls after a rollout has failed", async (stack) => {
    const look = `docker service ps ${stack.name}_web && docker service inspect ${stack.name}_web`;
    const script = shell(stack.command({ web: crashing('1') }), 'read _', look);
    const run = lab.start(['run', '--wait', '--', ...script], { input: undefined });
    await run.until('a crash loop', async () => (await failures(stack, 'web')) >= 4, 80_000);
    run.child.stdin.end('\n');
    expect(await ended(run)).toMatchObject({ code: 3, stdout: expect.stringContaining('"TaskTemplate"') });
  });
});
