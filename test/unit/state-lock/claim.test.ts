// The timed claim on a virtual clock, with delays that a real store cannot be made to show at will.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Claimant } from '../../../src/fronts/shared/state-lock/claim.ts';
import { manualClock, settled } from '../guard/clock.ts';

const call = { context: undefined, signal: new AbortController().signal };

/** A store with one object that never expires, in which the write that lands last wins. */
function world() {
  const { timer, advance } = manualClock();
  const time = { now: 0, suspended: 0 };
  const clock = { timer, monotonicMs: () => time.now, wallMs: () => time.now + time.suspended, random: () => 0 };
  const pause = (ms: number) => new Promise<void>((resolve) => timer(ms, resolve));
  const object = { body: undefined as Buffer };
  const claimant = (readMs = 0, writeMs = 0) => {
    const store = {
      async read() {
        const { body } = object;
        await pause(readMs);
        return { status: body ? 200 : 404, headers: [], body };
      },
      async put(_name, body) {
        await pause(writeMs);
        object.body = body;
        return { status: 201, headers: [], body: undefined };
      },
      stat: undefined,
    };
    return new Claimant(store, 'a.lock', clock);
  };
  async function until<T>(work: Promise<T>) {
    let done = false;
    void work.finally(() => (done = true));
    for (await settled(); !done; await settled()) {
      time.now += 100;
      advance(100);
    }
    return work;
  }
  return { time, object, pause, claimant, until };
}

test('no two rivals get the turn, however late their reads and writes are', async () => {
  const tenths = (most: number) => fc.integer({ min: 0, max: most }).map((n) => n * 100);
  const rival = fc.record({ startMs: tenths(25), readMs: tenths(12), writeMs: tenths(40) });
  let won = 0;
  const property = fc.asyncProperty(fc.array(rival, { minLength: 2, maxLength: 4 }), async (rivals) => {
    const { pause, claimant, until } = world();
    const attempts = rivals.map(({ startMs, readMs, writeMs }) =>
      pause(startMs).then(() => claimant(readMs, writeMs).attempt(call)),
    );
    const winners = (await until(Promise.all(attempts))).filter((result) => typeof result !== 'string');
    won += winners.length;
    expect(winners.length).toBeLessThanOrEqual(1);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
  expect(won).toBeGreaterThan(50);
});

test('a claim has a format number, and a turn that a suspend has used up is not released', async () => {
  const { time, object, claimant, until } = world();
  const turn = await until(claimant().attempt(call));
  if (typeof turn === 'string') throw new Error(turn);
  expect(turn.remainingMs()).toBeGreaterThan(10_000);
  time.suspended = 13_000;
  expect(turn.remainingMs()).toBeLessThan(0);
  await until(turn.release(call));
  expect(JSON.parse(object.body.toString())).toEqual({ format: 1, claim: expect.any(String) });
});

test('a claim of an unknown format is waited for, until it would have expired', async () => {
  const { time, object, claimant, until } = world();
  object.body = Buffer.from('{"format":2}');
  const waiter = claimant();
  while ((await until(waiter.attempt(call))) === 'busy');
  expect(time.now).toBeGreaterThan(17_000);
  expect(JSON.parse(object.body.toString()).format).toBe(1);
});
