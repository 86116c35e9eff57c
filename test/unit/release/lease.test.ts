import { describe, expect, test } from 'vitest';
import { PermanentError } from '../../../src/release/contract.ts';
import { change, world } from './world.ts';

describe('the lock', () => {
  test('keeps a second command waiting for as long as its holder lives, and says who that is', async () => {
    const { start, pass } = world();
    const [first, second] = [start('a'), start('b')];
    await pass(50_000);
    expect([first.starts, second.starts]).toEqual([1, 0]);
    expect(second.said).toEqual([
      'waiting for the lock "shop": it is held by a since 1970-01-01T00:00:00Z; place 1 in the queue',
    ]);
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
    const { start, pass, cluster } = world();
    const acquire = () => Promise.reject(new PermanentError('no right'));
    const run = start('a', { store: { ...cluster.storeFor('a'), acquire } });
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
      void first.write().then((result) => result === 'sent' && (lastWriteAt = elapsed));
      await pass(100);
    }
    expect(elapsed).toBeLessThan(16_000);
    expect(elapsed - lastWriteAt).toBeGreaterThanOrEqual(5_000);

    cluster.cutOff.clear();
    await pass(1_000);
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
    const early = run.write();
    await pass(20_000);
    const late = run.write();
    await pass(10_000);
    cluster.cutOff.clear();
    await pass(1_000);
    expect([await early, await late]).toEqual([expect.stringContaining('could not be renewed'), 'sent']);
  });

  test('is not reported as lost if the command ends during an outage', async () => {
    const { start, pass, cluster } = world();
    const run = start('a');
    await pass(100);
    cluster.cutOff.add('a');
    await pass(12_000);
    run.end(0);
    await pass(13_000);
    cluster.cutOff.clear();
    await pass(1_000);
    expect([run.exit, cluster.lock]).toEqual([0, undefined]);
  });

  test('is kept from a waiter when one renewal hangs', async () => {
    const { start, pass, cluster } = world();
    const [first, second] = [start('a'), start('b')];
    await pass(1_000);
    let hangs = 1;
    cluster.delayMs = (actor) => (actor === 'a' && hangs-- > 0 ? 600_000 : 0);
    await pass(60_000);
    expect([await first.write(), second.starts]).toEqual(['sent', 0]);
  });

  test('is had and kept though every call takes 6 s', async () => {
    const { start, pass, cluster } = world();
    cluster.delayMs = () => 6_000;
    const run = start('a');
    await pass(60_000);
    const write = run.write();
    await pass(10_000);
    run.end(0);
    await pass(30_000);
    expect([await write, run.exit, cluster.lock]).toEqual(['sent', 0, undefined]);
  });

  test('of a dead holder is taken with a short timeout too, but only after it was watched for a lease', async () => {
    const { start, pass, cluster } = world();
    start('a');
    start('b');
    await pass(100);
    cluster.cutOff.add('a').add('b');
    await pass(20_000);
    const run = start('c', { timeoutMs: 0 });
    await pass(24_000);
    expect(run.starts).toBe(0);
    await pass(2_000);
    expect(run.starts).toBe(1);
  });

  test.each([60_000, 0])('of a dead holder is taken though calls fail every 3 s (timeout %i)', async (timeoutMs) => {
    const { start, pass, cluster } = world();
    start('a');
    await pass(100);
    cluster.cutOff.add('a');
    await pass(20_000);
    const run = start('b', { timeoutMs });
    for (let round = 0; round < 7; round++) {
      await pass(2_600);
      cluster.cutOff.add('b');
      await pass(400);
      cluster.cutOff.delete('b');
    }
    expect(run.starts).toBe(1);
  });

  test('is not taken from a live holder that is slow to renew after each of several outages', async () => {
    const { start, pass, cluster } = world();
    const [first, second] = [start('a'), start('b', { timeoutMs: 900_000 })];
    await pass(2_900);
    for (let round = 0; round < 5; round++) {
      cluster.cutOff.add('a').add('b');
      await pass(40_000);
      cluster.cutOff.delete('b');
      await pass(8_000);
      cluster.cutOff.delete('a');
      await pass(2_900);
    }
    expect([await first.write(), second.starts]).toEqual(['sent', 0]);
  });

  test("is not taken from a live holder that the cluster's clocks call dead", async () => {
    const { start, pass, cluster } = world();
    cluster.skewMs = 3_600_000;
    start('a');
    const run = start('b', { timeoutMs: 0 });
    await pass(4_000);
    expect([run.exit, cluster.lock.holder.actor, cluster.tickets.size]).toEqual([5, 'a', 0]);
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
