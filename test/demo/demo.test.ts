// The demo does what the README says, and leaves nothing behind.
import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { docker, must, ROOT, start } from '../lab/index.ts';
import { suite } from '../lab/suite.ts';
import { SWIFT } from '../lab/swift.ts';

suite('npm run demo', ['swarm', 'docker', 'nomad', ...SWIFT, 'opentofu'], () => {
  test('shows the failure, the fix and a real conflict; with --keep it stays up until interrupted', async () => {
    // Without its build step, which would pull dist/ from under the other tests.
    const demo = start('npm', ['run', '--silent', '--ignore-scripts', 'demo', '--', '--keep'], { cwd: ROOT });
    await demo.until('the invitation', () => demo.stdout.includes('Ctrl-C'), 270_000);
    expect(demo.stdout).toMatch(/non-zero exit \(7\)[^]*exit 3, versions: api 1[^]*exit 137\), versions: api 3/);
    expect(demo.stdout).toMatch(
      /recover store[^]*exit 0, versions: api 1[^]*rollback store[^]*exit 0, versions: api 1/,
    );
    expect(demo.stdout).toMatch(/releases store[^]*deployed[^]*undone[^]*undone[^]*exit 0, versions: api 2/);
    expect(demo.stdout).toMatch(
      /Directly[^]*out of sequence\n.*exit 1, 4 of 10[^]*exit 0, 10 of 10[^]*read: Labels\.team/,
    );

    expect(demo.stdout).toMatch(/Nomad: [^]*acknowledged, [1-9]\d* lost[^]*acknowledged, 0 lost[^]*read: TaskGroups/);
    const [, address, enter, nomad] = /NOMAD_ADDR=(\S+).*\n *nsenter (.*--net) (\S+) job status/.exec(demo.stdout);
    const status = [...enter.split(' '), nomad, 'job', 'status'];
    expect(await must('nsenter', status, { env: { NOMAD_ADDR: address } })).toMatch(/^web /m);

    expect(demo.stdout).toMatch(/Swift: [^]*NotImplemented[^]*holds the state lock[^]*exit 0, after the first/);

    const [, host, socket] = /DOCKER_HOST=(unix:\/\/(\S+))/.exec(demo.stdout);
    expect(await docker(host).must(['service', 'ls', '--format', '{{.Name}}'])).toBe('web');

    // A terminal sends Ctrl-C to the whole process group.
    process.kill(-demo.pid, 'SIGINT');
    await demo.exited;
    expect(demo.stderr).toBe('');
    expect(existsSync(dirname(socket))).toBe(false);
  }, 330_000);
});
