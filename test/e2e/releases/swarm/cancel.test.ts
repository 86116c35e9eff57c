// How CI systems and people really cancel a deploy, and what `run` must survive meanwhile.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { type Process, SPECGATE, start, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { ended, type Stack, service, shell, useStacks, WATCHFUL } from './stacks.ts';

const watched = (release: string) => service(release, { deploy: { update_config: WATCHFUL } });
const isAlive = (pid: string) => {
  try {
    return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return false;
  }
};

suite('a cancelled deploy', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const { scenario } = lab;
  const awaitWait = (run: Process, stack: Stack) =>
    run.until('the wait', () => run.stderr.includes(`specgate: service ${stack.name}_b`), 80_000);
  /** Runs a script in which `specgate` is the build under test. */
  const script = (text: string, args: string[], env = {}) =>
    start('sh', ['-c', `specgate() { "${process.execPath}" "${SPECGATE}" "$@"; }\n${text}`, 'sh', ...args], {
      env: { DOCKER_HOST: lab.swarm.host, TMPDIR: lab.dir, ...env },
      kept: true,
    });

  const cancels: [string, NodeJS.Signals[], number, number[]][] = [
    ['TERM and HUP together, as Buildkite sends', ['SIGTERM', 'SIGHUP'], 0, [129, 143]],
    ['one Ctrl-C that npm repeats', ['SIGINT', 'SIGINT'], 5, [130]],
    ['TERM again and again, as Jenkins sends', ['SIGTERM', 'SIGTERM', 'SIGTERM'], 500, [143]],
  ];
  for (const [name, signals, gapMs, codes] of cancels) {
    scenario(`is undone after ${name}`, async (stack) => {
      await stack.seed({ a: service('1'), b: service('1') });
      const run = lab.start(['run', '--atomic', '--', ...stack.command({ a: watched('2'), b: watched('2') })]);
      await awaitWait(run, stack);
      await waitFor('the new tasks', async () => (await stack.running()).b[0] === '2', 80_000);
      for (const signal of signals) {
        run.child.kill(signal);
        await sleep(gapMs);
      }
      const { code, stderr } = await ended(run);
      expect(await stack.running(), stderr).toEqual({ a: ['1'], b: ['1'] });
      expect(stderr).toContain('It was undone');
      expect(codes).toContain(code);
    });
  }

  scenario('is undone after its terminal has closed', async (stack) => {
    await stack.seed({ b: service('1') });
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ b: watched('2') })]);
    await awaitWait(run, stack);
    run.child.stderr.destroy();
    run.child.kill('SIGHUP');
    await sleep(5);
    run.child.kill('SIGHUP');
    expect([await run.exited, await stack.running()]).toEqual([129, { b: ['1'] }]);
  });

  scenario("is undone in CI when only the step's shell is signalled, as on GitHub", async (stack) => {
    await stack.seed({ b: service('1') });
    // The lab ends what outlives its own process by 5 s, so that process is a runner which reads the step's output.
    const run = [process.execPath, SPECGATE, 'run', '--atomic', '--', ...stack.command({ b: watched('2') })];
    const step = script(`sh -c 'echo $$; "$@"; echo next' sh "$@" | cat`, run, { CI: 'true' });
    await awaitWait(step, stack);
    process.kill(Number(await step.until("the shell's id", () => /^(\d+)\n/.exec(step.stdout)?.[1])), 'SIGKILL');
    const { stderr } = await ended(step);
    expect(await stack.running(), stderr).toEqual({ b: ['1'] });
    expect(stderr).toContain('It was undone');
  });

  scenario('is stored but not awaited after a second, deliberate Ctrl-C', async (stack) => {
    const slow = service('1', { healthcheck: { test: ['CMD', 'true'], interval: '8s' } });
    await stack.seed({ b: slow });
    const run = lab.start(['run', '--atomic', '--', ...stack.command({ b: watched('2') })]);
    await awaitWait(run, stack);
    await waitFor('the new task', async () => (await stack.running()).b[0] === '2', 80_000);
    run.child.kill('SIGINT');
    await run.until('the undo', () => run.stderr.includes('undoing the deploy'));
    await sleep(1_000);
    run.child.kill('SIGINT');
    const { code, stderr } = await ended(run);
    expect(stderr).toContain('The earlier specs are stored again, but were not yet seen to run');
    expect([code, await stack.stored()]).toEqual([4, { b: '1' }]);
  });

  scenario('says how it ended on a terminal that has no size', async (stack) => {
    const line = `"$NODE" "$SPECGATE" run --atomic --lock ${stack.name} -- sh -c "exit 9"`;
    const env = { CI: undefined, TERM: 'xterm', SHELL: '/bin/sh', NODE: process.execPath, SPECGATE };
    const { stdout } = await ended(script(`script -qec '${line}' /dev/null </dev/null`, [], env));
    expect(stdout).toContain('the deploy failed: the command ended with 9');
  });

  scenario('takes its command with it when it is killed', async (stack) => {
    const run = lab.start(['run', '--lock', stack.name, '--', ...shell('sleep 120 & echo $$ $!', 'wait')]);
    const pids = (await run.until('the command', () => run.stdout.trim(), 80_000)).split(' ');
    expect(pids.map(isAlive)).toEqual([true, true]);
    // This rejects if the lab itself has to end a process that was left behind.
    await run.stop('SIGKILL');
    expect(pids.map(isAlive)).toEqual([false, false]);
  });

  scenario('keeps its lock while nobody reads its standard error', async (stack) => {
    const reading = join(lab.dir, unique('reading'));
    const deploy = stack.command({ b: service('1', { deploy: { update_config: { monitor: '30s' } } }) });
    // The command leaves the pipe full, so that the first line of the wait cannot be written.
    const command = shell(deploy, 'echo written', 'timeout 1 cat /dev/zero >&2 || true');
    const pipeline = script(
      `exec 3>&1; { specgate "$@" 2>&1 >&3; echo "exit $?" >&3; } | { until [ -e ${reading} ]; do sleep 0.2; done; tr -d '\\0'; }`,
      ['run', '--atomic', '--lock', stack.name, '--', ...command],
    );
    await pipeline.until('the writes', () => pipeline.stdout.includes('written'), 80_000);
    const rival = await lab.run(['--lock', stack.name, '--lock-timeout', '22s'], ['true']);
    writeFileSync(reading, '');
    const { stdout } = await ended(pipeline);
    expect(rival.code, rival.stderr).toBe(5);
    expect(stdout).toMatch(/the deploy succeeded/);
    expect(stdout).toContain('exit 0');
  });
});
