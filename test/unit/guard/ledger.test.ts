import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Ledger } from '../../../src/guard/ledger.ts';
import { liveHeapBytes } from '../../lab/heap.ts';
import { holds } from '../../lab/seeded.ts';

const key = (id, version = '1', view = 'plain') => ({ cluster: 'c', kind: 'k', id: String(id), version, view });
const flood = (ledger, source) => {
  for (let i = 0; i < 1000; i++) ledger.remember(key(i), 'x'.repeat(100), source);
};

test('an entry is found only under its own object, version and view', () => {
  const ledger = new Ledger(10_000);
  ledger.remember(key('a'), { n: 2n ** 60n + 1n }, 'read');
  expect(ledger.hold(key('a'))()).toEqual({ n: 2n ** 60n + 1n });
  expect([key('b'), key('a', '2'), key('a', '1', 'other')].filter((other) => ledger.hold(other))).toEqual([]);
});

test('what it still holds never adds up to more than its size', () =>
  holds(
    fc.property(
      fc.array(fc.tuple(fc.nat(3000), fc.constantFrom<'read' | 'bulk'>('read', 'bulk'), fc.nat(2)), { size: 'medium' }),
      (entries) => {
        const ledger = new Ledger(10_000);
        // Three objects share all the entries, so each version has many views.
        const keys = entries.map(([, , object], view) => key(object, '1', `view ${view}`));
        for (const [i, [length, source]] of entries.entries()) ledger.remember(keys[i], 'x'.repeat(length), source);
        const held = entries.reduce((sum, [length], i) => sum + (ledger.hold(keys[i]) ? length : 0), 0);
        expect(held).toBeLessThanOrEqual(ledger.bytes);
        expect(ledger.bytes).toBeLessThanOrEqual(10_000);
      },
    ),
  ));

test('bulk entries push out no base that a client read, also one first seen in bulk', () => {
  const ledger = new Ledger(10_000);
  ledger.remember(key('read'), 1, 'read');
  ledger.remember(key('promoted'), 2, 'bulk');
  ledger.remember(key('listed'), 3, 'bulk');
  expect(ledger.touch(key('promoted'), 'read')).toBe(true);
  flood(ledger, 'bulk');
  expect(['read', 'promoted', 'listed'].map((id) => ledger.hold(key(id))?.())).toEqual([1, 2, undefined]);
});

test('a base that a waiting write holds outlasts its eviction', () => {
  const ledger = new Ledger(10_000);
  ledger.remember(key('a'), 1, 'read');
  const held = ledger.hold(key('a'));
  flood(ledger, 'read');
  expect([ledger.hold(key('a')), held()]).toEqual([undefined, 1]);
});

test('a new use of a version drops the old one from every view, and another view of the same use drops nothing', () => {
  const ledger = new Ledger(10_000);
  const held = () => ['plain', 'full'].map((view) => ledger.hold(key('a', '1', view))?.());
  ledger.remember(key('a', '1', 'plain'), 1, 'bulk', 'monday');
  ledger.remember(key('a', '1', 'full'), 2, 'read', 'monday');
  expect(held()).toEqual([1, 2]);
  ledger.remember(key('a', '1', 'full'), 3, 'read', 'tuesday');
  expect(held()).toEqual([undefined, 3]);
});

test.each([
  ['a version each', (i: number) => String(i)],
  ['one version', () => '1'],
])('views that belong to %s take no memory beyond its size', (_name, versionOf) => {
  const ledger = new Ledger(100_000);
  const before = liveHeapBytes();
  // Together these names are 8 MB.
  for (let i = 0; i < 2000; i++) {
    ledger.remember(key('a', versionOf(i), Buffer.alloc(4000, `${i} `).toString()), i, 'read');
  }
  expect(liveHeapBytes() - before).toBeLessThan(1_000_000);
  expect(ledger.bytes).toBeLessThanOrEqual(100_000);
});
