// What keeps a turn after a lost reply, and what a lost lock stops.
import { expect, test } from 'vitest';
import { Guard } from '../../../src/guard/guard.ts';
import { LostReply } from '../../../src/guard/contract.ts';
import { manualClock, settled } from './clock.ts';

const HOLD_MS = 100;
const APPLIED = { status: 'applied', reply: 'ok' };
const GATEWAY = { status: 'failed', reply: '502', lost: true };
const timeout = new Error('timed out');

/** A write whose `send` is given, and a second that waits behind it. `events` is what has happened since. */
function world(send, more: object = { holdAfterLostReplyMs: HOLD_MS }) {
  const clock = manualClock();
  const guard = new Guard({ maxQueue: 10, maxWaitMs: 10_000, writeTimeoutMs: 500, maxAttempts: 3 }, clock.timer);
  const events: string[] = [];
  const lock = { lost: false, release: async () => void events.push('unlocked') };
  const common = {
    object: { cluster: 'c', kind: 'k', id: 'x' },
    policy: 'spec',
    hangUp: new AbortController().signal,
    observer: new Proxy({}, { get: () => () => {} }),
  };
  guard.write<string>({ ...common, lock: async () => lock, send: () => send(lock), ...more } as any).then(
    ({ reply }) => events.push(`caller: ${reply}`),
    (error) => events.push(`caller: ${error.reason ?? error.message}`),
  );
  const next = async () => events.push('next sent') && APPLIED;
  guard.write({ ...common, send: next } as any).catch((error) => events.push(`next: ${error.reason}`));
  const after = async (ms: number) => {
    await settled();
    clock.advance(ms);
    await settled();
    return events.splice(0).sort();
  };
  return { after };
}

function overdue() {
  const late = {} as { resolve: (sent: object) => void; reject: (error: Error) => void };
  const pending = new Promise<any>((resolve, reject) => Object.assign(late, { resolve, reject }));
  return { late, ...world(() => Promise.reject(new LostReply(timeout, pending))) };
}

test.each([
  ['a dead connection', () => Promise.reject(new LostReply(timeout)), 'caller: timed out'],
  ["a gateway's reply", async () => GATEWAY, 'caller: 502'],
])('after %s, the caller, the lock and the next write all wait out the hold', async (_name, send, caller) => {
  const { after } = world(send);
  expect(await after(HOLD_MS - 1)).toEqual([]);
  expect(await after(1)).toEqual([caller, 'next sent', 'unlocked']);
});

test('the hold on the turn counts from when the upstream answers again, and the caller does not wait for that', async () => {
  let answer: () => void;
  const untilAnswering = () => new Promise<void>((resolve) => (answer = resolve));
  const { after } = world(async () => GATEWAY, { holdAfterLostReplyMs: HOLD_MS, untilAnswering });
  expect(await after(9000)).toEqual(['caller: 502']);
  answer();
  expect(await after(HOLD_MS - 1)).toEqual([]);
  expect(await after(1)).toEqual(['next sent', 'unlocked']);
});

test('nothing is held for an upstream that asks for no hold, or after an error that is no lost reply', async () => {
  const ended = ['caller: timed out', 'next sent', 'unlocked'];
  expect(await world(() => Promise.reject(new LostReply(timeout)), {}).after(0)).toEqual(ended);
  expect(await world(() => Promise.reject(timeout)).after(0)).toEqual(ended);
});

test('an overdue write answers its caller at once, and keeps its turn and lock until its reply', async () => {
  const { late, after } = overdue();
  expect(await after(0)).toEqual(['caller: timed out']);
  expect(await after(9000)).toEqual([]);
  late.resolve(APPLIED);
  expect(await after(0)).toEqual(['next sent', 'unlocked']);
});

test.each([
  ['whose connection dies', (late) => late.reject(new Error('reset'))],
  ['that a gateway gives up', (late) => late.resolve(GATEWAY)],
])('an overdue write %s is held from then on', async (_name, end) => {
  const { late, after } = overdue();
  await after(1000);
  end(late);
  expect(await after(HOLD_MS - 1)).toEqual([]);
  expect(await after(1)).toEqual(['next sent', 'unlocked']);
});

test('a write behind an overdue one is refused at the end of its wait', async () => {
  expect(await overdue().after(10_000)).toEqual(['caller: timed out', 'next: wait-timeout']);
});

test.each([
  [false, 2, 'caller: ok'],
  [true, 1, 'caller: no-lock'],
])('a stale write whose lock is lost (%s) has %i sends', async (isLost, count, caller) => {
  let sends = 0;
  const send = async (lock) => {
    lock.lost = isLost;
    return ++sends === 1 ? { status: 'stale', reply: 'stale' } : APPLIED;
  };
  const at = (version: string) => async () => ({ version, spec: {} });
  const precondition = { version: '1', shape: {}, base: at('1'), current: at('2'), rewrite: () => 'rebased' };
  const { after } = world(send, { precondition });
  expect(await after(0)).toEqual([caller, 'next sent', 'unlocked']);
  expect(sends).toBe(count);
});

test('a write that was applied stays applied if its lock was lost meanwhile', async () => {
  const { after } = world(async (lock) => {
    lock.lost = true;
    return APPLIED;
  });
  expect(await after(0)).toContain('caller: ok');
});
