// `run --wait` on every kind of service and every way in which a rollout ends.
import { expect } from 'vitest';
import { docker, edit, IMAGE, program, rolloutState, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { CRASH_ERROR, crashing, ended, service, useStacks, WATCHFUL } from './stacks.ts';

suite('run --wait on Swarm', ['swarm', 'docker', 'docker-29'], () => {
  const lab = useStacks();
  const wait = (command: string[], ...flags: string[]) => lab.run(['--wait', ...flags], command);
  const cli = (...args: string[]) => [program('docker-29'), ...args];
  const { scenario } = lab;

  /** A release whose task waits for a node label, and the `run` that waits for it. */
  async function heldRelease(stack) {
    const gate = unique('gate');
    await stack.seed({ web: service('1') });
    const placement = { constraints: [`node.labels.${gate}==open`] };
    const run = lab.start(['run', '--wait', '--', ...stack.command({ web: service('2', { deploy: { placement } }) })]);
    await run.until('the obstacle', () => run.stderr.includes('no suitable node'), 80_000);
    const open = () => edit(lab.swarm.api, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Labels[gate] = 'open'));
    return { run, open, path: `/services/${stack.name}_web` };
  }

  scenario('returns when a first deploy of each kind runs, and again after an update', async (stack) => {
    const release = (tag: string) => ({
      web: service(tag, { deploy: { replicas: 2 } }),
      agent: service(tag, { deploy: { mode: 'global', placement: { constraints: ['node.role == Manager'] } } }),
      nowhere: service(tag, { deploy: { mode: 'global', placement: { constraints: ['node.role == worker'] } } }),
      idle: service(tag, { deploy: { replicas: 0 } }),
    });
    for (const tag of ['1', '2']) {
      const { code, stderr } = await wait(stack.command(release(tag), 'docker-29'));
      expect(await stack.running(), stderr).toEqual({ web: [tag, tag], agent: [tag], nowhere: [], idle: [] });
      expect(code, stderr).toBe(0);
      expect(stderr).toContain(`specgate: service ${stack.name}_web: healthy: 2 of 2 running\n`);
      expect(stderr).toContain(`${stack.name}_nowhere: healthy: no node meets its constraints\n`);
      expect(stderr).toMatch(/the deploy succeeded\nspecgate: {3}deployed: \S+agent, \S+idle, \S+nowhere, \S+web\n$/);
      expect(stderr).not.toContain('\x1b');
    }
  });

  scenario('follows updates that start no rollout, and one that changes only a port', async (stack) => {
    await stack.seed({ web: service('1', { networks: ['default'] }) });
    const name = `${stack.name}_web`;
    const taskIds = () => lab.docker('service', 'ps', '-q', '--filter', 'desired-state=running', name);
    const original = await taskIds();
    const published = await wait(cli('service', 'update', '-d', '--publish-add=mode=host,target=80', name));
    expect(published.code, published.stderr).toBe(0);
    const republished = await taskIds();
    expect(republished).not.toBe(original);
    for (const change of ['--label-add=a=b', '--constraint-add=node.role==manager']) {
      expect(await wait(cli('service', 'update', '-d', change, name))).toMatchObject({ code: 0 });
      expect(await taskIds()).toBe(republished);
    }
    expect(await wait(cli('service', 'scale', '-d', `${name}=2`))).toMatchObject({ code: 0 });
    expect(await stack.running()).toEqual({ web: ['1', '1'] });
  });

  scenario('fails a first deploy that crashes in a loop, though its task is often running', async (stack) => {
    const flapping = service('1', { command: ['sh', '-c', 'sleep 1; exit 7'], deploy: { update_config: WATCHFUL } });
    const { code, stderr } = await wait(stack.command({ web: flapping }));
    expect(stderr).toContain(`failed: service ${stack.name}_web: ${CRASH_ERROR}, 3 times`);
    expect(code).toBe(3);
    expect((await stack.inspect('web')).UpdateStatus).toBeUndefined();
  });

  scenario('lets a first task fail once, as while its database starts', async (stack) => {
    const command = ['sh', '-c', '[ -e /state/tried ] && exec sleep 86400; touch /state/tried; exit 7'];
    const volumes = [{ type: 'bind', source: lab.dir, target: '/state' }];
    const { code, stderr } = await wait(
      stack.command({ web: service('1', { command, volumes, deploy: { update_config: { monitor: '6s' } } }) }),
    );
    expect(code, stderr).toBe(0);
    expect(await lab.docker('service', 'ps', `${stack.name}_web`)).toContain('Failed');
    expect(await stack.running()).toEqual({ web: ['1'] });
  });

  scenario('fails a rollout that Swarm rolls back, of which `--detach=false` exits 0', async (stack) => {
    await stack.seed({ web: service('1') });
    const command = stack.command({ web: crashing('2', { failure_action: 'rollback' }) }, 'docker-29');
    const direct = await docker(lab.swarm.host, 'docker-29').run([...command.slice(1), '--detach=false'], {
      kept: true,
    });
    expect({ code: direct.code, stored: await stack.stored() }).toEqual({ code: 0, stored: { web: '1' } });

    const { code, stderr } = await wait(command);
    expect(stderr).toContain(`failed: service ${stack.name}_web: rolled back: ${CRASH_ERROR}`);
    expect(code).toBe(3);
    // The status of that rollback is still there when the command ends up writing nothing new.
    await rolloutState(lab.swarm.api, `${stack.name}_web`, 'rollback_completed');
    expect(await wait(stack.command({ web: service('1') }))).toMatchObject({ code: 0 });
  });

  scenario('fails a paused rollout, and its re-run, and follows a rollback of its own asking', async (stack) => {
    await stack.seed({ web: service('1'), api: service('1') });
    const broken = stack.command({ web: crashing('2') });
    const paused = await wait(broken);
    expect(paused).toMatchObject({ code: 3, stderr: expect.stringContaining(`_web: paused: ${CRASH_ERROR}`) });
    expect(await wait(broken)).toMatchObject({ code: 6, stderr: expect.stringContaining(CRASH_ERROR) });

    expect(await wait(stack.command({ api: service('2') }))).toMatchObject({ code: 0 });
    const back = await wait(cli('service', 'rollback', '-d', `${stack.name}_api`));
    expect(back.code, back.stderr).toBe(0);
    expect((await stack.running()).api).toEqual(['1']);
  });

  scenario('fails a crashing release that Swarm calls completed, under failure_action: continue', async (stack) => {
    await stack.seed({ web: service('1') });
    const { code, stderr } = await wait(
      stack.command({ web: crashing('2', { failure_action: 'continue', monitor: '4s' }) }),
    );
    expect(stderr).toContain(`_web: failed: ${CRASH_ERROR}`);
    expect(code).toBe(3);
    await rolloutState(lab.swarm.api, `${stack.name}_web`, 'completed');
  });

  scenario('waits for a health check, and names one that fails', async (stack) => {
    const checked = (script: string, retries: number) =>
      service('1', {
        healthcheck: { test: ['CMD', 'sh', '-c', script], interval: '500ms', retries },
        volumes: [{ type: 'bind', source: lab.dir, target: '/state' }],
        deploy: { restart_policy: { condition: 'none' }, update_config: { monitor: '100ms' } },
      });
    const parts = { slow: checked('[ -e /state/well ]', 1000), sick: checked('false', 1) };
    const run = lab.start(['run', '--wait', '--', ...stack.command(parts)]);
    await run.until('the failure', () => /_sick: failed: .*unhealthy container/.test(run.stderr), 80_000);
    expect(run.stderr).not.toContain('_slow: healthy');
    await lab.docker('run', '--rm', '--network=none', '-v', `${lab.dir}:/state`, IMAGE, 'touch', '/state/well');
    expect(await ended(run)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining(`deployed: ${stack.name}_slow`),
    });
  });

  scenario('times out on a task that cannot be placed, and says why', async (stack) => {
    const placement = { constraints: ['node.labels.disk==ssd'] };
    const { code, stderr } = await wait(
      stack.command({ web: service('1', { deploy: { placement } }) }),
      '--wait-timeout=8s',
    );
    expect(stderr).toMatch(/failed: service \S+_web: timed out: 0 of 1 running; no suitable node/);
    expect(code).toBe(3);
  });

  scenario('waits until a job has completed, each time that it is run', async (stack) => {
    const label = `--label=com.docker.stack.namespace=${stack.name}`;
    const create = (name: string, flags: string[], script: string) =>
      wait(
        cli(
          'service',
          'create',
          '-d',
          '--no-resolve-image',
          label,
          `--name=${stack.name}_${name}`,
          ...flags,
          IMAGE,
          'sh',
          '-c',
          script,
        ),
      );
    const completed = async (name: string) => {
      const tasks = await lab.docker('service', 'ps', '--format={{.ID}} {{.CurrentState}}', `${stack.name}_${name}`);
      return tasks.match(/\w+(?= Complete)/g) ?? [];
    };

    const first = await create('batch', ['--mode=replicated-job', '--replicas=2', '--max-concurrent=1'], 'sleep 1');
    expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining('healthy: 2 of 2 completed') });
    expect(await completed('batch')).toHaveLength(2);
    expect(await create('each', ['--mode=global-job'], 'sleep 1')).toMatchObject({ code: 0 });
    const firstRun = await completed('each');
    expect(firstRun).toHaveLength(1);
    expect(await wait(cli('service', 'update', '-d', '--label-add=again=yes', `${stack.name}_each`))).toMatchObject({
      code: 0,
    });
    expect((await completed('each')).filter((id) => id !== firstRun[0])).toHaveLength(1);
    const failed = await create('bad', ['--mode=replicated-job', '--restart-condition=none'], 'exit 7');
    expect(failed).toMatchObject({ code: 3, stderr: expect.stringContaining(`_bad: failed: ${CRASH_ERROR}`) });
  });

  scenario('fails a service that was healthy, and crashed while another was waited for', async (stack) => {
    const gate = unique('gate');
    const late = service('1', { deploy: { placement: { constraints: [`node.labels.${gate}==open`] } } });
    const early = service('1', { deploy: { restart_policy: { condition: 'none' } } });
    const run = lab.start(['run', '--wait', '--', ...stack.command({ early, late })]);
    await run.until('the early service', () => run.stderr.includes('_early: healthy'), 80_000);
    await lab.docker('kill', await lab.docker('ps', '-q', `--filter=name=${stack.name}_early`));
    await waitFor('Swarm to hear of it', async () => (await stack.running()).early.length === 0);
    await edit(lab.swarm.api, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Labels[gate] = 'open'));
    const { code, stderr } = await ended(run);
    expect(stderr).toContain(`failed: service ${stack.name}_early: task: non-zero exit (137)`);
    expect(code).toBe(3);
  });

  scenario("takes another's scale and label for no replacement", async (stack) => {
    const { run, open } = await heldRelease(stack);
    await lab.docker('service', 'update', '-d', '--replicas=2', '--label-add=team=a', `${stack.name}_web`);
    await open();
    expect(await ended(run)).toMatchObject({ code: 0, stderr: expect.stringContaining('healthy: 2 of 2 running') });
    expect(await stack.running()).toEqual({ web: ['2', '2'] });
  });

  scenario("fails when another's release replaces it, however well that runs", async (stack) => {
    const { run } = await heldRelease(stack);
    await lab.docker(...stack.command({ web: service('3') }).slice(1));
    expect(await ended(run)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('_web: replaced: another writer changed TaskTemplate.ContainerSpec.Env.RELEASE'),
    });
    await waitFor('the other release', async () => (await stack.running()).web[0] === '3', 80_000);
  });
});
