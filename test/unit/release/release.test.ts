import { describe, expect, test } from 'vitest';
import { PermanentError } from '../../../src/release/contract.ts';
import { change, crashing, endless, healthy, world } from './world.ts';

/** Runs one deploy whose command ends at once. */
async function deploy(changes, { exit = 0, ...options }: any = {}) {
  const { start, pass, cluster } = world();
  const run = start('a', { changes, ...options });
  await pass(100);
  run.end(exit);
  await pass(45_000);
  expect(cluster.lock).toBeUndefined();
  return run;
}

describe('the lock', () => {
  test('keeps a second command waiting for as long as its holder lives, and says who that is', async () => {
    const { start, pass } = world();
    const [first, second] = [start('a'), start('b')];
    await pass(50_000);
    expect([first.starts, second.starts]).toEqual([1, 0]);
    expect(second.said).toEqual(['waiting for the lock "shop": it is held by a since 1970-01-01T00:00:00Z']);
    first.end(0);
    await pass(500);
    expect([first.exit, second.starts]).toEqual([0, 1]);
  });

  test('that is not had in time exits 5, and the command is not started', async () => {
    const { start, pass } = world();
    start('a');
    const second = start('b', { timeoutMs: 2_000 });
    await pass(3_000);
    expect(second).toMatchObject({ exit: 5, starts: 0 });
    expect(second.said.at(-1)).toContain('after 2 s (--lock-timeout), it is held by a');
  });

  test('that cannot be had for lack of a right exits 5 at once', async () => {
    const { start, pass } = world();
    const run = start('a', { store: { acquire: () => Promise.reject(new PermanentError('no right')) } });
    await pass(100);
    expect(run).toMatchObject({ exit: 5, starts: 0 });
  });

  test('passes to a waiter when its holder is cut off, and never admits writes of both', async () => {
    const { start, pass, cluster } = world();
    const web = change('web');
    const [first, second] = [start('a', { changes: [web] }), start('b')];
    await pass(4_000);
    cluster.cutOff.add('a');
    let lastWriteAt = 0;
    let elapsed = 0;
    for (; second.starts === 0; elapsed += 100) {
      if ((await first.write()) === 'sent') lastWriteAt = elapsed;
      await pass(100);
    }
    expect(elapsed).toBeLessThan(16_000);
    expect(elapsed - lastWriteAt).toBeGreaterThanOrEqual(5_000);

    cluster.cutOff.clear();
    expect(await first.write()).toContain('was lost');
    first.end(1);
    await pass(1_000);
    expect([first.exit, web.undone, cluster.lock.holder.actor]).toEqual([5, 0, 'b']);
  });

  test('is asked for again after a suspend, which the monotonic clock does not see', async () => {
    const { start, pass, cluster, time } = world();
    const run = start('a');
    await pass(100);
    time.suspended += 60_000;
    cluster.lock = { holder: { id: 'b' } };
    expect(await run.write()).toContain('was lost');
  });

  test('is kept through an outage in which nobody took it', async () => {
    const { start, pass, cluster } = world();
    const run = start('a');
    await pass(100);
    cluster.cutOff.add('a');
    await pass(40_000);
    expect(await run.write()).toContain('could not be renewed');
    cluster.cutOff.clear();
    expect(await run.write()).toBe('sent');
  });

  test('that another removed a moment before the end still exits 5', async () => {
    const { start, pass, cluster } = world();
    const run = start('a');
    await pass(100);
    cluster.lock = undefined;
    run.end(0);
    await pass(100);
    expect(run.exit).toBe(5);
  });
});

describe('the exit code', () => {
  test('is 0 when every rollout is healthy, and nothing is undone', async () => {
    const changes = [change('web'), change('db')];
    const run = await deploy(changes);
    expect([run.exit, changes[0].undone]).toEqual([0, 0]);
    expect(run.said).toEqual(['the deploy succeeded', '  deployed: db, web']);
    expect(await run.write()).not.toBe('sent');
  });

  test('is 3 when a rollout fails, and all is undone without waiting for the others', async () => {
    const changes = [change('web', crashing), change('db', endless), change('new', healthy, { action: 'created' })];
    const run = await deploy(changes);
    expect([run.exit, ...changes.map(({ undone }) => undone)]).toEqual([3, 1, 1, 1]);
    expect(run.said.slice(1)).toEqual([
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

  test.each([
    ['the command removed an object', { action: 'removed' }],
    ["another's edit is in the way", { undo: async () => ({ outcome: 'left', reason: 'edited' }) }],
    ['the undo never gets through', { undo: () => Promise.reject(new Error('no route')) }],
    ['the undo is not allowed', { undo: () => Promise.reject(new PermanentError('no right')) }],
    ['the earlier spec does not run', { after: crashing }],
    ['the earlier spec takes too long', { after: endless }],
  ])('is 4 if %s', async (_why, options) => {
    const run = await deploy([change('web', healthy, options)], { exit: 1 });
    expect(run.exit).toBe(4);
    expect(run.said.at(-1)).toContain('not put back: service web');
  });

  test('is not 0 if it is unknown what the command changed', async () => {
    const targets = [{ track: () => ({ changes: () => Promise.reject(new Error('no route')) }) }];
    expect((await deploy([], { targets })).exit).toBe(4);
    expect((await deploy([], { targets, undo: false })).exit).toBe(3);
  });
});

test('a lost connection during the wait is ridden out', async () => {
  let tries = 0;
  const run = await deploy([change('web', () => (++tries < 5 ? Promise.reject(new Error('reset')) : healthy()))]);
  expect([run.exit, tries]).toEqual([0, 5]);
});

test.each([
  ['one signal undoes the deploy', ['SIGTERM'], healthy, 'SIGTERM'],
  ['a second abandons the undo', ['SIGTERM', 'SIGINT'], endless, 4],
])('%s', async (_what, signals, after, exit) => {
  const { start, pass, cluster } = world();
  const web = change('web', endless, { after });
  const run = start('a', { changes: [web] });
  await pass(100);
  run.end(0);
  for (const signal of signals) {
    await pass(500);
    run.signal(signal);
  }
  await pass(500);
  expect([run.exit, web.undone, cluster.lock]).toEqual([exit, 1, undefined]);
});

test.each([
  ['a conflict, as often as allowed', [1, true], 3],
  ['no other failure', [1, false], 1],
  ['no success', [0, true], 1],
  ['no signal', ['SIGKILL', true], 1],
])('--retry repeats %s', async (_what, ending, starts) => {
  const { start, pass } = world();
  const run = start('a', { retries: 2 });
  for (let round = 0; round < 5; round++) {
    await pass(2_000);
    run.end(...ending);
  }
  expect([run.starts, run.exit]).toEqual([starts, ending[0]]);
});
