// --skip-unchanged and --await-rollout, with running tasks: first what Swarm does alone, then with the flag.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { CLIS, label, newService, outcome, readDraft } from '../../lab/docker-writes.ts';
import {
  api,
  type Cli,
  control,
  createService,
  docker,
  edit,
  heldRollout,
  IMAGE,
  program,
  rolloutState,
  runningTasks,
  serviceSpec,
  specgate,
  startDockerSidecar,
  startSidecar,
  startSwarm,
  tempDir,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { startScriptedUpstream } from '../../lab/wire.ts';

const FLAGS = ['--skip-unchanged', '--await-rollout'];
const AUTH = { 'X-Registry-Auth': btoa('{"username":"u"}') };

suite('rollouts', ['swarm', ...CLIS], () => {
  let swarm, direct, host, engine, grpc, tap;
  beforeAll(async () => {
    swarm = await startSwarm();
    direct = control(`unix://${swarm.controlSocket}`);
    // A gateway before the daemon, which lets one token read and not write.
    tap = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (method === 'POST' && headers.authorization === 'reader') return response.writeHead(403).end();
      const reply = await swarm.api.send(method, url, body || undefined, headers);
      return response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    const dir = tempDir();
    const url = `unix://${dir}/control.sock`;
    host = `unix://${dir}/docker.sock`;
    await startSidecar([
      '--docker-listen',
      host,
      '--docker-upstream',
      tap.host,
      '--swarmkit-listen',
      url,
      '--swarmkit-upstream',
      direct.url,
      '--follow',
      'off',
      ...FLAGS,
    ]);
    [engine, grpc] = [api(host), control(url)];
  });
  const read = (name) => swarm.api.read(`/services/${name}`);
  const release = (spec) => spec.TaskTemplate.ContainerSpec.Env[0];
  const taskId = async (name) => (await runningTasks(swarm.api, name))[0].ID;
  const replaced = async (name, id) => {
    await waitFor('another task', async () => (await taskId(name)) !== id);
    await rolloutState(swarm.api, name, 'completed');
    return taskId(name);
  };

  /** A stack at release 2, after release 1. Its file lists the mounts in another order than the CLI sorts them in. */
  async function stack(cli: Cli) {
    const name = unique('shop');
    const deploy = (via: string, RELEASE: string, labels = {}) => {
      const web = {
        image: IMAGE,
        command: ['sleep', '86400'],
        stop_grace_period: '1ms',
        environment: { RELEASE },
        volumes: ['logs:/b', 'data:/a'],
        networks: ['host'],
        deploy: { labels, update_config: { monitor: '100ms' } },
      };
      const file = join(tempDir(), 'stack.json');
      const shared = { volumes: { data: {}, logs: {} }, networks: { host: { external: true } } };
      writeFileSync(file, JSON.stringify({ version: '3.8', services: { web }, ...shared }));
      return docker(via, cli).run(['stack', 'deploy', '--resolve-image', 'never', '-c', file, name]);
    };
    const service = `${name}_web`;
    await deploy(swarm.host, '1');
    const first = await taskId(service);
    await deploy(swarm.host, '2');
    return { service, deploy, task: await replaced(service, first) };
  }

  describe('--skip-unchanged', () => {
    test.each(CLIS)('a re-run by %s makes the release its own rollback target, and not with the flag', async (cli) => {
      const { service, deploy, task } = await stack(cli);
      const before = await read(service);
      expect(await deploy(host, '2')).toMatchObject({
        code: 0,
        stderr: expect.stringContaining('already has this spec'),
      });
      const reply = await grpc.write('Service', await grpc.get('Service', before.ID));
      expect([reply.code, reply.trailers['specgate-outcome'], reply.message.object.id]).toEqual([
        0,
        'skipped',
        before.ID,
      ]);
      expect([await read(service), release(before.PreviousSpec), await taskId(service)]).toEqual([
        before,
        'RELEASE=1',
        task,
      ]);

      await deploy(swarm.host, '2');
      expect(release((await read(service)).PreviousSpec)).toBe('RELEASE=2');
    });

    test.each(CLIS)(
      'a label edit and a redeploy by %s each restart the task, and neither with the flag',
      async (cli) => {
        const { service, deploy, task } = await stack(cli);
        const addLabel = (via) => docker(via, cli).must(['service', 'update', '-d', '--label-add', 'by=cli', service]);
        await addLabel(swarm.host);
        const second = await replaced(service, task);
        await deploy(swarm.host, '2');
        const third = await replaced(service, second);

        const { ID, Spec } = await read(service);
        // Swarm replaces a task exactly if its template differs from the service's.
        const expectSameTask = async (by) => {
          const now = (await read(service)).Spec;
          expect([now.Labels.by, now.TaskTemplate, await taskId(service)]).toEqual([by, Spec.TaskTemplate, third]);
        };
        await addLabel(host);
        await expectSameTask('cli');
        await grpc.write('Service', await grpc.get('Service', ID), (spec) => {
          spec.annotations.labels.by = 'grpc';
          spec.task.container.mounts.reverse();
        });
        await expectSameTask('grpc');
        await deploy(host, '2', { by: 'file' });
        await expectSameTask('file');
      },
    );

    const unchanged = () => {};

    test('skips a spec that was read with its defaults', async () => {
      const path = await newService(swarm.api);
      const { Spec, Version } = await engine.read(`${path}?insertDefaults=true`);
      expect(outcome(await engine.post(`${path}/update?version=${Version.Index}`, Spec))).toBe('200 skipped');
    });

    test('leaves a write that is stale, invalid or forbidden its refusal', async () => {
      const path = await newService(swarm.api);
      const write = await readDraft(engine, path, label('a'));
      await edit(swarm.api, path, label('a'));
      expect(outcome(await write.send(engine))).toBe('500 conflict');
      expect(outcome(await engine.post(`${path}/update?version=1`, write.spec))).toBe('500 unknown-base');

      const fresh = await readDraft(engine, path, unchanged);
      expect(outcome(await fresh.send(engine, '', { authorization: 'reader' }))).toBe('403 forwarded');
      expect((await fresh.send(engine, '&registryAuthFrom=nowhere')).status).toBeGreaterThanOrEqual(400);
      expect(outcome(await fresh.send(engine))).toBe('200 skipped');
      await edit(swarm.api, path);
      expect(outcome(await fresh.send(engine, '', { 'specgate-policy': 'strict' }))).toBe('500 conflict');
      expect(outcome(await fresh.send(engine, '', { authorization: 'reader' }))).toBe('403 rebased');
      expect(outcome(await fresh.send(engine))).toBe('200 skipped');
    });

    test("never skips a job's run, a restart, a rollback or credentials", async () => {
      const job = await newService(swarm.api, {
        Mode: { ReplicatedJob: { TotalCompletions: 0 } },
        UpdateConfig: undefined,
      });
      const path = await newService(swarm.api);
      const send = async (to, change, ...rest) =>
        outcome(await (await readDraft(engine, to, change)).send(engine, ...rest));
      expect([
        await send(job, unchanged),
        await send(path, (spec) => spec.TaskTemplate.ForceUpdate++),
        await send(path, unchanged, '', AUTH),
        await send(path, unchanged, '&registryAuthFrom=previous-spec'),
        await send(path, unchanged, '&rollback=previous'),
      ]).toEqual(Array(5).fill(expect.stringMatching(/^200 (forwarded|rebased)$/)));
    });

    test.each(CLIS)('lets %s report success for the release that was rolled back to', async (cli) => {
      const { ID } = await createService(swarm.api);
      await edit(swarm.api, `/services/${ID}`, label('a'));
      await docker(swarm.host).must(['service', 'rollback', '-d', ID]);
      await rolloutState(swarm.api, ID, 'rollback_completed');
      const command = ['run', '--wait', '--skip-unchanged', '--', program(cli), 'service', 'update', ID];
      const result = await specgate(command, { env: { DOCKER_HOST: swarm.host } });
      expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('already has this spec') });
    });
  });

  describe('--await-rollout', () => {
    /** A service whose second release runs, is being monitored, and fails when `fail` is called. */
    async function badRollout(FailureAction = 'rollback') {
      const spec = serviceSpec(unique('web'), {
        replicas: 1,
        UpdateConfig: { FailureAction, Monitor: 600e9 },
        RollbackConfig: { Monitor: 1e8 },
      });
      spec.TaskTemplate.ContainerSpec.Env = ['RELEASE=good'];
      spec.TaskTemplate.RestartPolicy = { Delay: 1e6 };
      const { ID: id } = await createService(swarm.api, spec);
      const good = await taskId(id);
      await edit(swarm.api, `/services/${id}`, (next) => (next.TaskTemplate.ContainerSpec.Env = ['RELEASE=bad']));
      await waitFor('the bad task', async () => (await taskId(id)) !== good);
      const [bad] = await runningTasks(swarm.api, id);
      const fail = () => swarm.api.ok('POST', `/containers/${bad.Status.ContainerStatus.ContainerID}/kill`);
      const nextRelease = async () => {
        await waitFor('another task', async () => (await taskId(id)) !== bad.ID);
        return (await runningTasks(swarm.api, id))[0].Spec.ContainerSpec.Env[0];
      };
      return { id, path: `/services/${id}`, fail, nextRelease };
    }
    const reads = (path) => tap.requests.filter(({ method, url }) => method === 'GET' && url.includes(path)).length;
    /** Starts a write, and resolves once the sidecar is polling the service for it. */
    async function waiting(path, send: () => Promise<any>) {
      const before = reads(path);
      const reply = send();
      await waitFor('the write to wait', () => reads(path) > before + 2);
      return { reply };
    }

    test('without it, a label edit cancels the rollback, and the bad release is started again', async () => {
      const { path, fail, nextRelease } = await badRollout();
      await edit(swarm.api, path, label('a'));
      await fail();
      expect(await nextRelease()).toBe('RELEASE=bad');
      expect(release((await swarm.api.read(path)).PreviousSpec)).toBe('RELEASE=bad');
    });

    test('with it, label edits on both fronts wait, and are merged into the release that was rolled back to', async () => {
      const { id, path, fail } = await badRollout();
      const merge = { 'specgate-policy': 'merge' };
      const call = grpc.write(
        'Service',
        await grpc.get('Service', id),
        (spec) => (spec.annotations.labels.b = 'yes'),
        merge,
      );
      const write = await readDraft(engine, path, label('a'));
      const { reply } = await waiting(path, () => write.send(engine, '', merge));
      expect((await read(id)).Spec.Labels).toEqual({});
      await fail();
      expect([outcome(await reply), (await call).trailers['specgate-outcome']]).toEqual(['200 merged', 'merged']);
      const { Spec } = await read(id);
      expect([release(Spec), Spec.Labels]).toEqual(['RELEASE=good', { a: 'yes', b: 'yes' }]);
      expect((await runningTasks(swarm.api, id))[0].Spec.ContainerSpec.Env).toEqual(['RELEASE=good']);
    });

    test('a rollout that pauses refuses the waiting write, and an unchanged spec then resumes it', async () => {
      const { path, fail } = await badRollout('pause');
      const write = await readDraft(engine, path, label('a'));
      const { reply } = await waiting(path, () => write.send(engine));
      await fail();
      expect((await reply).json.message).toContain('its rollout has paused');
      expect(outcome(await (await readDraft(engine, path, () => {})).send(engine))).toBe('200 forwarded');
    });

    test.each([
      ['a fix', (spec) => (spec.TaskTemplate.Placement = {}), ''],
      ['a rollback', () => {}, '&rollback=previous'],
    ])('%s goes past a waiting write, which then meets the policy', async (_name, change, query) => {
      const { path } = await heldRollout(swarm);
      const write = await readDraft(engine, path, label('a'));
      const { reply } = await waiting(path, () => write.send(engine));
      expect(outcome(await (await readDraft(engine, path, change)).send(engine, query))).toBe('200 forwarded');
      expect(outcome(await reply)).toBe('500 conflict');
    });

    test('a write goes when the rollout ends, and is refused unsent past --max-wait', async () => {
      const rollout = await heldRollout(swarm);
      const hasty = await startDockerSidecar(swarm.host, ['--await-rollout', '--max-wait', '300ms']);
      const write = await readDraft(engine, rollout.path, label('a'));
      const refusal = await write.send(hasty.api);
      expect([refusal.status, refusal.json.message]).toEqual([
        503,
        'specgate: a running rollout held this object for 0.3 s (--max-wait); the write was not sent',
      ]);
      const { reply } = await waiting(rollout.path, () => write.send(engine));
      await edit(
        swarm.api,
        `/nodes/${swarm.nodeId}`,
        (node) => (node.Labels[write.spec.TaskTemplate.Placement.Constraints[0].match(/gate-\d+/)[0]] = 'open'),
      );
      expect(outcome(await reply)).toBe('200 rebased');
    });

    test('an update that replaces no task starts no rollout, and the next write goes all the same', async () => {
      const path = await newService(swarm.api);
      await edit(swarm.api, path, (spec) => (spec.TaskTemplate.ContainerSpec.User = '1'));
      expect(outcome(await (await readDraft(engine, path)).send(engine))).toBe('200 forwarded');
    });
  });
});
