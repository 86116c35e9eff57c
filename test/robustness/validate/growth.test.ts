import { expect, test } from 'vitest';
import { growth } from './growth.ts';

const tenMinutes = (more: (second: number) => object) =>
  Array.from({ length: 600 }, (_, i) => ({
    at: 1000 * i,
    rssMiB: 100,
    steadyMiB: 70,
    liveMiB: 30,
    descriptors: 30,
    ...more(i),
  }));

test('warming up and a spike are no growth', () => {
  expect(growth(tenMinutes((i) => ({ rssMiB: i === 590 ? 400 : Math.min(100, i) }))).problems).toEqual([]);
});

test('a young heap that V8 enlarges is no growth', () => {
  expect(growth(tenMinutes((i) => ({ rssMiB: i < 300 ? 75 : 108 }))).problems).toEqual([]);
});

test.each([
  ['steadyMiB', 10],
  ['liveMiB', 10],
  ['descriptors', 10],
  // A slower leak of resident memory is found in steadyMiB.
  ['rssMiB', 5],
])('a steady leak of %s, by one in %i s, is found', (name, seconds) => {
  const { problems } = growth(tenMinutes((i) => ({ [name]: 30 + i / seconds })));
  expect(problems).toEqual([expect.stringContaining(`${name} grew`)]);
});
