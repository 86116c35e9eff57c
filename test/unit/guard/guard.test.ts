// The guard against an upstream in memory: one object of labels, with an atomic version check.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { same } from '../../../src/spec/compare.ts';
import { Guard } from '../../../src/guard/guard.ts';
import { MAP } from '../../../src/spec/shape.ts';
import { holds } from '../../lab/seeded.ts';
import { manualClock, settled } from './clock.ts';

const LIMITS = { maxQueue: 100, maxWaitMs: 1000, writeTimeoutMs: 500, maxAttempts: 4 };
const observer = Object.fromEntries(
  ['queued', 'started', 'sending', 'compared', 'joined', 'finished', 'failed'].map((name) => [name, () => {}]),
);
const faults = [];
observer.comparisonFailed = (error?) => void faults.push(error);

function world(limits = LIMITS) {
  const clock = manualClock();
  const guard = new Guard(limits, clock.timer);
  const store = { version: 1, spec: {}, sends: [], applied: 0, beforeSend: (_spec, _deadline): any => settled() };
  const snapshot = () => ({ version: String(store.version), spec: store.spec });
  /** Reads now. The returned function writes. */
  const client = (edit, { policy = 'spec', batch = undefined, ...overrides }: any = {}, replyFor = undefined) => {
    const base = snapshot();
    const body = { ...base.spec, ...edit };
    const precondition = {
      version: base.version,
      shape: MAP,
      current: async () => snapshot(),
      base: async () => base,
      rewrite: ({ version }, spec) => ({ version, spec }),
      edit: { spec: () => body },
      acknowledge: async (merged, current) => (same(merged, current.spec, MAP) ? 'unwritten' : undefined),
      batch: batch && { key: batch, allows: () => true, replyFor },
      ...overrides,
    };
    const send = async (deadline, rewrite) => {
      const [version, spec] = [rewrite?.version ?? base.version, rewrite?.spec ?? body];
      store.sends.push(spec);
      await store.beforeSend(spec, deadline);
      if (spec.invalid) return { status: 'invalid', reply: 'invalid' };
      if (version !== String(store.version)) return { status: 'stale', reply: `stale at ${version}` };
      Object.assign(store, { spec, version: store.version + 1, applied: store.applied + 1 });
      return { status: 'applied', reply: 'ok' };
    };
    const object = { cluster: 'c', kind: 'k', id: 'x' };
    return (): Promise<any> =>
      guard.write({ object, policy, observer, hangUp: new AbortController().signal, precondition, send } as any);
  };
  return { clock, guard, store, client };
}

test('a fresh write costs one send and no read', async () => {
  const { store, client } = world();
  let reads = 0;
  expect(await client({ a: '1' }, { current: async () => reads++ })()).toMatchObject({
    outcome: 'forwarded',
    reply: 'ok',
  });
  expect([store.sends.length, reads]).toEqual([1, 0]);
});

test('a crowd that gives up at once leaves the queue together', async () => {
  const { guard, store, client } = world();
  store.beforeSend = () => new Promise(() => {});
  let refused = 0;
  for (let i = 0; i <= LIMITS.maxQueue; i++) client({ a: String(i) })().catch(() => refused++);
  await settled();
  guard.close();
  await settled();
  expect(guard.queueDepth).toBe(0);
  expect([refused, store.sends.length]).toEqual([LIMITS.maxQueue, 1]);
});

describe('a write that its caller asked to have altered or skipped', () => {
  const skipUnchanged = async (spec, current) =>
    same(spec, current.spec, MAP) ? { action: 'skip', reply: 'unsent' } : undefined;
  const addMark = async (spec) => ({ action: 'send', spec: { ...spec, mark: '1' } });
  const keepCount = (spec, current) => ({ spec: { ...spec, count: current.spec.count }, paths: ['count'] });
  const unreadable = () => Promise.reject(new Error('500'));

  test.each([0, 1])('is answered unsent, %i versions after its read', async (versions) => {
    const { store, client } = world();
    const write = client({}, { amend: skipUnchanged });
    store.version += versions;
    expect(await write()).toMatchObject({ status: 'applied', outcome: 'skipped', reply: 'unsent' });
    expect(store.sends).toEqual([]);
  });

  test.each([
    [0, 'forwarded'],
    [1, 'rebased'],
  ])('is altered before its first send, %i versions after its read', async (versions, outcome) => {
    const { store, client } = world();
    const write = client({ a: '1' }, { amend: addMark });
    store.version += versions;
    expect(await write()).toMatchObject({ outcome, reply: 'ok' });
    expect(store.sends).toEqual([{ a: '1', mark: '1' }]);
  });

  test('is not skipped past a conflict', async () => {
    const { client } = world();
    const write = client({ a: '1' }, { amend: skipUnchanged });
    await client({ a: '1' })();
    expect(await write()).toMatchObject({ outcome: 'conflict', reply: 'stale at 1' });
  });

  test('is altered in a batch too', async () => {
    const { store, client } = world();
    const options = { policy: 'merge', batch: 'k', amend: addMark };
    await Promise.all([client({ a: '1' }), client({ b: '1' }, options), client({ c: '1' }, options)].map((w) => w()));
    expect(store.sends).toEqual([{ a: '1' }, { a: '1', b: '1', c: '1', mark: '1' }]);
  });

  test('goes as it came if the object cannot be read', async () => {
    const { store, client } = world();
    expect(await client({ a: '1' }, { amend: addMark, current: unreadable })()).toMatchObject({ reply: 'ok' });
    expect(store.sends).toEqual([{ a: '1' }]);
  });

  test('carries the live value of a field that it keeps', async () => {
    const { store, client } = world();
    store.spec = { count: '9' };
    expect(await client({ count: '3', a: '1' }, { keep: keepCount })()).toMatchObject({ kept: ['count'] });
    expect(store.sends).toEqual([{ count: '9', a: '1' }]);
  });

  test.each([{ current: unreadable }, { edit: { spec: () => undefined } }])(
    'is not sent if the live value cannot be kept',
    async (fault) => {
      const { store, client } = world();
      const write = client({ count: '3' }, { keep: keepCount, ...fault });
      await expect(write()).rejects.toMatchObject({ reason: 'cannot-keep' });
      expect(store.sends).toEqual([]);
    },
  );
});

test("when the attempts run out, the caller gets the upstream's refusal of its own request", async () => {
  const { store, client } = world();
  store.beforeSend = () => store.version++;
  expect(await client({ a: '1' })()).toMatchObject({ outcome: 'conflict', reply: 'stale at 1', paths: [] });
  expect(store.sends).toHaveLength(LIMITS.maxAttempts);
});

test('a failed side read leaves the refusal as it is', async () => {
  const { store, client } = world();
  const write = client({ a: '1' }, { current: () => Promise.reject(new Error('403')) });
  store.version++;
  expect(await write()).toMatchObject({ outcome: 'unknown-base', reply: 'stale at 1' });
  expect(store.sends).toHaveLength(1);
});

test('a send with no reply is not repeated, and holds the turn only until the deadline', async () => {
  const { clock, store, client } = world();
  store.beforeSend = (spec, deadline) =>
    spec.stuck &&
    new Promise((_resolve, reject) => deadline.addEventListener('abort', () => reject(new Error('late'))));
  const [stuck, next] = [client({ stuck: '1' })(), client({ a: '1' })()];
  await settled();
  expect(store.sends).toEqual([{ stuck: '1' }]);
  clock.advance(LIMITS.writeTimeoutMs);
  await expect(stuck).rejects.toThrow('late');
  expect(await next).toMatchObject({ reply: 'ok' });
  expect(store.sends).toEqual([{ stuck: '1' }, { a: '1' }]);
});

test('closing refuses the waiting and the new, and lets the holder finish', async () => {
  const { guard, client } = world();
  const [first, second] = [client({ a: '1' })(), client({ b: '1' })()];
  guard.close();
  await expect(second).rejects.toMatchObject({ reason: 'shutting-down' });
  await expect(client({ c: '1' })()).rejects.toMatchObject({ reason: 'shutting-down' });
  expect(await first).toMatchObject({ reply: 'ok' });
});

test('a merge after a wait skips the send that is known to be stale', async () => {
  const { store, client } = world();
  await Promise.all([client({ a: '1' }), client({ b: '1' }, { policy: 'merge' })].map((write) => write()));
  expect(store.sends).toEqual([{ a: '1' }, { a: '1', b: '1' }]);
});

test('a duplicate is acknowledged only after the upstream has seen its request', async () => {
  const { store, client } = world();
  const [, duplicate] = await Promise.all(
    [client({ a: '1' }), client({ a: '1' }, { policy: 'merge' })].map((write) => write()),
  );
  expect(duplicate).toMatchObject({ outcome: 'merged', reply: 'unwritten' });
  expect([store.sends.length, store.applied]).toEqual([2, 1]);
});

const boom = () => {
  throw new TypeError('a fault of ours');
};

describe.each([
  ['the edit', { edit: { spec: boom } }],
  ['the veto', { edit: { spec: () => ({}), veto: boom } }],
  ['the objection', { objection: boom }],
  ['the check for a duplicate', { acknowledge: boom }],
  ['the rewrite', { rewrite: boom }],
])('a throw in %s', (_where, fault) => {
  test.each([undefined, 'same'])('is reported, and that write alone goes unchanged (batch: %s)', async (batch) => {
    const { store, client } = world();
    const options = { policy: 'merge', batch };
    const writes = [
      client({ a: '1' }, options),
      client({ b: '1' }, { ...options, ...fault }),
      client({ c: '1' }, options),
    ];
    faults.length = 0;
    const results = await Promise.all(writes.map((write) => write()));
    expect(results.map(({ reply }) => reply)).toEqual(['ok', 'stale at 1', 'ok']);
    expect(store.sends).toEqual([{ a: '1' }, { b: '1' }, { a: '1', c: '1' }]);
    expect(faults[0]).toBeInstanceOf(TypeError);
  });
});

describe('coalescing', () => {
  const batched = { policy: 'merge', batch: 'same' };
  const together = (client, ...edits) => edits.map((edit) => client(edit, batched)).map((write) => write());

  test('queued disjoint edits share one write', async () => {
    const { store, client } = world();
    const results = await Promise.all(together(client, { a: '1' }, { b: '1' }, { c: '1' }, { d: '1' }));
    expect(results.map(({ outcome }) => outcome)).toEqual(['forwarded', 'merged', 'merged', 'merged']);
    expect(store.sends).toEqual([{ a: '1' }, { a: '1', b: '1', c: '1', d: '1' }]);
  });

  /** Runs 1,000 writes at once. `folds` counts the bases that were read between one turn of the event loop and the next. */
  async function crowd(edit) {
    const { clock, store, client } = world({ ...LIMITS, maxQueue: 1000 });
    const folds = [0];
    const base = async () => {
      folds[folds.length - 1]++;
      return { version: '1', spec: {} };
    };
    const writes = Array.from({ length: 1000 }, (_, i) => client(edit(i), { ...batched, base }));
    const results = Promise.all(writes.map((write) => write()));
    while (clock.pending.size > 0) {
      await settled();
      folds.push(0);
      clock.advance(0);
    }
    expect(new Set((await results).map(({ status }) => status))).toEqual(new Set(['applied']));
    return { store, folds };
  }

  test('a long queue goes in batches of 64, with pauses for other work', async () => {
    const { store, folds } = await crowd((i) => ({ [`w${i}`]: '1' }));
    const sizes = store.sends.map((spec) => Object.keys(spec).length);
    expect(sizes.map((size, i) => size - (sizes[i - 1] ?? 0))).toEqual([1, ...Array(15).fill(64), 39]);
    // A turn of the loop may see the end of one batch and the start of the next.
    expect(Math.max(...folds)).toBeLessThanOrEqual(2 * 16);
  });

  test('a long queue of duplicates is folded once, and not once for each of them', async () => {
    const { store, folds } = await crowd(() => ({ a: '1' }));
    expect(store.applied).toBe(1);
    // Each is folded once. It then goes singly, and is judged before and after the send that shows its caller's rights.
    expect(folds.reduce((sum, count) => sum + count)).toBe(3 * 999);
  });

  test('each member can have a reply of its own', async () => {
    const { client } = world();
    const member = (name) => client({ [name]: '1' }, batched, (reply) => `${reply} for ${name}`);
    const results = await Promise.all(['a', 'b', 'c'].map(member).map((write) => write()));
    expect(results.map(({ reply }) => reply)).toEqual(['ok', 'ok for b', 'ok for c']);
  });

  test('no edit is sent more often than the attempts allow, batches included', async () => {
    const { store, client } = world();
    const writes = ['a', 'b', 'c'].map((name) => client({ [name]: '1' }, batched));
    store.beforeSend = () => store.version++;
    const results = await Promise.all(writes.map((write) => write()));
    expect(results.map(({ reply }) => reply)).toEqual(Array(3).fill('stale at 1'));
    const sends = ['a', 'b', 'c'].map((name) => store.sends.filter((spec) => spec[name]).length);
    expect(sends).toEqual(Array(3).fill(LIMITS.maxAttempts));
  });

  test('a write with another key is not folded in, and is not overtaken', async () => {
    const { store, client } = world();
    const keys = ['same', 'same', 'other', 'same'];
    await Promise.all(keys.map((batch, i) => client({ [i]: '1' }, { ...batched, batch })).map((write) => write()));
    expect(store.sends.map((spec) => Object.keys(spec).join(''))).toEqual(['0', '01', '012', '0123']);
  });

  test('after a batch is rejected as invalid, its members go singly', async () => {
    const { store, client } = world();
    const results = await Promise.all(together(client, { a: '1' }, { b: '1' }, { invalid: '1' }, { d: '1' }));
    expect(results.map(({ reply }) => reply)).toEqual(['ok', 'ok', 'invalid', 'ok']);
    expect(store.spec).toEqual({ a: '1', b: '1', d: '1' });
  });

  test('when a batch gets no reply, every member hears so and none is sent again', async () => {
    const { store, client } = world();
    store.beforeSend = (spec) => spec.b && Promise.reject(new Error('reset'));
    const results = await Promise.allSettled(together(client, { a: '1' }, { b: '1' }, { c: '1' }));
    expect(results.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'rejected']);
    expect(store.sends).toHaveLength(2);
  });
});

test('in any interleaving, with rivals that bypass the guard, a key is stored exactly if its write was acknowledged', () =>
  holds(
    fc.asyncProperty(
      fc.scheduler(),
      fc.array(
        fc.record({
          policy: fc.constantFrom('strict', 'spec', 'merge', 'merge'),
          batch: fc.constantFrom(undefined, 'k', 'k'),
          invalid: fc.nat(7),
        }),
        { minLength: 2, maxLength: 10 },
      ),
      fc.array(fc.boolean(), { maxLength: 4 }),
      async (scheduler, writers, rivals) => {
        const { store, client } = world();
        store.beforeSend = () => scheduler.schedule(Promise.resolve());
        const acknowledged = [];
        const work = writers.map(async ({ invalid, ...options }, i) => {
          await scheduler.schedule(Promise.resolve());
          const write = client({ [`w${i}`]: '1', ...(invalid === 0 && { invalid: '1' }) }, options);
          await scheduler.schedule(Promise.resolve());
          if ((await write()).status === 'applied') acknowledged.push(`w${i}`);
        });
        const bypassing = rivals.map(async (editsSpec, i) => {
          await scheduler.schedule(Promise.resolve());
          store.version++;
          if (editsSpec) [store.spec, acknowledged[acknowledged.length]] = [{ ...store.spec, [`r${i}`]: '1' }, `r${i}`];
        });
        await scheduler.waitFor(Promise.all([...work, ...bypassing]));
        expect(new Set(Object.keys(store.spec))).toEqual(new Set(acknowledged));
      },
    ),
  ));
