import { expect, test } from 'vitest';
import { checkDeploys } from './check.ts';

const at = (...times: number[]) => times.map((start) => ({ start, end: start + 1 }));
const deploy = (id, exit, before, applied, more = {}) => ({
  id,
  exit,
  before,
  applied,
  bad: false,
  output: '',
  ...more,
});
const first = (exit: number, more = {}) => deploy('a', exit, ['old', 'old'], at(0, 10), more);

test.each([
  ['a success', [first(0)], ['a', 'a']],
  ['a failed rollout that was undone', [first(3, { bad: true })], ['old', 'old']],
  ['a killed deploy that the next one mends', [first(137), deploy('b', 0, ['a', 'old'], at(20, 30))], ['b', 'b']],
  ['a killed deploy that the next one undoes', [first(137), deploy('b', 3, ['a', 'old'], at(20))], ['old', 'old']],
  ['a killed deploy that was whole, and stays', [first(137), deploy('b', 3, ['a', 'a'], at(20))], ['a', 'a']],
  ['a deploy that got no lock', [first(0), deploy('b', 5, undefined, [])], ['a', 'a']],
])('accepts %s', (_what, deploys, final) => expect(checkDeploys(deploys, final)).toEqual([]));

test.each([
  ['wrote after b had begun', [first(0), deploy('b', 0, ['a', 'a'], at(5, 30))], ['b', 'b']],
  ['left a, old', [first(0)], ['a', 'old']],
  ['left a, old', [first(3)], ['a', 'old']],
  ['left old, a', [first(1)], ['old', 'a']],
  ['left a, other', [first(4)], ['a', 'other']],
  ['found a, old and left a, old', [first(137), deploy('b', 3, ['a', 'old'], at(20))], ['a', 'old']],
  ['found a, a and left a, a', [first(137, { bad: true }), deploy('b', 3, ['a', 'a'], at(20))], ['a', 'a']],
  ['found a, a and left old, old', [first(0), deploy('b', 3, ['a', 'a'], at(20))], ['old', 'old']],
  ['cannot run as a success', [first(0, { bad: true })], ['a', 'a']],
  ['wrote without the lock', [deploy('a', 5, undefined, at(0))], ['old', 'old']],
  ['never started its command', [deploy('a', 0, undefined, [])], ['old', 'old']],
  ['lost its lock for no reason', [first(5)], ['a', 'a']],
])('finds that one %s', (problem, deploys, final) => {
  expect(checkDeploys(deploys, final)).toEqual([expect.stringContaining(problem)]);
});
