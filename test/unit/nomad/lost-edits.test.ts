// Which histories show a lost edit. A real server cannot be told in which order to commit two writes.
import { expect, test } from 'vitest';
import { readJob } from '../../../src/clusters/nomad/job.ts';
import { findLoss } from '../../../src/fronts/nomad/lost-edits.ts';

/** Version N has the index 10 + N. */
type Version = [atMs: number, meta: object | null, count?: number];
const BASE: Version = [0, null];
const register = (version: number) => ({ index: String(10 + version), enforced: '10', isScale: false });
const scale = (version: number) => ({ index: String(10 + version), isScale: true });

function loss(applied, versions: Version[], isOwn = false) {
  const history = [BASE, ...versions].map(([atMs, Meta, Count = 1], Version) => {
    const owned = { Version, JobModifyIndex: 10 + Version, CreateIndex: 10, SubmitTime: atMs * 1e6 };
    return readJob(Buffer.from(JSON.stringify({ ...owned, Meta, TaskGroups: [{ Name: 'web', Count }] })), 64);
  });
  const found = findLoss(applied, history, () => isOwn);
  return found && [found.lost.version, found.by.version];
}

// biome-ignore format: one case to a line
test.each<[string, object, Version[]]>([
  ['a register that passed over an edit', register(2), [[5000, { a: 1 }], [5001, { b: 1 }]]],
  ['a register that passed over a new count', register(2), [[5000, null, 5], [5001, { b: 1 }]]],
  ['a scale that put back an old job', scale(2), [[5000, { a: 1 }], [5001, null, 5]]],
  ['a later version that lacks the edit', register(1), [[5000, { b: 1 }], [5001, { a: 1 }]]],
  ['a later version with an earlier stamp', register(1), [[5001, { n: 1 }], [5000, { n: 2 }]]],
])('%s is a loss', (_name, applied, versions) => {
  expect(loss(applied, versions)).toEqual([1, 2]);
});

// biome-ignore format: one case to a line
test.each<[string, object, Version[]]>([
  ['a register that passed over a scale to the same count', register(2), [[5000, null], [5001, { b: 1 }]]],
  ['the same edit twice', register(2), [[5000, { a: 1 }], [5001, { a: 1 }]]],
  ['an edit on top of this one', register(1), [[5000, { b: 1 }], [5001, { b: 1, a: 1 }]]],
  ['a new value for the same field', register(1), [[5000, { n: 1 }], [5001, { n: 2 }]]],
  ['a revert', register(1), [[5000, { b: 1 }], [5001, null]]],
  ['a rollback', register(1), [[100, { b: 1 }], [0, null]]],
  ['a deploy a second later', register(1), [[5000, { b: 1 }], [6000, { a: 1 }]]],
])('%s is none', (_name, applied, versions) => {
  expect(loss(applied, versions)).toBeUndefined();
});

test('a write that took its turn through this sidecar may overwrite the one before', () => {
  const versions: Version[] = [
    [5000, { b: 1 }],
    [5001, { a: 1 }],
  ];
  expect(loss(register(1), versions, true)).toBeUndefined();
});
