import { describe, expect, test } from 'vitest';
import { change, completed, crashing, deploy, endless, healthy, running, starting, until } from './world.ts';

const wait = (changes, options = {}) => deploy(changes, { undo: false, ...options });
const stepEvery = (seconds) => (now) => starting({ progress: Math.floor(now / seconds) });

describe('time', () => {
  test.each([
    ['7 steps of 50 s', until(350, stepEvery(50), healthy)],
    ['a monitor of 450 s', until(460, () => starting({ allowanceMs: 450_000 }), healthy)],
    ['a migration of 50 minutes', until(3_000, running, completed)],
    ['a promotion after 50 minutes', until(3_000, () => ({ state: 'awaiting promotion', detail: '' }), healthy)],
  ])('is given to %s', async (_what, findingAt) => {
    expect((await wait([change('web', findingAt)])).exit).toBe(0);
  });

  test.each([
    ['5 minutes after the last progress', until(100, stepEvery(50), () => starting({ progress: 2 })), 400],
    ['5 minutes into a crash loop', (now) => starting({ progress: Math.floor(now) % 2 }), 301],
    ['after an hour with no promotion', () => ({ state: 'awaiting promotion', detail: '' }), 3_600],
  ])('is up %s', async (_when, findingAt, seconds) => {
    const run = await wait([change('web', findingAt)]);
    expect(run.exit).toBe(3);
    expect(run.seconds).toBeCloseTo(seconds, -0.7);
  });

  test('is capped by --wait-timeout, whatever the progress', async () => {
    const run = await wait([change('web', stepEvery(5))], { capMs: 60_000 });
    expect([run.exit, Math.round(run.seconds)]).toEqual([3, 60]);
  });

  test('does not run out for a service that waits for a long migration', async () => {
    const changes = [change('migrate', until(900, running, completed)), change('web', until(920, endless, healthy))];
    expect((await wait(changes)).exit).toBe(0);
  });
});

describe('an object that was healthy', () => {
  test('fails the deploy if it crashes while a slower one is awaited, even if it comes back', async () => {
    const web = change('web', until(10, healthy, until(12, crashing, healthy)));
    expect((await wait([web, change('db', until(30, endless, healthy))])).exit).toBe(3);
  });

  test('is looked at again after the last one has turned healthy', async () => {
    const web = change('web', until(30, healthy, crashing));
    web.watch.pause = (hurry) => new Promise((resolve) => hurry.addEventListener('abort', resolve));
    expect((await wait([web, change('db', until(30, endless, healthy))])).exit).toBe(3);
  });
});

describe('an app that exits until its database is up', () => {
  const app = (upAt) =>
    until(upAt, (_now, excused) => (excused ? starting({ isTroubled: true }) : crashing()), healthy);
  const created = { action: 'created' };

  test.each([
    ['while the database starts', 200, 210],
    ['for two minutes, if the database has no health check', 0, 110],
  ])('is excused %s', async (_when, dbUpAt, appUpAt) => {
    const changes = [change('db', until(dbUpAt, endless, healthy), created), change('app', app(appUpAt), created)];
    expect((await wait(changes)).exit).toBe(0);
  });

  test.each([
    ['is excused while the release has taken the database down', true, 0],
    ['is not excused by a rollout that serves throughout', false, 3],
  ])('and ran before, %s', async (_when, isDown, exit) => {
    const db = change(
      'db',
      until(25, () => starting({ isDown }), healthy),
    );
    const web = change('app', until(2, endless, app(25)));
    expect((await wait([db, web])).exit).toBe(exit);
  });

  test.each([
    ['it is alone', [], 2],
    ['the others are old and healthy', [change('db')], 3],
    ['two minutes have passed', [change('db', healthy, created)], 123],
  ])('is not excused if %s', async (_why, others, seconds) => {
    const run = await wait([...others, change('app', app(Infinity), created)]);
    expect(run.exit).toBe(3);
    expect(run.seconds).toBeLessThan(seconds);
  });
});

test('a lost connection during the wait is ridden out', async () => {
  let tries = 0;
  const run = await wait([change('web', () => (++tries < 5 ? Promise.reject(new Error('reset')) : healthy()))]);
  expect([run.exit, tries]).toEqual([0, 5]);
});
