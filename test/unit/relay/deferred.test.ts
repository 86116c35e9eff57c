import { expect, test, vi } from 'vitest';
import { DeferredTasks } from '../../../src/relay/deferred.ts';

test('a chore waits, and is then done once, in order', async () => {
  const [deferred, done] = [new DeferredTasks(), []];
  for (const round of [0, 3]) {
    for (const i of [1, 2, 3]) deferred.add(() => done.push(round + i));
    expect(done).toHaveLength(round);
    await vi.waitFor(() => expect(done).toHaveLength(round + 3));
  }
  expect(done).toEqual([1, 2, 3, 4, 5, 6]);
});

test('other work gets in between long chores, and may clear the rest', async () => {
  const [deferred, done] = [new DeferredTasks(), []];
  const rival = () => {
    done.push('rival');
    deferred.flush();
  };
  deferred.add(() => {
    setImmediate(rival);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
  });
  for (const i of [1, 2]) deferred.add(() => done.push(i));
  await vi.waitFor(() => expect(done).toEqual(['rival', 1, 2]));
});

test('a flood is not held', () => {
  const deferred = new DeferredTasks();
  let done = 0;
  for (let i = 0; i < 10_000; i++) deferred.add(() => done++);
  expect(10_000 - done).toBeLessThan(256);
});
