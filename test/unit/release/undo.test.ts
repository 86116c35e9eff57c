import { describe, expect, test } from 'vitest';
import { change, completed, crashing, deploy, endless, healthy, running, starting, until, world } from './world.ts';

describe('a running one-shot', () => {
  const migration = (findingAt) => change('migrate', findingAt, { isOneShot: true });

  test('keeps the lock until it ends, while the rest goes back at once', async () => {
    const worker = change('worker', until(5, endless, crashing));
    const run = await deploy([migration(until(25, running, completed)), worker]);
    expect(run.exit).toBe(3);
    expect(worker.undoneAt).toBeLessThan(7);
    expect(run.seconds).toBeGreaterThanOrEqual(25);
    expect(run.said.at(-1)).toBe('  runs once, so its spec stays: service migrate: it completed (1 of 1 completed)');
  });

  test('keeps the database that the same deploy created', async () => {
    const db = change('db', healthy, { action: 'created' });
    const run = await deploy([migration(until(25, running, completed)), db, change('worker', crashing)]);
    expect([run.exit, db.undone]).toEqual([3, 1]);
    expect(db.undoneAt).toBeGreaterThanOrEqual(25);
  });

  test('is left to run after an hour, with exit 4 and the lock free', async () => {
    const run = await deploy([migration(running)]);
    expect([run.exit, run.lock]).toEqual([4, undefined]);
    expect(run.seconds).toBeCloseTo(3_600, -1);
  });
});

test.each([
  ['stays while that runs', { outcome: 'left', reason: 'it may be a migration' }, 4, 0],
  ['is removed if that has ended', { outcome: 'removed' }, 1, 1],
])('a new database beside what may be a migration %s', async (_what, undone, exit, removals) => {
  const db = change('db', healthy, { action: 'created' });
  const task = change('task', healthy, { action: 'created', mayBeOneShot: true, undo: async () => undone });
  expect([(await deploy([db, task], { exit: 1 })).exit, db.undone]).toEqual([exit, removals]);
});

test('an object that cannot go back delays no other', async () => {
  const stuck = change('new', healthy, { action: 'created', undo: () => Promise.reject(new Error('no route')) });
  const web = change('web');
  const run = await deploy([stuck, web], { exit: 1 });
  expect(run.exit).toBe(4);
  expect(web.undoneAt).toBeLessThan(1);
});

test('a spec that was refused is sent again when another object has freed its port', async () => {
  const rival = change('new', healthy, { action: 'created' });
  const web = change('web');
  const { undo } = web;
  web.undo = async (options) => (rival.undone ? undo(options) : { outcome: 'left', reason: 'port in use' });
  expect([(await deploy([web, rival], { exit: 1 })).exit, web.undone]).toEqual([1, 1]);
});

test('a re-run of a crashing release does not say that it was undone', async () => {
  const run = await deploy([change('web', crashing, { action: 'unchanged' })]);
  expect([run.exit, run.said[0]]).toEqual([3, 'the deploy failed: a rollout failed. There was nothing to put back']);
});

test("a failed task's last lines are read before its service is removed, but not for long", async () => {
  const created = (name, lastLines) => change(name, crashing, { action: 'created', lastLines });
  const web = created('web', async (count) => [`${count} lines, ${web.undone} undos`]);
  const mute = created('mute', () => new Promise(() => {}));
  const run = await deploy([web, mute], { logLines: 3 });
  expect(run.said).toContain('    | 3 lines, 0 undos');
  expect(mute.undoneAt).toBeLessThan(2);
});

describe('a stop', () => {
  async function stopped(web, { commandEnds = true } = {}) {
    const { start, pass, cluster } = world();
    const run = start('a', { changes: [web] });
    await pass(100);
    if (commandEnds) run.end(0);
    await pass(400);
    run.signal('SIGTERM');
    return { run, pass, cluster };
  }

  test('undoes the deploy', async () => {
    const web = change('web', endless);
    const { run, pass, cluster } = await stopped(web);
    await pass(500);
    expect([run.exit, web.undone, cluster.lock]).toEqual(['SIGTERM', 1, undefined]);
  });

  test.each([
    ['until the migration has ended', until(25, running, completed), 'SIGTERM', 1],
    ['for good, if the user will not wait', running, 4, 0],
  ])('keeps a new database %s', async (_how, findingAt, exit, undone) => {
    const { start, pass } = world();
    const [db, web] = [change('db', healthy, { action: 'created' }), change('web')];
    const run = start('a', { changes: [db, web, change('migrate', findingAt, { isOneShot: true })] });
    await pass(100);
    run.end(0);
    await pass(400);
    run.signal('SIGTERM');
    await pass(20_000);
    expect([db.undone, web.undone]).toEqual([0, 1]);
    await pass(10_000);
    run.abandon();
    await pass(500);
    expect([run.exit, db.undone]).toEqual([exit, undone]);
  });

  test('sends the undo even if the user will not wait, and says that it was not awaited', async () => {
    const web = change('web', endless, { after: endless });
    const { run, pass, cluster } = await stopped(web);
    run.abandon();
    await pass(500);
    expect([run.exit, web.undone, cluster.lock]).toEqual([4, 1, undefined]);
    expect(run.said).toContain(
      'the deploy failed: it was stopped by SIGTERM. The earlier specs are stored again, but were not yet seen to run',
    );
  });

  test('sends the undo within 2 s if the command does not end, and keeps the lock until it has', async () => {
    const web = change('web', endless);
    const { run, pass, cluster } = await stopped(web, { commandEnds: false });
    await pass(2_000);
    expect([web.undone, run.exit, cluster.lock.holder.id]).toEqual([1, undefined, 'a']);
    expect(await run.write()).toContain('the deploy has ended');
    run.end(0);
    await pass(500);
    expect([run.exit, cluster.lock]).toEqual(['SIGTERM', undefined]);
  });
});

describe('an unchanged service that failed with the rest', () => {
  const unchanged = (findingAt) => change('web', findingAt, { action: 'unchanged' });
  const troubled = () => starting({ isTroubled: true });

  test('is waited for before the deploy is called undone', async () => {
    const run = await deploy([unchanged(until(30, troubled, healthy)), change('db', until(5, endless, crashing))]);
    expect(run.exit).toBe(3);
    expect(run.seconds).toBeGreaterThanOrEqual(30);
  });

  test('gives exit 4 if it does not recover', async () => {
    const run = await deploy([unchanged(crashing), change('db')]);
    expect(run.exit).toBe(4);
    expect(run.said).toContain(
      '  not put back: service web: the deploy did not change it, but it has not recovered (paused: exit 1)',
    );
  });
});
