// Kills a release at each point that leaves another cluster behind. `npm run simulate -- --kills N` takes every point.
import { describe, expect, test } from 'vitest';
import type { Command } from './kills/commands.ts';
import type { Kill } from './kills/mortal.ts';
import type { ScenarioName } from './kills/sweep.ts';
import type { Trial } from './kills/trial.ts';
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
    expect(records.map(({ ended }) => ended.status)).toEqual(['deployed', 'deployed', 'interrupted', 'undone']);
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

describe('when a person has worked on the stack since a kill', () => {
  const HOURS_MS = 7_200_000;
  const V2 = { is: 'script', version: 2 } as const;
  const IN_THE_COMMAND = { point: /^update service api/, fate: 'lands' } as const;
  const IN_THE_WAIT = { point: /specgate-release/, fate: 'is dropped' } as const;

  async function after(dead: Command, kill: Kill, byHand: (trial: Trial) => unknown, ...sequels: Command[]) {
    const exits = [];
    const { images, records } = await tell(1, async (trial) => {
      await trial.run('dead', dead, kill);
      await trial.world.sleep(HOURS_MS);
      await byHand(trial);
      await trial.world.sleep(HOURS_MS);
      for (const [at, command] of sequels.entries()) exits.push((await trial.run(`next-${at}`, command)).exit);
    });
    return { images, exits, status: records.find(({ actor }) => actor === 'dead').ended?.status };
  }
  const hotfix = (trial: Trial) => trial.setImage('web', 'web:9');

  test.each([
    ['its command', IN_THE_COMMAND],
    ['its wait', IN_THE_WAIT],
  ])('nothing goes back to before a release that was killed in %s and deployed over', async (_name, kill) => {
    const stays = { images: 'api:2 db:1 static:1 web:9', status: 'failed' };
    expect(await after(V2, kill, hotfix, { is: 'recover' })).toEqual({ ...stays, exits: [4] });
    expect(await after(V2, kill, hotfix, { is: 'plan', version: 4, isBad: true })).toEqual({ ...stays, exits: [3] });
  });

  test('a rollback still takes all of that release back', async () => {
    expect(await after(V2, IN_THE_COMMAND, hotfix, { is: 'recover' }, { is: 'rollback', version: 1 })).toMatchObject({
      images: 'api:1 legacy:1 static:1 web:1',
      exits: [4, 0],
    });
  });

  test.each([{ is: 'recover' }, { is: 'plan', version: 4, isBad: true }] as const)(
    'a service of that release that is failing goes back all the same ($is)',
    async (sequel) => {
      const { images } = await after({ ...V2, isBad: true }, IN_THE_COMMAND, hotfix, sequel);
      expect(images).toBe('api:1 db:1 static:1 web:9');
    },
  );

  test('a new image for a service that a complete release left unchanged does not undo that release', async () => {
    const { images } = await after(V2, IN_THE_WAIT, (trial) => trial.setImage('static', 'static:9'), { is: 'recover' });
    expect(images).toBe('api:2 db:1 static:9 web:2');
  });

  test.each([
    ['taken a service back', (trial: Trial) => trial.setImage('web', 'web:1')],
    ['removed the new service', (trial: Trial) => trial.remove('db')],
    [
      'set a variable',
      (trial: Trial) => trial.engine.edit('web', (spec) => (spec.TaskTemplate.ContainerSpec.Env = ['A=1'])),
    ],
    ['scaled twice', (trial: Trial) => [trial.edit('api', true), trial.edit('api', true)]],
  ])('a recovery goes on with the undo if the person has only %s', async (_name, byHand) => {
    expect(await after(V2, IN_THE_COMMAND, byHand, { is: 'recover' })).toEqual({
      images: 'api:1 legacy:1 static:1 web:1',
      exits: [0],
      status: 'undone',
    });
  });

  test('a recovery creates no service of a stack that was removed', async () => {
    const { images } = await after(V2, IN_THE_COMMAND, (trial) => trial.remove(), { is: 'recover' });
    expect(images).toBe('');
  });

  test('the next deploy is not failed by a create whose result can no longer be told', async () => {
    const editTwice = (trial: Trial) =>
      ['a', 'b'].forEach((label) => trial.engine.edit('db', (spec) => (spec.Labels[label] = 'set')));
    const kill = { point: /^create service db/, fate: 'lands' } as const;
    expect((await after(V2, kill, editTwice, { is: 'plan', version: 4 })).exits).toEqual([0]);
  });

  test('a service that the release removed and the person created again stays in the next revision', async () => {
    const { records } = await tell(1, async (trial) => {
      const { Spec } = trial.engine.service('legacy');
      await trial.run('dead', V2, IN_THE_COMMAND);
      const body = Buffer.from(JSON.stringify({ ...Spec, Labels: { ...Spec.Labels, by: 'hand' } }));
      trial.engine.serve({ method: 'POST', target: '/services/create', body });
      await trial.run('next', { is: 'script', version: 4, keepsStrays: true });
    });
    expect(records.at(-1).ended.objects.map(({ name }) => name)).toContain('legacy');
  });

  test('a deploy that is stopped while it looks at a complete release does not undo that', async () => {
    const stopped = { is: 'plan', version: 4, stopAfterMs: 1 } as const;
    const freeLock = ({ engine: { state } }: Trial) =>
      (state.configs = state.configs.filter(({ Spec }) => !Spec.Name.startsWith('specgate-lock')));
    expect(await after(V2, IN_THE_WAIT, freeLock, stopped, { is: 'recover' })).toMatchObject({
      images: 'api:2 db:1 static:1 web:2',
      status: 'deployed',
    });
  });
});

describe('a rollback', () => {
  const BACK = { is: 'rollback', version: 1 } as const;

  test('brings back all of a stack that was removed', async () => {
    const { violations, images } = await tell(2, async (trial) => {
      trial.remove();
      await trial.run('rollback', BACK);
    });
    expect([images, violations]).toEqual(['api:1 legacy:1 static:1 web:1', []]);
  });

  test('records a service that a person had taken back already, so that the next one does not bring the fault back', async () => {
    const { images } = await tell(2, async (trial) => {
      trial.setImage('web', 'web:1');
      await trial.run('rollback', BACK);
      await trial.run('next', { is: 'plan', version: 4 });
      await trial.run('rollback too', BACK);
    });
    expect(images).toBe('api:1 legacy:1 static:1 web:1');
  });

  test('names a single service that was removed, and leaves it so', async () => {
    const { images, log } = await tell(2, async (trial) => {
      trial.remove('static');
      await trial.run('rollback', BACK);
    });
    expect(images).toBe('api:1 legacy:1 web:1');
    expect(log.join('\n')).toContain('service static is gone');
  });

  test("passes a revision that differs from the live one only in an autoscaler's count", async () => {
    const { images } = await tell(2, async (trial) => {
      trial.engine.edit('web', (spec) => (spec.Mode.Replicated.Replicas = 3));
      await trial.run('again', { is: 'plan', version: 2 });
      await trial.run('rollback', BACK);
    });
    expect(images).toBe('api:1 legacy:1 static:1 web:1');
  });

  test('goes to before a chain of kills and adoptions', async () => {
    const { violations, images } = await tell(1, async (trial) => {
      await trial.run('dead', { is: 'script', version: 2 }, { point: /^update service web/, fate: 'lands' });
      await trial.run('dead too', { is: 'plan', version: 3 }, { point: /^update service api/, fate: 'lands' });
      await trial.run('dead recovery', { is: 'recover' }, { point: /^update service/, fate: 'lands' });
      await trial.run('next', { is: 'plan', version: 4 });
      await trial.run('rollback', BACK);
    });
    expect([images, violations]).toEqual(['api:1 legacy:1 static:1 web:1', []]);
  });
});
