// `specgate run` as a wrapper: the command cannot tell that it is there.
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { run, SPECGATE, startCollector, startScriptedUpstream, tempDir } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { command, nowhere, startCommand } from '../../lab/commands.ts';

const node = (script: string) => ['run', '--', process.execPath, '-e', script];
const PING = `http.get({ socketPath: process.env.DOCKER_HOST.slice(7), path: '/_ping' }, (reply) => reply.resume())`;

suite('specgate run', ['namespace'], () => {
  test('passes stdin, stdout, stderr, arguments and the exit code through, with no upstream up', async () => {
    const script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 42';
    expect(await command(['run', 'sh', '-c', script, 'sh', '--help', '--', '$HOME *', ''], {}, 'in\n')).toEqual({
      code: 42,
      stdout: 'in\n[--help][--][$HOME *][]',
      stderr: 'oops\n',
    });
  });

  test('passes a process substitution through', async () => {
    const args = ['-c', '"$0" "$1" run -- cat <(echo stack)', process.execPath, SPECGATE];
    expect(await run('bash', args, { env: nowhere() })).toMatchObject({ code: 0, stdout: 'stack\n' });
  });

  test('exits as a shell does when the command cannot be run', async () => {
    const file = join(tempDir(), 'plain');
    writeFileSync(file, '');
    expect(await command(['run', '--', 'no-such-command'])).toMatchObject({
      code: 127,
      stderr: 'specgate: cannot run "no-such-command": command not found\n',
    });
    expect((await command(['run', '--', file])).code).toBe(126);
    expect(await command(['run'])).toMatchObject({ code: 2, stderr: expect.stringContaining('command') });
  });

  test('delivers each signal once, whether it was sent to specgate or to the whole group', async () => {
    const wrapper = startCommand(
      node(`for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => console.log(signal));
        process.on('SIGUSR2', () => setTimeout(process.exit, 300, 3));
        process.stdin.resume(); console.log('up')`),
    );
    const lines = () => wrapper.stdout.trim().split('\n');
    const children = () => readFileSync(`/proc/${wrapper.pid}/task/${wrapper.pid}/children`, 'utf8').trim().split(' ');
    await wrapper.until('the command to start', () => wrapper.stdout);
    const sends = [
      [1, 'SIGINT'],
      [-1, 'SIGINT'],
      [-1, 'SIGTERM'],
      [1, 'SIGTERM'],
      [1, 'SIGHUP'],
    ] as const;
    for (const [sign, signal] of sends) {
      const [before, known] = [lines().length, children()];
      process.kill(sign * wrapper.pid, signal);
      // Signals that overlap count as one. Once specgate has seen this one, it has a new witness.
      const seen = () => children().some((pid) => !known.includes(pid)) && children().length === known.length;
      await wrapper.until(signal, () => lines().length > before && seen());
    }
    wrapper.child.kill('SIGUSR2');
    expect(await wrapper.exited).toBe(3);
    expect(lines()).toEqual(['up', ...sends.map(([, signal]) => signal)]);
  });

  test('listens where only its user can, and dies of the signal that its command died of, leaving nothing', async () => {
    const wrapper = startCommand(['run', 'sh', '-c', 'echo "$DOCKER_HOST"; exec sleep 600']);
    const socket = (await wrapper.until('the address', () => wrapper.stdout)).trim().replace('unix://', '');
    expect(statSync(dirname(socket)).mode & 0o777).toBe(0o700);
    await wrapper.stop('SIGINT');
    expect(wrapper.child.signalCode).toBe('SIGINT');
    expect(existsSync(dirname(socket))).toBe(false);
  });

  test('does not call an upstream that the command leaves alone', async () => {
    const upstream = await startScriptedUpstream((_request, response) => response.end('OK'));
    await command(['run', 'sleep', '0.5'], { DOCKER_HOST: upstream.host });
    expect(upstream.requests).toEqual([]);
  });

  test('carries TRACEPARENT to the upstream, and exports its spans before it exits', async () => {
    const upstream = await startScriptedUpstream((_request, response) => response.end('OK'));
    const collector = await startCollector();
    const [traceId, spanId] = ['ab'.repeat(16), 'cd'.repeat(8)];
    const env = { DOCKER_HOST: upstream.host, TRACEPARENT: `00-${traceId}-${spanId}-01` };
    await command(node(PING), { ...env, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
    expect(collector.spans.find(({ kind }) => kind === 'server')).toMatchObject({ traceId, parentSpanId: spanId });
    await command(node(PING), env);
    expect(upstream.requests.map(({ headers }) => headers.traceparent)).toEqual([
      expect.stringContaining(traceId),
      env.TRACEPARENT,
    ]);
  });

  test('runs the command all the same when a CLI is set up wrongly, and says so without the password', async () => {
    const result = await command(['run', 'sh', '-c', 'echo "$DOCKER_HOST"'], { DOCKER_HOST: 'ssh://me:hunter2@far' });
    expect(result).toMatchObject({ code: 0, stdout: 'ssh://me:hunter2@far\n' });
    expect(result.stderr).toMatch(/^specgate: docker is not guarded: DOCKER_HOST cannot be "ssh:\/\/me:\*\*\*@far"/);
  });

  test.each([
    ['docker', ['-D', '-H', 'tcp://127.0.0.1:2', 'stack', 'deploy', '-c', 'stack.yml'], '-D stack deploy -c stack.yml'],
    ['nomad', ['job', 'run', '-address=http://127.0.0.1:2', 'web.hcl'], 'job run web.hcl'],
    ['nomad', ['alloc', 'exec', '-task', 'a', '1f', 'app', '-address=b'], 'alloc exec -task a 1f app -address=b'],
    ['swarmctl', ['-s/absent/control.sock', 'node', 'ls'], 'node ls'],
  ])('takes over the address in %s %j', async (name, args, rest) => {
    const file = join(tempDir(), name);
    writeFileSync(file, '#!/bin/sh\necho "$@"\n', { mode: 0o755 });
    expect(await command(['run', '--', file, ...args])).toEqual({ code: 0, stdout: `${rest}\n`, stderr: '' });
  });

  test("leaves a shimmed call its arguments' bytes, its input and its exit code, also beside 40 others", async () => {
    const bin = tempDir();
    writeFileSync(join(bin, 'nomad'), '#!/bin/sh\nprintf "%s|" "$@" | od -An -tx1; cat; exit 7\n', { mode: 0o755 });
    const script = `for i in $(seq 40); do nomad status "$i" </dev/null | grep -c 7c & done; wait
      echo in | nomad var put '' "a
b" "it's" "$(printf '\\351')" '$HOME' 1 2 3 4 "$(seq 9000)"; echo $?`;
    const env = { ...nowhere(), PATH: `${bin}:${process.env.PATH}` };
    const directly = await run('sh', ['-c', script], { env });
    expect(directly.stdout).toMatch(/^(1\n){40}[^]* e9[^]*in\n7\n$/);
    expect(await command(['run', 'sh', '-c', script], env)).toEqual(directly);
  });

  test('leaves a script that sets a proxy the address that the proxy is for', async () => {
    const env = { NOMAD_ADDR: 'http://nomad.test:4646' };
    const addressIn = async (line: string) =>
      (await command(['run', 'sh', '-c', `${line}; echo $NOMAD_ADDR`], env)).stdout;
    expect(await addressIn('export HTTP_PROXY=http://127.0.0.1:1')).toBe(`${env.NOMAD_ADDR}\n`);
    expect(await addressIn('true')).toMatch(/^http:\/\/127\.0\.0\.1:/);
  });

  test.for([
    ['terraform', 'swift', true],
    ['tofu', 'swift', true],
    ['terragrunt', 'swift', true],
    ['pulumi', 'swift', true],
    ['terraform', 'local', false],
    ['openstack', 'swift', false],
  ] as const)('gives %s with a %s backend the Swift front: %s', async ([name, backend, isGuarded]) => {
    const folder = tempDir();
    writeFileSync(join(folder, name), '#!/bin/sh\nprintf %s "$OS_AUTH_URL"\n', { mode: 0o755 });
    writeFileSync(join(folder, 'main.tf'), `terraform {\n backend "${backend}" {}\n}`);
    const OS_AUTH_URL = 'http://127.0.0.1:1/v3';
    const { stdout } = await command(['run', '--', join(folder, name), `-chdir=${folder}`, 'init'], { OS_AUTH_URL });
    expect(stdout).toMatch(isGuarded ? /^http:\/\/127\.0\.0\.1:\d{4,}\/v3$/ : OS_AUTH_URL);
  });

  test('finds the program behind a wrapper that looks on PATH for the next one', async () => {
    const [wrappers, bin] = [tempDir(), tempDir()];
    const wrapper = `#!/bin/sh\nPATH=$(echo "$PATH" | sed 's#${wrappers}:##') exec tofu "$@"\n`;
    writeFileSync(join(wrappers, 'tofu'), wrapper, { mode: 0o755 });
    writeFileSync(join(bin, 'tofu'), '#!/bin/sh\necho real\n', { mode: 0o755 });
    const env = { PATH: `${wrappers}:${bin}:${process.env.PATH}` };
    expect(await command(['run', 'sh', '-c', 'tofu; ! command -v pulumi'], env)).toMatchObject({
      code: 0,
      stdout: 'real\n',
    });
  });
});
