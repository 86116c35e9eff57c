// The image from deploy/Dockerfile, run by the stack file and by the Nomad job. One file, so that it is built once.
import { chmodSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { BUNDLE_FILE, CACHE_FILE } from '../../../src/launch/compile.ts';
import {
  createJob,
  docker,
  jobPath,
  must,
  program,
  ROOT,
  scaleJob,
  runningTasks,
  type Swarm,
  startSwarm,
  tempDir,
  waitFor,
} from '../../lab/index.ts';
import { keepCalling } from '../../lab/callers.ts';
import { suite } from '../../lab/suite.ts';
import { expectGuards } from '../../lab/expect-guards.ts';
import { buildImage, IMAGE } from './image.ts';
import { startNomadOn } from './nomad.ts';

const DOCKER_GID = 2375;

// The build installs every development dependency.
vi.setConfig({ hookTimeout: 600_000, testTimeout: 300_000 });

/** Applies tmpfiles.conf to a root of the test's own. */
async function socketFolder() {
  const root = tempDir();
  mkdirSync(join(root, 'etc'));
  writeFileSync(join(root, 'etc/group'), `docker:x:${DOCKER_GID}:\n`);
  await must(program('systemd-tmpfiles'), ['--create', '--root', root, join(ROOT, 'deploy/tmpfiles.conf')]);
  return join(root, 'run/specgate');
}

suite('the image', ['swarm', 'docker', 'docker-20', 'nomad', 'systemd-tmpfiles'], () => {
  let swarm: Swarm;
  let cli: ReturnType<typeof docker>;

  beforeAll(async () => {
    // The lab's usual storage driver copies every layer, so the daemon may choose a faster one.
    swarm = await startSwarm({ config: { group: String(DOCKER_GID), 'storage-driver': undefined } });
    cli = docker(swarm.host);
    await buildImage(swarm);
  });

  test('holds the bundle and its code cache alone, and does not run as root', async () => {
    const script = 'id -u && ls -A /opt/specgate';
    const output = await cli.must(['run', '--rm', '--network', 'none', '--entrypoint', 'sh', IMAGE, '-c', script]);
    expect(output.split('\n')).toEqual(['65532', BUNDLE_FILE, CACHE_FILE, 'specgate.cjs']);
  });

  test('deployed by stack.yml gets healthy and guards the Swarm, before and after an upgrade', async () => {
    const folder = await socketFolder();
    // As open as /run.
    chmodSync(swarm.dir, 0o755);
    const env = { IMAGE, DOCKER_GID: String(DOCKER_GID), DOCKER_DIR: swarm.dir, SOCKET_DIR: folder };
    const deploy = (more = {}) =>
      cli.must(['stack', 'deploy', '--resolve-image', 'never', '-c', join(ROOT, 'deploy/stack.yml'), 'specgate'], {
        env: { ...env, ...more },
      });
    const healthy = (other = '') =>
      waitFor(
        'a healthy sidecar',
        async () => {
          const [task] = await runningTasks(swarm.api, 'specgate_sidecar');
          const { Id, State } = await swarm.api.read(`/containers/${task.Status.ContainerStatus.ContainerID}/json`);
          return Id !== other && State.Health.Status === 'healthy' && Id;
        },
        120_000,
      );

    await expect(deploy({ DOCKER_GID: '' })).rejects.toThrow('the group that owns docker.sock');
    await deploy();
    const first = await healthy();
    const socket = join(folder, 'docker.sock');
    const { uid, gid, mode } = statSync(socket);
    expect({ uid, gid, mode: mode & 0o777 }).toEqual({ uid: 65532, gid: DOCKER_GID, mode: 0o660 });
    await expectGuards(swarm, `unix://${socket}`);

    const callers = keepCalling(`unix://${socket}`);
    await deploy({ POLICY: 'merge' });
    await healthy(first);
    await waitFor(
      'the old sidecar to stop',
      async () => !(await swarm.api.read(`/containers/${first}/json`)).State.Running,
    );
    expect((await callers.stop()).failures).toEqual([]);
    expect((await swarm.api.read(`/containers/${first}/json`)).State.ExitCode).toBe(0);
    await expectGuards(swarm, `unix://${socket}`);
    await cli.must(['stack', 'rm', 'specgate']);
  });

  test('run by the Nomad job guards Nomad, once the ACL policy lets it take locks', async () => {
    const nomad = await startNomadOn(swarm);
    const ok = async (command: string) => {
      const { code, stdout, stderr } = await nomad.cli(command.split(' '));
      expect(code, stdout + stderr).toBe(0);
      return stdout + stderr;
    };
    expect(await ok(`job validate -var image=${IMAGE} specgate.nomad.hcl`)).not.toMatch(/warning/i);
    await ok(`job run -detach -var image=${IMAGE} specgate.nomad.hcl`);
    const isHealthy = async () => (await nomad.api.read(jobPath('specgate', '/deployment'))).Status === 'successful';
    await waitFor('the sidecar to pass its check', isHealthy, 120_000);
    expect(await nomad.statusForNobody('http://127.0.0.1:4747/v1/status/leader')).toBe('200');

    const Job = await createJob(nomad.api);
    await scaleJob(nomad.api, Job.ID, 1);
    const input = JSON.stringify({ Job: { ...Job, Meta: { mine: 'yes' } } });
    const register = (port: number) =>
      nomad.cli(['job', 'run', '-detach', '-json', `-check-index=${Job.JobModifyIndex}`, '-'], { port, input });
    expect((await register(4646)).stderr).toContain('conflicting job modify index');
    expect((await register(4747)).stderr).toContain('may not use the variables specgate/locks/*');

    await ok('acl policy apply -namespace default -job specgate specgate nomad-policy.hcl');
    expect(await register(4747)).toMatchObject({ code: 0 });
    expect((await nomad.api.read(jobPath(Job.ID))).Meta).toEqual({ mine: 'yes' });
    await waitFor('the lock to be removed', async () => (await nomad.api.read('/v1/vars')).length === 0);
  });
});
