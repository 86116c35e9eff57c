import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { loadInterrupted } from '../../../src/release/interrupted.ts';
import { Locks, withLock } from '../../../src/release/locks.ts';
import { lockModel } from './lock-model.ts';
import { image, NEVER, recordModel } from './record-model.ts';

const rewritten = (change: (batch: any) => unknown) => (data: Buffer) => {
  const batch = JSON.parse(gunzipSync(data).toString());
  change(batch);
  return gzipSync(JSON.stringify(batch));
};

describe('an ended record', () => {
  test.each([
    ['cut short', (data) => data.subarray(0, 40), 'is damaged'],
    ['no gzip', () => Buffer.from('hello'), 'is damaged'],
    ['without its end', rewritten((batch) => batch.events.pop()), 'is damaged'],
    ['of objects with no spec', rewritten((batch) => delete batch.events.at(-1).objects[0].spec), 'is damaged'],
    ['of a newer format', rewritten((batch) => (batch.format = 2)), 'has format 2, which takes a newer specgate'],
    ['of another name', rewritten((batch) => (batch.name = 'blog')), 'holds the record of another release'],
    ['of another revision', rewritten((batch) => (batch.revision = 7)), 'holds the record of another release'],
  ])('that is %s is reported once, outlasts retention, and stops no deploy', async (_name, spoil, words) => {
    const { release, stored, said, statuses } = recordModel({ maxReleases: 1 });
    await release({ web: image(undefined, 1) });
    const [[label, piece]] = stored;
    piece.data = spoil(piece.data);
    expect(await release({ web: image(1, 2) })).toBe('revision 2 of "shop" is live');
    expect(said).toEqual([expect.stringContaining(`revision 1 of "shop" ${words}`)]);
    expect(said[0]).toContain(`left alone (${label})`);
    expect(stored.get(label)).toBe(piece);
    expect(await statuses()).toEqual(['2 deployed']);
  });

  test('that was swept away lets the history start again, and the deploy says so', async () => {
    const { release, stored } = recordModel();
    expect(await release({ web: image(undefined, 1) })).toBe('revision 1 of "shop" is live');
    stored.clear();
    expect(await release({ web: image(1, 2) })).toMatch(/^revision 1 .* the history starts again here$/);
  });

  test('holds every object that any release has written and not removed, and nothing of an undone one', async () => {
    const { release, finished } = recordModel({ maxReleases: 1 });
    await release({ web: image(undefined, 1), api: image(undefined, 1), old: image(undefined, 1) });
    await release({ web: image(1, 2), old: image(1, undefined) });
    await release({ api: image(1, 9) }, 'undone');
    const { objects, live } = (await finished()).at(-1).ended;
    expect(objects.map(({ name, spec }) => ({ [name]: spec.image }))).toEqual([{ web: 2 }, { api: 1 }]);
    expect(live).toBe(2);
  });

  test('stops growing though each release gives its one-shots new names', async () => {
    const { release, finished } = recordModel({ maxReleases: 1 });
    const jobs = Array.from({ length: 105 }, (_, at) => `job-${at}`);
    const held = async () => (await finished()).at(-1).ended.objects.map(({ name }) => name);
    await release(Object.fromEntries(jobs.map((name) => [name, image(undefined, 1, { isOneShot: true })])));
    expect(await held()).toEqual(jobs);
    await release({ next: image(undefined, 1, { isOneShot: true }) });
    expect(await held()).toEqual([...jobs.slice(5), 'next']);
  });
});

describe('a journal', () => {
  const load = async (model) => loadInterrupted(await model.history(), model.options(), model.deps);
  const namesIn = ({ recorder }) => recorder.events.flatMap((event) => (event.is === 'intent' ? event.name : []));

  test('is stored in as many pieces as it takes, and a batch that lacks one does not count', async () => {
    const model = recordModel({ maxBytes: 500 });
    const intent = { text: randomBytes(2_000).toString('hex') };
    await (await model.begin('web')).append(model.intent('large', 1, { intent }));
    expect(Math.max(...[...model.stored.values()].map(({ data }) => data.length))).toBe(500);
    expect((await load(model)).recorder.events.at(-1)).toMatchObject({ intent });
    model.stored.delete([...model.stored.keys()].at(-2));
    expect(namesIn(await load(model))).toEqual(['web']);
  });

  test('counts a batch once that was stored twice, since the first reply was lost', async () => {
    const model = recordModel();
    const recorder = await model.begin('web');
    const { add } = model.records;
    model.records.add = async (...args) => {
      await (model.records.add = add)(...args);
      throw new Error('no reply');
    };
    await recorder.append(model.intent('api', 1));
    expect(model.stored.size).toBe(3);
    expect(namesIn(await load(model))).toEqual(['web', 'api']);
  });

  test.each([0, 1])('whose batch %d is gone is reported, and not acted on', async (at) => {
    const model = recordModel();
    await model.begin('web', 'api', 'db');
    model.stored.delete([...model.stored.keys()][at]);
    expect(await load(model)).toBeUndefined();
    expect(model.said).toEqual([expect.stringContaining('is damaged: a part of it is missing')]);
  });

  test.each(['place', 'cluster'])('that names another %s is reported, and not acted on', async (field) => {
    const model = recordModel();
    await model.begin('web');
    const [piece] = model.stored.values();
    piece.data = rewritten((batch) => (batch.events[1][field] = 'elsewhere'))(piece.data);
    expect(await load(model)).toBeUndefined();
    expect(model.said).toEqual([expect.stringContaining('describes writes to another place')]);
  });

  test('refuses a write that is too large or lies in no locked place, and takes the news that it was not sent', async () => {
    const { begin, intent, stored } = recordModel();
    const recorder = await begin();
    await expect(recorder.append(intent('web', 0, { intent: 'x'.repeat(20e6) }))).rejects.toThrow('over 16 MiB');
    await expect(recorder.append(intent('web', 1, { place: 'elsewhere' }))).rejects.toThrow('no record in that place');
    for (const seq of [0, 1]) await recorder.append({ is: 'settled', seq });
    expect(stored.size).toBe(0);
  });

  test('follows the releases that were stored while its lock was given up', async () => {
    const { begin, release, locks, intent } = recordModel();
    const recorder = await begin();
    const [store] = locks.stores.splice(0);
    await recorder.enter();
    locks.stores.push(store);
    await release({ web: image(undefined, 1) });
    await recorder.enter(store);
    await recorder.append(intent('web'));
    expect(recorder.revision).toBe(2);
  });
});

describe('--max-releases', () => {
  test('keeps the newest, and the last two deployed ones however old they are', async () => {
    const { release, statuses, stored } = recordModel({ maxReleases: 2 });
    for (const version of [1, 2, 3]) await release({ web: image(version - 1, version) });
    expect(await statuses()).toEqual(['2 deployed', '3 deployed']);
    for (let count = 0; count < 3; count++) await release({ web: image(3, 4) }, 'undone');
    expect(await statuses()).toEqual(['2 deployed', '3 deployed', '5 undone', '6 undone']);
    await release({ web: image(3, 4) });
    expect(await statuses()).toEqual(['3 deployed', '6 undone', '7 deployed']);
    await release({ web: image(4, 5) });
    expect(await statuses()).toEqual(['7 deployed', '8 deployed']);
    expect(stored.size).toBe(2);
  });

  test.each([
    [1, ['2 deployed']],
    [2, ['1 interrupted', '2 deployed']],
  ])('of %d counts an interrupted release too, and leaves no journal', async (maxReleases, expected) => {
    const { begin, release, statuses, stored } = recordModel({ maxReleases });
    await begin('web', 'api');
    await release({ web: image(1, 2) });
    expect(await statuses()).toEqual(expected);
    expect(stored.size).toBe(maxReleases);
  });
});

test('an action that throws gives up the lock', async () => {
  const { deps } = recordModel();
  const cluster = lockModel(deps.clock);
  const plan = { stores: [cluster.storeFor('a')], name: 'shop', holder: { id: 'a', actor: 'a' }, timeoutMs: 1_000 };
  const action = () => Promise.reject(new Error(`held by ${cluster.lock.holder.actor}`));
  await expect(withLock(new Locks(plan, deps), NEVER, action)).rejects.toThrow('held by a');
  expect(cluster.lock).toBeUndefined();
});
