// A flag that is mistyped or idle must not turn a guarded deploy into one that nothing watches.
import { expect, test } from 'vitest';
import { suite } from '../../../lab/suite.ts';
import { crashing, useStacks } from './stacks.ts';

suite("a deploy's flags", ['swarm', 'docker'], () => {
  const lab = useStacks();

  test.each([
    ['--lock --atomic', '--lock'],
    ['--actor --atomic', '--actor'],
    ['--lock= --atomic', 'is a variable in it unset?'],
    ['--wait-timeout 2m', 'add --wait or --atomic'],
    ['--lock shop --wait-timeout 2m', 'add --wait or --atomic'],
    ['--lock-timeout 2m --wait', 'add --lock NAME or --atomic'],
    ['--logs 5', 'add --wait or --atomic'],
    ['--allow-empty', 'add --wait or --atomic'],
    ['--atomic --lock shop --wait=false', '--atomic always waits'],
    ['--wait=perhaps', 'perhaps'],
  ])('%s exits 2, and starts nothing', async (flags, message) => {
    const result = await lab.run(flags.split(' '), ['echo', 'started']);
    expect(result).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  });

  for (const flags of ['--wait=true', '--wait --wait-timeout 1m30s', '--wait --wait-timeout=90sec']) {
    lab.scenario(`${flags} waits`, async (stack) => {
      const { code, stderr } = await lab.run(flags.split(' '), stack.command({ a: crashing('1') }));
      expect(stderr).toContain('a rollout failed');
      expect(code).toBe(3);
    });
  }
});
