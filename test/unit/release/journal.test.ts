import { expect, test } from 'vitest';
import { Journal } from '../../../src/release/journal.ts';
import { memoryStore } from '../../../src/release/record.ts';
import { NEVER } from './record-model.ts';
import { crashing, world } from './world.ts';

/** A script starts a migration that fails, and removes it while so many reads of it fail. */
async function removeFailedRun(failingReads: number) {
  const { clock, pass } = world();
  const look = async () => (failingReads-- > 0 ? Promise.reject(new Error('connection reset')) : crashing());
  const model: any = {
    name: 'model',
    intend: async (removes) => ({ key: 'migrate', kind: 'service', name: 'migrate', removes }),
    answerIn: () => ({ is: 'applied' }),
    settle: async () => 'created',
    actionOf: ([action]) => action,
    track: () => ({ isOneShot: true, watch: { look } }),
  };
  const locks: any = { lost: NEVER, confirm: async () => {} };
  const options = { clusters: [model], locks, store: memoryStore(), undoes: true, capMs: undefined, stop: NEVER };
  const journal = new Journal(options, { clock } as any);
  const write = (removes: boolean) => journal.intercept({ cluster: 'model', request: removes }, async () => undefined);
  await write(false);
  const removal = write(true).then(
    () => 'sent',
    ({ message }) => message,
  );
  await pass(5_000);
  return [await removal, journal.refusals().map(({ name }) => name)];
}

test('a failed read does not hide that a removed migration had failed', async () => {
  expect(await removeFailedRun(2)).toEqual(['sent', ['migrate']]);
});

test('a migration that cannot be read is not removed, so that the wait judges it', async () => {
  expect(await removeFailedRun(Infinity)).toEqual([
    'cannot tell whether service migrate has failed: connection reset; the write was not sent',
    [],
  ]);
});
