// Kills a release at each point that leaves another cluster behind. `npm run simulate -- --kills N` takes every point.
import { describe, expect, test } from 'vitest';
import type { ScenarioName } from './kills/sweep.ts';
import { loadKills } from './load.ts';

const { sweep, tell, SCENARIOS } = await loadKills();
/** These have an even seed, which also loses replies. */
const WITH_LOST_REPLIES: ScenarioName[] = ['the undo after --verify', 'the recovery of a plan'];
const CAN_PASS = /^(a|an) /;

test.each(Object.keys(SCENARIOS) as ScenarioName[])('%s ends whole wherever it is killed', async (name) => {
  const losesReplies = WITH_LOST_REPLIES.includes(name);
  const { failures, points, faults, endings } = await sweep(name, losesReplies ? 2 : 1, { skipsRepeats: true });
  expect(failures.slice(0, 1)).toEqual([]);
  expect(points).toBeGreaterThan(15);
  expect(Object.keys(faults).sort()).toEqual([
    'kill',
    'late write',
    ...(losesReplies ? ['lost reply'] : []),
    'outside edit',
  ]);
  expect(Object.keys(endings)).toEqual(
    expect.arrayContaining(['sequel', ...(CAN_PASS.test(name) ? ['earlier', 'victim'] : [])]),
  );
});

test('a journal that records a write after sending it is caught, and the history replays exactly', async () => {
  const broken = await loadKills([
    '../release/recorder',
    `export class Recorder extends real.Recorder {
      async append(event) {
        if (event.is === 'intent') return void this.events.push(event);
        const at = event.is === 'settled' ? this.events.findIndex((each) => each.seq === event.seq) : -1;
        const intents = at < 0 ? [] : this.events.splice(at, 1);
        await Promise.all([...intents, event].map((each) => super.append(each)));
      }
    }`,
  ]);
  const search = () => broken.sweep('a script', 1, { skipsRepeats: true, maxFailures: 1 });
  const { failures } = await search();
  expect(failures[0].violations.map(({ kind }) => kind)).toContain('mixed');
  // With no kill it does no harm, so only the sweep can have found it.
  expect(failures[0].kill).toBeDefined();
  expect((await search()).failures).toEqual(failures);
});

test('a removal that was put off is tried again if the cluster does not answer', async () => {
  const { violations, log } = await tell(1, async (trial) => {
    const { engine } = trial;
    const serve = engine.serve.bind(engine);
    engine.serve = (request) => {
      if (request.method !== 'DELETE' || engine.describe(request) !== 'remove service legacy') return serve(request);
      engine.serve = serve;
      return { status: 503, headers: [], body: Buffer.from('{"message":"the swarm has no leader"}') };
    };
    await trial.run('deploy', { is: 'plan', version: 2 });
  });
  expect(violations).toEqual([]);
  expect(log.join('\n')).toContain('removed: legacy');
});

describe('after a kill', () => {
  const BAD = { is: 'script', version: 4, isBad: true } as const;

  test('the next deploy does not call a release deployed that had yet to remove a service', async () => {
    const { violations, records } = await tell(1, async (trial) => {
      await trial.run('dead', { is: 'plan', version: 2 }, { point: /^remove service legacy/, fate: 'is dropped' });
      await trial.run('next', BAD);
    });
    expect(violations).toEqual([]);
    expect(records.map(({ ended }) => ended.status)).toEqual(['deployed', 'interrupted', 'undone']);
  });

  test('one failed read does not make the next deploy take a removal for done', async () => {
    const { violations } = await tell(1, async (trial) => {
      await trial.run('dead', { is: 'plan', version: 2 }, { point: /^remove service legacy/, fate: 'is dropped' });
      const { engine } = trial;
      const serve = engine.serve.bind(engine);
      engine.serve = (request) => {
        if (!request.target.startsWith('/services') || !request.target.includes(engine.service('legacy').ID))
          return serve(request);
        engine.serve = serve;
        return { status: 503, headers: [], body: Buffer.from('{"message":"the swarm has no leader"}') };
      };
      await trial.run('next', BAD);
    });
    expect(violations).toEqual([]);
  });

  test('the next deploy marks a complete and healthy release as deployed, and goes back to it', async () => {
    const { violations, records } = await tell(1, async (trial) => {
      await trial.run('dead', { is: 'plan', version: 2 }, { point: /specgate-release/, fate: 'is dropped' });
      await trial.run('next', BAD);
    });
    expect(violations).toEqual([]);
    expect(records.map(({ ended }) => ended.status)).toEqual(['deployed', 'deployed', 'undone']);
  });

  test("the next deploy waits out the undo's last write before it reads the stack", async () => {
    const { violations, records } = await tell(1, async (trial) => {
      const kill = { point: /^create service legacy/, fate: 'lands late', lateMs: 19_000 } as const;
      await trial.run('dead', { is: 'script', version: 2, isBad: true }, kill);
      await trial.run('next', { is: 'plan', version: 4 });
    });
    expect(violations).toEqual([]);
    expect(records.at(-1).ended.status).toBe('deployed');
  });

  test('a revision holds a service that the dead release had removed, and its undo created again', async () => {
    const { records } = await tell(1, async (trial) => {
      await trial.run(
        'dead',
        { is: 'script', version: 2, isBad: true },
        { point: /^create service legacy/, fate: 'lands' },
      );
      await trial.run('next', { is: 'script', version: 4, keepsStrays: true });
    });
    expect(records.at(-1).ended).toMatchObject({ status: 'deployed' });
    expect(records.at(-1).ended.objects.map(({ name }) => name)).toContain('legacy');
  });

  test("a write that never arrived does not hide an earlier dead release's write to that service", async () => {
    const { violations } = await tell(1, async (trial) => {
      await trial.run('dead', { is: 'script', version: 2 }, { point: /^update service web/, fate: 'lands' });
      await trial.run('dead too', { is: 'script', version: 3 }, { point: /^update service web/, fate: 'is dropped' });
      trial.edit('web');
      await trial.run('next', BAD);
    });
    expect(violations).toEqual([]);
  });

  test('a recovery does not take a write that lost a conflict for one that was applied', async () => {
    const { violations } = await tell(1, async (trial) => {
      const { engine } = trial;
      const serve = engine.serve.bind(engine);
      // The script has read the stack by then, and has yet to write to `api`.
      engine.serve = (request) => {
        if (request.method === 'POST' && engine.describe(request) === 'create service db') {
          engine.serve = serve;
          trial.edit('api', true);
        }
        return serve(request);
      };
      await trial.run('dead', { is: 'script', version: 2 }, { point: /^update service api/, fate: 'lands' });
      trial.edit('api', true);
      await trial.run('recovery', { is: 'recover' });
    });
    expect(violations).toEqual([]);
  });

  test('a recovery sees that the undo has already taken two writes to one service back', async () => {
    const { violations } = await tell(1, async (trial) => {
      await trial.run('dead', { is: 'script', version: 2 }, { point: /^update service api/, fate: 'lands' });
      await trial.run('dead too', BAD, { point: /^remove service db/, fate: 'lands' });
      await trial.run('recovery', { is: 'recover' });
    });
    expect(violations).toEqual([]);
  });

  test('a recovery keeps the new database until the migration that uses it has ended', async () => {
    const { violations, log } = await tell(1, async (trial) => {
      await trial.run(
        'dead',
        { is: 'script', version: 2, isSlow: true },
        { point: /^update service migrate/, fate: 'lands' },
      );
      await trial.run('recovery', { is: 'recover' });
    });
    expect(violations).toEqual([]);
    expect(log.join('\n')).toContain('stay until all that runs once has ended: db');
  });
});
