// `docker stack deploy` as a plan: checked whole before it is sent, shown by --dry-run, sent in waves, and verified.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import { edit, program, startScriptedUpstream, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, ended, expectExit, idle, type Stack, service, shell, useStacks, withFlags } from './stacks.ts';

const migration = (release: string, script: string) =>
  service(release, {
    command: ['sh', '-c', script],
    deploy: { restart_policy: { condition: 'none' }, labels: { 'specgate.wave': '-1', 'specgate.wait': 'complete' } },
  });
const publishing = (release: string, ...ports: number[]) =>
  idle(release, { networks: undefined, ports: ports.map((port) => `${port}:80`) });

suite('a planned deploy on Swarm', ['swarm', 'docker', 'docker-29'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const atomic = async (code: number, command: string[], ...flags: string[]) =>
    expectExit(await lab.run(['--atomic', ...flags], command), code);
  const specs = async (stack: Stack) =>
    Object.fromEntries((await stack.services()).map(({ Spec, PreviousSpec }) => [Spec.Name, [Spec, PreviousSpec]]));
  const writes: string[] = [];
  let watched: string;

  beforeAll(async () => {
    const gateway = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (method !== 'GET' && method !== 'HEAD') writes.push(`${method} ${url}`);
      const reply = await lab.swarm.api.send(method, url, body || undefined, headers);
      response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    watched = gateway.host;
  });

  scenario('a dry run names each change, and sends no write at all', async (stack) => {
    await atomic(0, stack.command({ web: service('1'), same: idle('1'), scaled: idle('1'), old: idle('1') }));
    await edit(lab.swarm.api, `/services/${stack.name}_scaled`, (spec) => (spec.Mode.Replicated.Replicas = 1));
    const file = join(lab.dir, unique('data'));
    writeFileSync(file, 'hunter2-hunter2');
    const fresh = idle('2', { networks: ['back'], secrets: ['key'], configs: ['conf'] });
    const top = {
      networks: { host: { external: true }, back: {} },
      secrets: { key: { file } },
      configs: { conf: { file } },
    };
    for (const cli of ['docker', 'docker-29'] as const) {
      const command = stack.command(
        { web: service('a-secret-value'), same: idle('1'), scaled: idle('1'), fresh },
        cli,
        top,
      );
      const env = { DOCKER_HOST: watched };
      const { stdout, stderr } = expectExit(await lab.run(['--dry-run'], ['env', 'A=1', ...command], { env }), 0);
      expect(stdout.replaceAll(stack.name, 'shop').split('\n')).toEqual([
        'create service shop_fresh',
        '         TaskTemplate.ContainerSpec.Image: busybox:lab',
        '         Mode.Replicated.Replicas: 0',
        'change service shop_scaled (no task restarts)',
        '         Mode.Replicated.Replicas: 1 -> 0  (resets what was set outside the last release)',
        'change service shop_web (tasks restart)',
        '         TaskTemplate.ContainerSpec.Env.RELEASE',
        'new configs: shop_conf',
        'new networks: shop_back',
        'new secrets: shop_key',
        'in the stack, but no longer in its file: shop_old; --prune removes such services',
        '1 to create, 2 to change, 1 unchanged. This was a dry run, and nothing was written.',
        '',
      ]);
      expect(stdout + stderr).not.toMatch(/a-secret-value|hunter2/);
    }
    expect(writes).toEqual([]);
  });

  scenario('a dry run of any other command is refused, and the command is not started', async (stack) => {
    const file = join(lab.dir, unique('ran'));
    const { stderr } = expectExit(
      await lab.run(['--dry-run'], shell(`touch ${file}`, stack.command({ a: idle('1') }))),
      2,
    );
    expect(stderr).toContain('nomad job plan');
    expect(existsSync(file)).toBe(false);
  });

  scenario(
    'reads its file from stdin, behind env, with --prune, credentials and the CLI told to wait',
    async (stack) => {
      await atomic(0, stack.command({ a: idle('1'), old: idle('1') }));
      const input = readFileSync(stack.command({ a: service('${TAG}') }).at(-2), 'utf8');
      const flags = ['--prune', '--with-registry-auth', '--detach=false', '--resolve-image', 'never', '-c', '-'];
      const command = ['env', 'TAG=2', program('docker-29'), 'stack', 'deploy', ...flags, stack.name];
      const { stderr } = expectExit(await lab.run(['--atomic'], command, { input }), 0);
      expect(await stack.running()).toEqual({ a: ['2'] });
      expect(stderr).toContain(`removed: ${stack.name}_old`);
    },
  );

  scenario('writes no service if Swarm would refuse one', async (stack) => {
    await atomic(0, stack.command({ a: idle('1'), z: idle('1') }));
    const before = await specs(stack);
    const global = service('2', { deploy: { mode: 'global' } });
    const { stderr } = await atomic(3, stack.command({ a: idle('2'), fresh: idle('2'), z: global }));
    expect(stderr).toMatch(new RegExp(`refused: service ${stack.name}_z: .*mode change is not allowed`));
    expect(await specs(stack)).toEqual(before);
  });

  scenario('moves a port between services, and writes nothing if a stranger has it', async (stack) => {
    const stranger = lab.stack();
    await lab.docker(...stranger.command({ x: publishing('1', 18_003) }).slice(1));
    await atomic(0, stack.command({ a: publishing('1'), y: publishing('1', 18_002), z: publishing('1', 18_001) }));
    const moved = { a: publishing('2', 18_001), fresh: publishing('2', 18_002), z: publishing('2') };
    await atomic(0, withFlags(stack.command(moved), '--prune'));
    expect(await stack.stored()).toEqual({ a: '2', fresh: '2', z: '2' });
    const before = await specs(stack);
    for (const part of ['z', 'other']) {
      const { stderr } = await atomic(
        3,
        stack.command({ ...moved, a: publishing('3', 18_001), [part]: publishing('3', 18_003) }),
      );
      expect(stderr).toContain(`${stranger.name}_x`);
      expect(await specs(stack)).toEqual(before);
    }
    await stranger.remove();
  });

  scenario('a failed rename with --prune leaves the old service, and its task', async (stack) => {
    await stack.seed({ old: service('1') });
    const [task] = await stack.tasks('old');
    await atomic(3, withFlags(stack.command({ renamed: crashing('2') }), '--prune'));
    expect(await stack.running()).toEqual({ old: ['1'] });
    expect(await stack.tasks('old')).toMatchObject([{ ID: task.ID }]);
  });

  scenario('sends a wave only when the one before has passed', async (stack) => {
    await atomic(0, stack.command({ web: service('1') }));
    const before = await specs(stack);
    const failed = await atomic(3, stack.command({ migrate: migration('2', 'exit 9'), web: service('2') }));
    expect(failed.stderr).toContain(`not sent: ${stack.name}_web`);
    expect(await specs(stack)).toMatchObject(before);

    await atomic(0, stack.command({ migrate: migration('3', 'sleep 2'), web: service('3') }));
    const done = (await stack.tasks('migrate')).find(({ Status }) => Status.State === 'complete');
    const started = (await stack.tasks('web')).find(({ DesiredState }) => DesiredState === 'running');
    expect(Date.parse(started.CreatedAt)).toBeGreaterThan(Date.parse(done.Status.Timestamp));
  });

  scenario('refuses a wave that is no number, or whose label is misspelt', async (stack) => {
    const odd = idle('1', { deploy: { labels: { 'specgate.wave': 'first' } } });
    expect((await atomic(3, stack.command({ a: idle('1'), odd }))).stderr).toContain('must be a whole number');
    const misspelt = idle('1', { labels: { specgate_wave: '-1' } });
    expect((await atomic(3, stack.command({ a: idle('1'), misspelt }))).stderr).toContain('type specgate.wave');
    expect(await stack.stored()).toEqual({});
  });

  scenario('runs --verify against the new tasks, and undoes the deploy if it fails', async (stack) => {
    await atomic(0, stack.command({ web: service('1') }));
    const tasks = `${program('docker')} service ps -q -f desired-state=running --no-trunc ${stack.name}_web`;
    const show = `${program('docker')} inspect -f 'saw {{.Status.State}} {{.Spec.ContainerSpec.Env}}' $(${tasks})`;
    const { stdout, stderr } = await atomic(3, stack.command({ web: service('2') }), '--verify', `${show}; exit 4`);
    expect(stdout).toContain('saw running [RELEASE=2]');
    expect(stderr).toContain('the deploy failed: --verify ended with 4. It was undone');
    expect(await stack.running()).toEqual({ web: ['1'] });
  });

  scenario('--verify is a soak: a rollout that fails meanwhile ends it', async (stack) => {
    await atomic(0, stack.command({ web: service('1') }));
    // After a fixed time, the crash could come while a busy machine is still in the wait before the check.
    const gate = unique('crash');
    const command = ['sh', '-c', `until [ -e /lab/${gate} ]; do sleep 0.2; done; exit 7`];
    const flaky = service('2', { command, volumes: [`${lab.dir}:/lab:ro`] });
    const run = lab.start(['run', '--atomic', '--verify', 'sleep 600', '--', ...stack.command({ web: flaky })]);
    await waitFor('the check to start', () => run.stderr.includes('running --verify'), 60_000);
    writeFileSync(join(lab.dir, gate), '');
    expect(expectExit(await ended(run), 3).stderr).toContain('a rollout failed. It was undone');
    expect(await stack.running()).toEqual({ web: ['1'] });
  });
});
