import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Turns } from '../../../src/guard/turns.ts';
import { holds } from '../../lab/seeded.ts';
import { manualClock, settled } from './clock.ts';

const LIMITS = { maxQueue: 3, maxWaitMs: 100 };
const key = fc.constantFrom('a', 'b');
const steps = fc.array(
  fc.oneof(
    { weight: 4, arbitrary: fc.record({ take: key }) },
    { weight: 2, arbitrary: fc.record({ release: key }) },
    fc.record({ hangUp: fc.nat(30) }),
    fc.record({ tick: fc.nat(80) }),
  ),
  { maxLength: 40, size: 'max' },
);

test('turns behave as one bounded first-come queue for each object, and leave nothing behind', () =>
  holds(
    fc.asyncProperty(steps, async (script: any[]) => {
      const clock = manualClock();
      const turns = new Turns(LIMITS, clock.timer);
      const callers = [];
      const lines = { a: [], b: [] };
      let now = 0;
      const drop = (gone, reason) => {
        for (const name of ['a', 'b']) {
          lines[name] = lines[name].filter((caller, i) => i === 0 || !gone(caller) || !(caller.expected = reason));
        }
      };
      const drain = ['a', 'b'].flatMap((release) => Array(LIMITS.maxQueue + 1).fill({ release }));
      for (const step of [...script, ...drain]) {
        if (step.take) {
          const caller: any = { control: new AbortController(), since: now, state: 'waiting', expected: 'waiting' };
          callers.push(caller);
          turns.take(step.take, caller, caller.control.signal).then(
            (turn) => Object.assign(caller, { turn, state: 'holding' }),
            (refusal) => (caller.state = refusal.reason),
          );
          if (lines[step.take].length > LIMITS.maxQueue) caller.expected = 'queue-full';
          else lines[step.take].push(caller);
        } else if (step.release) {
          const holder = lines[step.release].shift();
          holder?.turn.release();
          if (holder) holder.state = holder.expected = 'done';
        } else if (step.tick === undefined) {
          callers[step.hangUp]?.control.abort();
          drop((caller) => caller === callers[step.hangUp], 'hung-up');
        } else {
          clock.advance(step.tick);
          now += step.tick;
          drop((caller) => now - caller.since >= LIMITS.maxWaitMs, 'wait-timeout');
        }
        for (const [first] of Object.values(lines)) if (first) first.expected = 'holding';
        await settled();
        expect(callers.map(({ state }) => state)).toEqual(callers.map(({ expected }) => expected));
        expect(turns.depth).toBe(callers.filter(({ expected }) => expected === 'waiting').length);
      }
      expect([turns.holder('a'), turns.holder('b'), clock.pending.size]).toEqual([undefined, undefined, 0]);
    }),
  ));

test('a claimed waiter cannot leave until the claim ends', async () => {
  const turns = new Turns(LIMITS, manualClock().timer);
  const [staying, leaving] = [new AbortController(), new AbortController()];
  const turn = await turns.take('a', 'holder', staying.signal);
  const waiter = turns.take('a', 'waiter', leaving.signal);
  turn.claim(() => true);
  leaving.abort();
  expect(turns.depth).toBe(1);
  turn.release();
  await expect(waiter).rejects.toMatchObject({ reason: 'hung-up' });
  expect(turns.holder('a')).toBeUndefined();
});
