// The real docker CLI does through the sidecar what it does directly.
import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  createService,
  docker,
  IMAGE,
  program,
  run,
  runningTasks,
  serviceSpec,
  tempDir,
  unique,
} from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { CLIS, useSwarm } from '../../../lab/docker-writes.ts';

suite('the docker CLI', ['swarm', 'buildx', ...CLIS], () => {
  const lab = useSwarm();
  const cli = () => docker(lab.sidecar.host, 'docker-20');
  const container = (...command: string[]) => cli().must(['run', '-d', '-i', '--network', 'none', IMAGE, ...command]);

  describe.each(CLIS)('%s', (version) => {
    const cli = () => docker(lab.sidecar.host, version);

    test('`run -i` gets its input, both outputs and the exit code', async () => {
      const args = ['run', '-i', '--network', 'none', IMAGE, 'sh', '-c', 'wc -c; echo oops >&2; exit 3'];
      expect(await cli().run(args, { input: Buffer.alloc(3_000_000) })).toEqual({
        code: 3,
        stdout: '3000000\n',
        stderr: 'oops\n',
      });
    });

    test('`exec -i` gets output that follows the end of its input, even of no input', async () => {
      const id = await container('cat');
      expect(await cli().must(['exec', '-i', id, 'wc', '-c'], { input: 'twelve bytes' })).toBe('12');
      expect(await cli().must(['exec', '-i', id, 'sh', '-c', 'cat; echo late'])).toBe('late');
    });
  });

  test('`attach`, `logs -f`, `events` and `wait` follow a container as it runs', async () => {
    const id = await container('sh', '-c', 'echo up; read a; echo "got $a"; read b; exit 7');
    const events = cli().start(['events', '--since', '1', '--filter', `container=${id}`, '--format', '{{.Action}}']);
    const [logs, wait, attach] = [['logs', '-f'], ['wait'], ['attach']].map((args) => cli().start([...args, id]));
    await logs.until('the first line', () => logs.stdout === 'up\n');
    await events.until('the start', () => events.stdout.includes('start'));

    attach.child.stdin.write('one\n');
    await attach.until('the echo', () => attach.stdout === 'got one\n');
    await logs.until('the second line', () => logs.stdout === 'up\ngot one\n');
    attach.child.stdin.write('two\n');
    expect(await Promise.all([attach.exited, logs.exited, wait.exited])).toEqual([7, 0, 0]);
    expect(wait.stdout).toBe('7\n');
    await events.until('the end', () => events.stdout.includes('die'));
  });

  test('`service logs -f` follows a task', async () => {
    const spec = serviceSpec(unique('talker'), { replicas: 1 });
    spec.TaskTemplate.ContainerSpec.Command = ['sh', '-c', 'echo hello; exec sleep 86400'];
    await runningTasks(lab.direct, (await createService(lab.direct, spec)).ID);
    const logs = cli().start(['service', 'logs', '-f', '--raw', spec.Name]);
    await logs.until('the line', () => logs.stdout === 'hello\n');
    expect(logs.isRunning()).toBe(true);
  });

  function context(bytes: number) {
    const dir = tempDir();
    const data = randomBytes(bytes);
    writeFileSync(join(dir, 'data'), data);
    writeFileSync(join(dir, 'Dockerfile'), `FROM ${IMAGE}\nCOPY data /\nRUN sha256sum /data\n`);
    return { args: ['--network', 'none', dir], sum: createHash('sha256').update(data).digest('hex') };
  }

  test('a classic build uploads a context past the limit on guarded bodies', async () => {
    const { args, sum } = context(34 * 2 ** 20);
    expect(await cli().must(['build', ...args], { env: { DOCKER_BUILDKIT: '0' } })).toContain(sum);
  });

  test('a BuildKit build sends its context over /session', async () => {
    const { args, sum } = context(2 ** 20);
    const result = await cli().run(['build', '--progress', 'plain', ...args], { env: { DOCKER_BUILDKIT: '1' } });
    expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining(sum) });
  });

  test('a buildx build runs over /grpc', async () => {
    const { args, sum } = context(2 ** 20);
    const env = { DOCKER_HOST: lab.sidecar.host, DOCKER_CONFIG: tempDir() };
    const result = await run(program('buildx'), ['build', '--progress', 'plain', ...args], { env });
    expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining(sum) });
  });
});
