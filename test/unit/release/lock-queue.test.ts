// The order of the waiters for a lock, and the locks of a deploy that writes to several namespaces.
import { describe, expect, test } from 'vitest';
import { lockModel } from './lock-model.ts';
import { world } from './world.ts';

/** A holder, and waiters that arrive 100 ms apart. */
async function queueOf(count: number) {
  const self = world();
  const runs = [];
  for (let at = 0; at <= count; at++) {
    runs.push(self.start(`r${at}`, { timeoutMs: 900_000 }));
    await self.pass(100);
  }
  /** Ends each command as soon as it has started, and gives the order in which they did. */
  async function drain(expected: number) {
    const order: number[] = [];
    while (order.length < expected && self.time.monotonic < 600_000) {
      const next = runs.findIndex((run, at) => run.starts > 0 && !order.includes(at));
      if (next >= 0 && order.push(next)) runs[next].end(0);
      await self.pass(100);
    }
    return order;
  }
  return { ...self, runs, drain };
}

describe('the queue', () => {
  test('serves 50 waiters in the order of arrival, tells each its place, and costs under 32 calls a second', async () => {
    const { runs, drain, pass, cluster } = await queueOf(50);
    for (const [place, { said }] of [...runs.entries()].slice(1))
      expect(said).toEqual([expect.stringMatching(`it is held by r0 since .*; place ${place} in the queue$`)]);
    cluster.calls = 0;
    await pass(60_000);
    expect(cluster.calls / 60).toBeLessThan(32);
    expect(await drain(51)).toEqual([...runs.keys()]);
    expect(runs[50].said[1]).toMatch(/^waiting for the lock "shop": place \d+ in the queue$/);
    expect(cluster.tickets.size).toBe(0);
  });

  test.each([1, 20])('is delayed by at most a lease when its first %i waiters die', async (dead) => {
    for (const phaseMs of [0, 1_700, 3_400, 4_900]) {
      const { runs, pass, cluster } = await queueOf(dead + 1);
      await pass(5_000 + phaseMs);
      for (let at = 1; at <= dead; at++) cluster.cutOff.add(`r${at}`);
      runs[0].end(0);
      await pass(15_000);
      expect([runs.at(-1).starts, cluster.tickets.size]).toEqual([1, 0]);
    }
  });

  test('gives a waiter that was taken for dead its place back', async () => {
    const { drain, pass, cluster } = await queueOf(3);
    cluster.cutOff.add('r1');
    await pass(20_000);
    expect(cluster.tickets.has('r1')).toBe(false);
    cluster.cutOff.clear();
    await pass(6_000);
    expect(await drain(4)).toEqual([0, 1, 2, 3]);
  });

  test('keeps its order through a stall of the cluster', async () => {
    const { runs, drain, pass, cluster, time } = await queueOf(12);
    const endsAt = time.monotonic + 14_000;
    // The later waiters hear first, when no ticket ahead of them has been renewed for long.
    cluster.delayMs = (actor) => endsAt - time.monotonic - 50 * Number(actor.slice(1));
    expect(await pass(5_000).then(() => drain(13))).toEqual([...runs.keys()]);
  });

  test('outlasts a long outage, though a cluster that never answers is given up', async () => {
    const { start, drain, pass, cluster } = await queueOf(2);
    for (const actor of ['r0', 'r1', 'r2', 'late']) cluster.cutOff.add(actor);
    const late = start('late', { timeoutMs: 900_000 });
    await pass(90_000);
    cluster.cutOff.clear();
    await pass(2_000);
    expect([late.exit, await drain(3)]).toEqual([5, [0, 1, 2]]);
  });

  test('is left by a waiter that is stopped', async () => {
    const { runs, pass, cluster } = await queueOf(2);
    runs[1].signal('SIGTERM');
    await pass(100);
    expect([runs[1].exit, [...cluster.tickets.keys()]]).toEqual(['SIGTERM', ['r2']]);
  });
});

describe('a deploy to several namespaces', () => {
  function namespaces() {
    const { start, pass, clock } = world();
    const places = { a: lockModel(clock, 'a'), b: lockModel(clock, 'b') };
    const begin = (actor: string, home: string) => {
      const run = start(actor, { store: places[home].storeFor(actor) });
      run.written = [];
      run.writeTo = (place: string) =>
        run.tracking.lockIn(places[place].storeFor(actor)).then(
          async () => run.written.push(`${place} ${await run.write()}`),
          (error) => run.written.push(error.message),
        );
      return run;
    };
    return { begin, pass, holders: () => [places.a, places.b].map(({ lock }) => lock?.holder.actor) };
  }

  test('waits for that of its first job, and keeps the lock that it started with', async () => {
    const { begin, pass, holders } = namespaces();
    const [first, second] = [begin('first', 'b'), begin('second', 'a')];
    await pass(100);
    second.writeTo('b');
    await pass(30_000);
    expect([second.written, holders()]).toEqual([[], ['second', 'first']]);
    first.end(0);
    await pass(1_000);
    expect([second.written, holders()]).toEqual([['b sent'], ['second', 'second']]);
    second.end(0);
    await pass(1_000);
    expect([second.exit, holders()]).toEqual([0, [undefined, undefined]]);
  });

  test("is not stuck when two deploys each hold the namespace of the other's first job", async () => {
    const { begin, pass } = namespaces();
    const runs = [begin('first', 'a'), begin('second', 'b')];
    await pass(100);
    for (const [at, place] of ['b', 'a'].entries()) runs[at].writeTo(place).then(() => runs[at].end(0));
    await pass(3_000);
    expect(runs).toMatchObject([
      { exit: 0, written: ['b sent'] },
      { exit: 0, written: ['a sent'] },
    ]);
  });

  test('tries a further namespace once, and then writes no more and exits 5', async () => {
    const { begin, pass } = namespaces();
    const [, run] = [begin('first', 'b'), begin('second', 'a')];
    await pass(100);
    for (const place of ['a', 'b', 'a']) await run.writeTo(place);
    const refusal = expect.stringContaining('"shop" in namespace "b" was not had (it is held by first');
    expect(run.written).toEqual(['a sent', refusal, refusal]);
    run.end(0);
    await pass(1_000);
    expect(run.exit).toBe(5);
  });
});
