// The checker of a state lock, on histories that are written by hand.
import { expect, test } from 'vitest';
import { checkHolders, countHolds, type Hold } from './holders.ts';

const hold = (id: string, start: number, end: number, more = {}): Hold => ({
  id,
  start,
  end,
  member: 0,
  wrote: true,
  ...more,
});
const kinds = (holds: Hold[], final = holds.map(({ id }) => id)) =>
  checkHolders({ lock: 'lock', holds, refusals: 0, final }).map(({ kind }) => kind);

test('holds that follow each other pass, in whatever order they were recorded', () => {
  expect(kinds([hold('b', 3, 4), hold('a', 1, 2), hold('c', 5, 6)])).toEqual([]);
});

test('two holders are found, also when they are not neighbours and no state was lost', () => {
  expect(kinds([hold('a', 1, 3), hold('b', 2, 4)])).toEqual(['two-holders']);
  expect(kinds([hold('long', 1, 9), hold('later', 10, 11), hold('inside', 4, 5)])).toEqual(['two-holders']);
});

test('an acknowledged write must be in the final state, and an unanswered one may or may not be', () => {
  const holds = [hold('a', 1, 2), hold('b', 3, 4, { wrote: false })];
  expect(kinds(holds, ['b'])).toEqual(['lost-state']);
  expect(kinds(holds, ['a'])).toEqual([]);
  expect(kinds(holds, ['a', 'b'])).toEqual([]);
});

test('only a change of sidecar counts as a handover', () => {
  const holds = [hold('c', 5, 6, { member: 1 }), hold('a', 1, 2), hold('b', 3, 4, { wrote: false })];
  expect(countHolds({ holds, refusals: 7 })).toEqual({ holds: 3, handovers: 1, writes: 2, refusals: 7 });
});
