import { describe, expect, test } from 'vitest';
import { PermanentError } from '../../../src/release/contract.ts';
import { change, crashing, deploy, endless, healthy, starting, until, world } from './world.ts';

describe('the exit code', () => {
  test('is 0 when every rollout is healthy, and nothing is undone', async () => {
    const changes = [change('web'), change('db')];
    const run = await deploy(changes);
    expect([run.exit, changes[0].undone, run.lock]).toEqual([0, 0, undefined]);
    expect(run.said).toEqual(['the deploy succeeded', '  deployed: db, web']);
    expect(await run.write()).not.toBe('sent');
  });

  test('is 3 when a rollout fails, and all is undone without waiting for the others', async () => {
    const changes = [change('web', crashing), change('db', endless), change('new', healthy, { action: 'created' })];
    const run = await deploy(changes);
    expect([run.exit, ...changes.map(({ undone }) => undone), run.lock]).toEqual([3, 1, 1, 1, undefined]);
    expect(run.seconds).toBeLessThan(2);
    expect(run.said.slice(-4)).toEqual([
      'the deploy failed: a rollout failed. It was undone',
      '  failed: service web: paused: exit 1',
      '  put back: db, web',
      '  removed, as the command had created it: new',
    ]);
  });

  test('is 3 after a timeout, with the last status', async () => {
    const web = change('web', endless);
    const run = await deploy([web], { undo: false });
    expect([run.exit, web.undone]).toEqual([3, 0]);
    expect(run.said).toContain('  failed: service web: timed out: 0 of 1 running');
  });

  test("is the command's if it failed, after the undo", async () => {
    const web = change('web');
    expect([(await deploy([web], { exit: 7 })).exit, web.undone]).toEqual([7, 1]);
  });

  test('is 3 if a write was refused, though the command went on and exited 0', async () => {
    const web = change('web');
    const journal = { refusals: () => [{ kind: 'service', name: 'api', reason: 'port 80 is in use' }] };
    const run = await deploy([web], { journal });
    expect([run.exit, web.undone]).toEqual([3, 1]);
    expect(run.said).toContain('  refused: service api: port 80 is in use');
  });

  test('is 3 if the command went round the sidecar', async () => {
    const run = await deploy([], { unguarded: () => ['no request reached specgate'] });
    expect([run.exit, run.said.at(-1)]).toEqual([3, '  no request reached specgate']);
  });

  test.each([
    ['the command removed an object', { action: 'removed' }],
    ["another's edit is in the way", { undo: async () => ({ outcome: 'left', reason: 'edited' }) }],
    ['the undo never gets through', { undo: () => Promise.reject(new Error('no route')) }],
    ['the undo is not allowed', { undo: () => Promise.reject(new PermanentError('no right')) }],
    ['the earlier spec does not run', { after: crashing }],
    ['the earlier spec takes too long', { after: endless }],
    ['the earlier spec runs another build', { caveat: 'its tag now names another image' }],
  ])('is 4 if %s', async (_why, options) => {
    const run = await deploy([change('web', healthy, options)], { exit: 1 });
    expect([run.exit, run.lock]).toEqual([4, undefined]);
    expect(run.said.at(-1)).toContain('not put back: service web');
  });

  test('is not 0 if it is unknown what the command changed, and what is known goes back', async () => {
    const journal = { settle: () => Promise.reject(new Error('no route')) };
    const web = change('web');
    expect([(await deploy([web], { journal })).exit, web.undone]).toEqual([4, 1]);
    expect((await deploy([], { journal, undo: false })).exit).toBe(3);
  });
});

describe('a bystander', () => {
  const bystander = (findingAt) => change('cron', findingAt, { action: 'unchanged', isBystander: true });
  const down = () => starting({ isTroubled: true, detail: 'exit 1' });

  test('that stays down gives exit 6, and the hotfix stays', async () => {
    const web = change('web');
    const run = await deploy([web, bystander(down)]);
    expect([run.exit, web.undone]).toEqual([6, 0]);
    expect(run.seconds).toBeLessThan(30);
    expect(run.said).toContain('  down before the deploy: service cron: exit 1');
  });

  test('that the release cures gives exit 0', async () => {
    const run = await deploy([change('web', until(40, endless, healthy)), bystander(until(50, down, healthy))]);
    expect(run.exit).toBe(0);
  });

  test('does not hide a failure of the release', async () => {
    const web = change('web', until(40, endless, crashing));
    expect([(await deploy([web, bystander(crashing)])).exit, web.undone]).toEqual([3, 1]);
  });
});

describe('while the command runs', () => {
  test('a CLI that waits for a failed rollout is sent away', async () => {
    const { start, pass } = world();
    const reasons = [];
    const dismissWaiters = (reason) => reasons.push(reason);
    start('a', {
      changes: [
        change('web', until(9, endless, crashing), { dismissWaiters }),
        change('db', endless, { dismissWaiters }),
      ],
    });
    await pass(8_000);
    expect(reasons).toEqual([]);
    await pass(4_000);
    expect(reasons).toEqual(['service web: paused: exit 1']);
  });

  test.each([
    ['waits until a running one-shot has ended', 30_000, 'free'],
    ['is refused if the one-shot outlasts the wait', Infinity, 'service migrate runs once and has not ended'],
  ])('a write %s', async (_what, endsAt, expected) => {
    const { start, pass, time } = world();
    const run = start('a', { capMs: 60_000 });
    await pass(100);
    let result;
    run.tracking
      .awaitOneShot({ kind: 'service', name: 'migrate' }, async () => time.monotonic < endsAt)
      .then(
        () => (result = 'free'),
        (error) => (result = error.message),
      );
    await pass(29_000);
    expect(result).toBeUndefined();
    await pass(32_000);
    expect(result).toContain(expected);
  });
});

describe('--retry', () => {
  async function repeat(ending, options = {}) {
    const { start, pass } = world();
    const run = start('a', { retries: 2, ...options });
    for (let round = 0; round < 5; round++) {
      await pass(2_000);
      run.end(...ending);
    }
    return run;
  }

  test.each([
    ['a conflict, as often as allowed', [1, true], 3],
    ['no other failure', [1, false], 1],
    ['no success', [0, true], 1],
    ['no signal', ['SIGKILL', true], 1],
  ])('repeats %s', async (_what, ending, starts) => {
    expect(await repeat(ending)).toMatchObject({ starts, exit: ending[0] });
  });

  test('says why a command cannot be run again', async () => {
    const run = await repeat([1, true], { obstacle: 'its input is gone' });
    expect([run.starts, run.exit]).toEqual([1, 1]);
    expect(run.said[0]).toContain('it is not run again, since its input is gone');
  });
});
