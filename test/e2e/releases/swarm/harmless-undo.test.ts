// An undo causes no outage, keeps the evidence, and calls nothing back that is not.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, ended, type Stack, service, shell, useStacks } from './stacks.ts';

const START_FIRST = { order: 'start-first', monitor: '100ms' };

suite('what an undo on Swarm spares', ['swarm', 'docker'], () => {
  const lab = useStacks();

  /** Deploys, lets the release run, and then fails the command. `meanwhile` is called until `run` has ended. */
  async function undoneOnceRunning(stack: Stack, web: object, meanwhile: () => Promise<unknown> = () => undefined) {
    const script = shell(stack.command({ web }), 'read _');
    const run = lab.start(['run', '--atomic', '--lock', stack.name, '--', ...script], { input: undefined });
    const isOut = async () =>
      (await stack.inspect('web')).UpdateStatus?.State === 'completed' &&
      (await stack.running()).web.every((tag) => tag === '2');
    await waitFor('the release to run', isOut, 80_000);
    run.child.stdin.end();
    await waitFor('the undo', () => Promise.resolve(meanwhile()).then(() => !run.isRunning()), 80_000);
    return ended(run);
  }

  for (const kind of ['config', 'secret']) {
    lab.scenario(`keeps the ${kind} that a script rotates out, until the deploy has passed`, async (stack) => {
      const [old, next] = [`${stack.name}-old`, `${stack.name}-next`];
      await stack.seed({ web: service('1', { deploy: { replicas: 0 } }) });
      for (const Name of [old, next]) await lab.swarm.api.ok('POST', `/${kind}s/create`, { Name, Data: 'eA==' });
      await lab.docker('service', 'update', '-d', `--${kind}-add`, old, `${stack.name}_web`);
      const rotate = async (...more: string[]) => {
        const script = shell(
          `docker service update -d --${kind}-rm ${old} --${kind}-add ${next} ${stack.name}_web >/dev/null`,
          `docker ${kind} rm ${old} >/dev/null`,
          `docker ${kind} rm ${next} 2>/dev/null || docker ${kind} inspect ${old} >/dev/null 2>&1 || echo gone`,
          `docker ${kind} ls --filter name=${stack.name} --format {{.Name}}`,
          ...more,
        );
        const { code, stdout } = await lab.run(['--atomic', '--lock', stack.name], script);
        const uses = JSON.stringify((await stack.inspect('web')).Spec).includes(old);
        return { code, stdout, uses, status: (await lab.swarm.api.get(`/${kind}s/${old}`)).status };
      };
      const stdout = `gone\n${next}\n`;
      expect(await rotate('exit 9')).toEqual({ code: 9, stdout, uses: true, status: 200 });
      expect(await rotate()).toEqual({ code: 0, stdout, uses: false, status: 404 });
    });
  }

  lab.scenario('lets a script replace a config under the same name', async (stack) => {
    const { name } = stack;
    await stack.seed({ web: service('1', { deploy: { replicas: 0 } }) });
    await lab.swarm.api.ok('POST', '/configs/create', { Name: name, Data: btoa('old') });
    const update = (flag: string) => ['docker', 'service', 'update', '-d', flag, name, `${name}_web`];
    await lab.docker(...update('--config-add').slice(1));
    const replace = `docker config rm ${name}; printf new | docker config create ${name} -`;
    const script = shell(update('--config-rm'), replace, update('--config-add'));
    const { code, stderr } = await lab.run(['--atomic', '--lock', name], script);
    expect([code, (await lab.swarm.api.read(`/configs/${name}`)).Spec.Data], stderr).toEqual([0, btoa('new')]);
  });

  const ORDERS = {
    'start-first and no rollback_config': [{ update_config: START_FIRST, rollback_config: undefined }, {}],
    'a start-first that the release brought': [{}, { update_config: START_FIRST }],
    'a rollback_config that stops all at once': [{ replicas: 2, rollback_config: { parallelism: 0 } }, {}],
  };
  for (const [name, [earlier, changes]] of Object.entries(ORDERS)) {
    lab.scenario(`a task serves throughout, with ${name}`, async (stack) => {
      await stack.seed({ web: service('1', { deploy: earlier }) });
      const { Spec } = await stack.inspect('web');
      const serving = new Set<number>();
      const count = async () => serving.add((await stack.running()).web.length);
      const { code, stderr } = await undoneOnceRunning(
        stack,
        service('2', { deploy: { ...earlier, ...changes } }),
        count,
      );
      expect(Math.min(...serving), stderr).toBe(1);
      expect({ code, tags: new Set((await stack.running()).web) }).toEqual({ code: 1, tags: new Set(['1']) });
      expect((await stack.inspect('web')).Spec).toEqual(Spec);
    });
  }

  lab.scenario("shows a failed first deploy's last lines before it removes the service, if asked to", async (stack) => {
    const script = 'echo first; echo "no login for $$TOKEN"; sleep 0.2; echo giving up >&2; exit 7';
    const web = service('1', {
      command: ['sh', '-c', script],
      environment: { TOKEN: 'opensesame' },
      deploy: { update_config: { monitor: '60s' } },
    });
    const { code, stderr } = await lab.run(['--atomic', '--logs=2'], stack.command({ web }));
    expect(stderr.match(/(?<=\| ).*/g), stderr).toEqual(['no login for ***', 'giving up']);
    expect({ code, services: await stack.services() }).toEqual({ code: 3, services: [] });
    expect((await lab.run(['--atomic'], stack.command({ web }))).stderr).not.toContain('giving up');
  });

  lab.scenario('says so if a tag with no digest was rebuilt, since the new build still runs', async (stack) => {
    const image = `${stack.name}:latest`;
    const tar = readFileSync(join(lab.swarm.dir, 'image.tar'));
    const build = () =>
      lab.swarm.api.ok('POST', `/images/create?fromSrc=-&repo=${image}`, tar, { 'Content-Type': 'application/x-tar' });
    await build();
    await stack.seed({ web: service('1', { image }) });
    expect(await undoneOnceRunning(stack, service('2', { image }))).toMatchObject({ code: 1 });
    const { Id } = await lab.swarm.api.read(`/images/${image}/json`);
    await build();
    const { code, stderr } = await undoneOnceRunning(stack, service('2', { image }));
    expect(stderr).toContain(`${image} was rebuilt and has no digest, so the new build still runs`);
    expect(stderr).toContain(`docker tag ${Id.slice(7, 19)} ${image}`);
    expect(code).toBe(4);
  });

  lab.scenario('calls a global service back that ran on no node before', async (stack) => {
    const agent = (tag: string, role: string) =>
      service(tag, { deploy: { mode: 'global', placement: { constraints: [`node.role==${role}`] } } });
    await lab.docker(...stack.command({ web: agent('1', 'worker') }).slice(1));
    const run = lab.start(
      [
        'run',
        '--atomic',
        '--lock',
        stack.name,
        '--',
        ...shell(stack.command({ web: agent('2', 'manager') }), 'read _'),
      ],
      { input: undefined },
    );
    await waitFor('the release to run', async () => (await stack.running()).web[0], 80_000);
    run.child.stdin.end();
    expect(await ended(run)).toMatchObject({ code: 1, stderr: expect.stringContaining('It was undone') });
  });

  lab.scenario('does not call the re-run of a crashing release undone', async (stack) => {
    const command = stack.command({ web: crashing('1') });
    expect(await lab.run(['--wait'], command)).toMatchObject({ code: 3 });
    const { code, stderr } = await lab.run(['--atomic'], command);
    expect(stderr).toContain('the deploy changed nothing, and what was down before it still is');
    expect(code).toBe(6);
  });
});
