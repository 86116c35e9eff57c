// `--keep` on both Swarm fronts.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import { draft, label, newService } from '../../lab/docker-writes.ts';
import {
  api,
  control,
  controlServiceSpec,
  docker,
  edit,
  IMAGE,
  program,
  type Swarm,
  type SwarmkitSidecar,
  startDockerSidecar,
  startSwarm,
  startSwarmkitSidecar,
  tempDir,
  unique,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { gate, held } from '../merge/race.ts';

const NOWHERE = { placement: { constraints: ['node.labels.never==true'] } };

/** The arguments that deploy a stack of one service, `web`. By default its tasks are never placed. */
function stack(name: string, release: number, { deploy = NOWHERE as object, ...service } = {} as any) {
  const file = join(tempDir(), 'stack.yml');
  const web = {
    image: IMAGE,
    command: ['sleep', '86400'],
    stop_grace_period: '1ms',
    environment: [`RELEASE=${release}`],
    networks: ['host'],
    deploy: { replicas: 3, ...deploy },
    ...service,
  };
  writeFileSync(file, JSON.stringify({ version: '3.8', services: { web }, networks: { host: { external: true } } }));
  return ['stack', 'deploy', '--resolve-image', 'never', '-c', file, name];
}

suite('kept fields on Swarm', ['swarm'], () => {
  let swarm: Swarm;
  let sidecar: SwarmkitSidecar;
  let engine: ReturnType<typeof api>;
  const headersSeen: string[] = [];
  beforeAll(async () => {
    swarm = await startSwarm();
    engine = api(`unix://${join(tempDir(), 'docker.sock')}`);
    const upstream = await gate(
      swarm.host,
      async (incoming) => (headersSeen.push(...Object.keys(incoming.headers)), incoming),
    );
    const flags = ['--docker-listen', engine.url, '--docker-upstream', upstream, '--keep', 'replicas', '--coalesce'];
    sidecar = await startSwarmkitSidecar(`unix://${swarm.controlSocket}`, flags);
  });
  const spec = async (path: string) => (await swarm.api.read(path)).Spec;
  const scale = (path: string, Replicas: number) => edit(swarm.api, path, (s) => (s.Mode.Replicated = { Replicas }));
  const run = (flags: string[], args: string[]) =>
    command(['run', ...flags, '--', program('docker'), ...args], { DOCKER_HOST: swarm.host });

  test("a deploy creates with the file's values, and then leaves what others set", async () => {
    const name = unique('shop');
    const path = `/services/${name}_web`;
    const flags = ['--keep', 'replicas, IMAGE', '--keep', 'labels.traefik.*'];
    expect((await run(flags, stack(name, 1))).stderr).not.toContain('kept');
    expect((await spec(path)).Mode.Replicated.Replicas).toBe(3);
    await edit(swarm.api, path, (live) => {
      live.Mode.Replicated.Replicas = 9;
      live.TaskTemplate.ContainerSpec.Image = 'app:2';
      Object.assign(live.Labels, { 'traefik.http.rule': 'x', stray: 'y' });
    });

    // The CLI itself leaves the live image alone until the file names another.
    const next = stack(name, 2, { image: 'app:3' });
    const { code, stderr } = await run(flags, next);
    const paths =
      'Mode.Replicated.Replicas, TaskTemplate.ContainerSpec.Image, Labels.traefik.http.rule, Labels.com.docker.stack.image';
    expect(code, stderr).toBe(0);
    // Once from the CLI, which prints the reply's Warnings, and once as the summary.
    expect(stderr.split(`specgate: kept the live value of ${paths}\n`), stderr).toHaveLength(3);
    const { Mode, Labels, TaskTemplate } = await spec(path);
    expect([Mode.Replicated.Replicas, Labels['traefik.http.rule'], Labels.stray]).toEqual([9, 'x', undefined]);
    expect(TaskTemplate.ContainerSpec).toMatchObject({ Image: 'app:2', Env: ['RELEASE=2'] });

    // Without the flags the same file resets both, so the CLI must not think that its image is deployed already.
    await docker(swarm.host).must(next);
    const reset = { Mode: { Replicated: { Replicas: 3 } }, TaskTemplate: { ContainerSpec: { Image: 'app:3' } } };
    expect(await spec(path)).toMatchObject(reset);
  });

  test('a kept field of a block that the file leaves out has the defaults beside it', async () => {
    const name = unique('shop');
    await docker(swarm.host).must(stack(name, 1));
    await docker(swarm.host).must(['service', 'update', '-d', '--update-delay', '7s', `${name}_web`]);
    expect((await run(['--keep', 'UpdateConfig.Delay'], stack(name, 2))).code).toBe(0);
    // A parallelism of zero would replace all tasks at once.
    expect((await spec(`/services/${name}_web`)).UpdateConfig).toMatchObject({ Delay: 7e9, Parallelism: 1 });
  });

  test("a cron tool's run in the middle of a deploy is no conflict, and is not undone", async () => {
    const name = unique('jobs');
    const file = (release) => stack(name, release, { deploy: { ...NOWHERE, replicas: 0 } });
    await docker(swarm.host).must(file(1));
    const keep = ['--keep', 'replicas', '--keep', 'TaskTemplate.ForceUpdate'];
    const deploy = await held((await startDockerSidecar(swarm.host, keep)).host, 'docker', file(2));
    await docker(swarm.host).must(['service', 'update', '-d', '--force', '--replicas', '1', `${name}_web`]);
    expect(await deploy()).toMatchObject({ code: 0 });
    expect(await spec(`/services/${name}_web`)).toMatchObject({
      Mode: { Replicated: { Replicas: 1 } },
      TaskTemplate: { ForceUpdate: 1, ContainerSpec: { Env: ['RELEASE=2'] } },
    });
  });

  test('a scale in the middle of a deploy fails it directly, and not through the sidecar', async () => {
    const name = unique('shop');
    const path = `/services/${name}_web`;
    await docker(swarm.host).must(stack(name, 1));
    const direct = await held(swarm.host, 'docker', stack(name, 2));
    const through = await held(engine.url, 'docker', stack(name, 2));
    await scale(path, 9);
    expect((await direct()).stderr).toContain('update out of sequence');
    expect((await through()).code).toBe(0);
    const wanted = { Mode: { Replicated: { Replicas: 9 } }, TaskTemplate: { ContainerSpec: { Env: ['RELEASE=2'] } } };
    expect(await spec(path)).toMatchObject(wanted);
  });

  test.each(['spec', 'merge'])('under %s the header takes the place of the flag, and stays here', async (policy) => {
    const path = await newService(swarm.api, { Labels: { count: '0' } });
    const write = draft(path, await engine.read(path), (sent) => (sent.Labels = { count: '1', mine: 'x' }));
    await edit(swarm.api, path, label('count', '2'));
    const send = (keep) => write.send(engine, '', { 'Specgate-Policy': policy, 'Specgate-Keep': keep });
    expect((await send('none')).text).toContain('changed since it was read: Labels.count');
    expect(await send('Lables.count')).toMatchObject({ status: 400, text: expect.stringContaining('is Labels.count') });
    expect((await send('Labels.count')).json.Warnings).toEqual(['specgate: kept the live value of Labels.count']);
    expect((await spec(path)).Labels).toEqual({ count: '2', mine: 'x' });
    expect(headersSeen).toContain('content-type');
    expect(headersSeen).not.toContain('specgate-keep');
  });

  test('credentials do not follow a kept image to another registry', async () => {
    const direct = control(`unix://${swarm.controlSocket}`);
    const auth = Buffer.from('{"username":"me"}').toString('base64');
    const stored = async (Image) => {
      const path = await newService(swarm.api);
      await edit(swarm.api, path, (live) => (live.TaskTemplate.ContainerSpec.Image = 'one.test/app:2'));
      const read = await engine.read(path);
      const write = draft(path, read, (sent) => (sent.TaskTemplate.ContainerSpec.Image = Image));
      expect((await write.send(engine, '', { 'Specgate-Keep': 'image', 'X-Registry-Auth': auth })).status).toBe(200);
      return (await direct.get('Service', read.ID)).spec.task.container.pull_options?.registry_auth;
    };
    expect([await stored('one.test/app:1'), await stored('two.test/app:1')]).toEqual([auth, undefined]);
  });

  test('over gRPC every member of a batch keeps the count, and paths may be in either spelling', async () => {
    const direct = control(`unix://${swarm.controlSocket}`);
    const task = { container: { image: IMAGE, env: ['A=1'] }, ...NOWHERE };
    const read = await sidecar.control.createService(controlServiceSpec({ task, replicated: { replicas: 1 } }));
    await direct.edit('Service', read.id, (live) => {
      live.replicated.replicas = 9;
      live.task.container.env = ['BOT=1', 'A=1'];
    });
    const keeps = ['replicas, TaskTemplate.ContainerSpec.Env.BOT', 'mode.replicated.replicas'];
    const replies = await Promise.all(
      Array.from({ length: 12 }, (_, n) =>
        sidecar.control.write(
          'Service',
          read,
          (sent) => {
            sent.annotations.labels[`k${n}`] = 'x';
            sent.replicated.replicas = 2;
          },
          { 'specgate-keep': keeps[n % 2] },
        ),
      ),
    );
    expect(replies.map(({ code }) => code)).toEqual(Array(12).fill(0));
    const { spec: stored } = await direct.get('Service', read.id);
    expect([Number(stored.replicated.replicas), stored.task.container.env]).toEqual([9, ['BOT=1', 'A=1']]);
    expect(Object.keys(stored.annotations.labels)).toHaveLength(12);
    const logged = () => sidecar.logs('write').filter(({ id, kept }) => id === read.id && kept);
    await sidecar.until('each write to log what it kept', () => logged().length === 12);
    // Writes that shared a send got the same new version.
    expect(new Set(replies.map(({ message }) => String(message.object.meta.version.index))).size).toBeLessThan(12);
  });

  test('--wait and --atomic wait for the kept count, and an undo leaves it', async () => {
    const name = unique('shop');
    const path = `/services/${name}_web`;
    const deploy = {
      replicas: 1,
      update_config: { monitor: '100ms', parallelism: 0 },
      restart_policy: { condition: 'none' },
    };
    await docker(swarm.host).must(stack(name, 1, { deploy }));
    await scale(path, 2);
    const good = await run(['--wait', '--keep', 'replicas'], stack(name, 2, { deploy }));
    expect(good.code, good.stderr).toBe(0);
    const tasks = await swarm.api.read(
      `/tasks?filters=${encodeURIComponent(JSON.stringify({ service: [`${name}_web`] }))}`,
    );
    expect(
      tasks.filter(({ Status, DesiredState }) => Status.State === 'running' && DesiredState === 'running'),
    ).toHaveLength(2);
    const bad = await run(['--atomic', '--keep', 'replicas'], stack(name, 3, { deploy, command: ['/absent'] }));
    expect(bad.code, bad.stderr).toBe(3);
    const wanted = { Mode: { Replicated: { Replicas: 2 } }, TaskTemplate: { ContainerSpec: { Env: ['RELEASE=2'] } } };
    expect(await spec(path)).toMatchObject(wanted);
  });
});
