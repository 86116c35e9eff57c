// A wait spares the daemon its old tasks, and yet misses no failure.
import { expect, test } from 'vitest';
import { Rota } from '../../../src/clusters/rota.ts';
import { TaskLists } from '../../../src/clusters/swarm/task-lists.ts';

const task = (ID: string, DesiredState: string, State: string) => ({
  ID,
  ServiceID: 'web',
  DesiredState,
  Status: { State },
});

/** One replica and 60 old tasks, which have been read once. */
async function cluster(Labels = {}, live = [task('live', 'running', 'starting')]) {
  const lists = new TaskLists();
  const Spec = { Labels, TaskTemplate: {}, Mode: { Replicated: { Replicas: 1 } } };
  const self = {
    service: { ID: 'web', Version: { Index: 1 }, Spec } as any,
    tasks: [...Array.from({ length: 60 }, (_, i) => task(`old${i}`, 'shutdown', 'shutdown')), ...live],
    sent: 0,
    async list(_collection: string, { 'desired-state': states }: Record<string, string[]>) {
      const listed = self.tasks.filter(({ DesiredState }) => states?.includes(DesiredState) ?? true);
      self.sent += listed.length;
      return structuredClone(listed);
    },
    read: async () => (await lists.read(self as any, [self.service])).get('web'),
  };
  await self.read();
  self.sent = 0;
  return self;
}

test('lists only the wanted tasks while they stay the same ones, and still gives all', async () => {
  const swarm = await cluster();
  swarm.tasks.at(-1).Status.State = 'running';
  expect(await swarm.read()).toEqual(swarm.tasks);
  expect(swarm.sent).toBe(1);
});

test('finds the tasks that came and failed between two lists', async () => {
  const swarm = await cluster();
  swarm.tasks.pop();
  swarm.tasks.push(
    task('live', 'shutdown', 'failed'),
    task('brief', 'shutdown', 'failed'),
    task('next', 'ready', 'new'),
  );
  expect(await swarm.read()).toEqual(swarm.tasks);
});

test.each([
  ['in an empty place', () => cluster({}, []), 1],
  ['of a one-shot', () => cluster({ 'specgate.wait': 'complete' }), 1],
  ['of a service that was written to', () => cluster(), 2],
])('finds a failed task that has no successor, %s', async (_what, start, version) => {
  const swarm = await start();
  swarm.service.Version.Index = version;
  swarm.tasks.push(task('brief', 'shutdown', 'failed'));
  expect(await swarm.read()).toEqual(swarm.tasks);
});

test('services at rest take turns, a costly one delays those after it, and one in a hurry does not wait', async () => {
  const [rota, hurry, woken] = [new Rota(10), new AbortController(), [] as string[]];
  for (const [id, cost] of Object.entries({ a: 5, b: 25, c: 5, d: 5, e: 5 }))
    void rota.rest(id, cost, (id === 'e' ? hurry : new AbortController()).signal).then(() => woken.push(id));
  const after = async (act: () => void) => (act(), await Promise.resolve(), woken.splice(0).join(''));
  expect(await after(() => hurry.abort())).toBe('e');
  const turns = [];
  for (let turn = 0; turn < 4; turn++) turns.push(await after(() => rota.turn()));
  expect(turns).toEqual(['ab', '', '', 'cd']);
});
