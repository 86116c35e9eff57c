// What the deploy lock does alike on both clusters.
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { freePort, waitFor } from '../../../lab/index.ts';
import { hashOf, type Locking, NESTED, WAIT_MS } from './locking.ts';

export function expectExit({ code, stderr }: { code: number; stderr: string }, expected: number) {
  expect(code, stderr).toBe(expected);
}

export function sharedScenarios(lab: Locking) {
  const { scenario } = lab;

  scenario('serves waiters in the order of arrival, tells each its place, and passes a dead one by', async (name) => {
    const log = lab.file('');
    const holder = await lab.hold(name);
    const waiters = [];
    for (const place of [1, 2, 3, 4, 5, 6]) {
      waiters.push(lab.run(['--lock', name], [`echo ${place} >>${log}`]));
      await waiters.at(-1).says('waiting for the lock');
    }
    waiters[1].die();
    expectExit(await holder.end(), 0);
    for (const waiter of waiters.toSpliced(1, 1)) expectExit(await waiter.end(), 0);
    expect(readFileSync(log, 'utf8').split('\n').join('')).toBe('13456');
    for (const [at, { stderr }] of waiters.entries())
      expect(stderr).toMatch(new RegExp(`^specgate: waiting .*: it is held by .*; place ${at + 1} in the queue`));
    expect(await lab.cluster.objects(name)).toEqual([]);
  });

  scenario('excludes a holder of release 0.1.0, and is respected by one', async (name) => {
    const release = await lab.cluster.lockAsReleased(name);
    const run = lab.run(['--lock', name], ['echo holding', 'read _ || true']);
    await run.says('it is held by old job');
    expect(run.stdout).toBe('');
    await release();
    await run.says('holding');
    expect(await lab.cluster.lockAsReleased(name)).toBeUndefined();
    expectExit(await run.end(), 0);
  });

  scenario('`locks release` leaves the lock of a successor that came after it had looked', async (name) => {
    const holder = await lab.hold(name);
    let successor: typeof holder;
    // The lock changes hands during the last call by which `locks` learns who holds it.
    const looked = lab.cluster.front === 'docker' ? /label/ : new RegExp(`${hashOf(name)}.*lock-renew`);
    const env = await lab.gateway(async ({ method, url }) => {
      if (successor || !looked.test(url)) return undefined;
      const reply =
        method === 'GET'
          ? await lab.cluster.api.get(url)
          : { status: 409, text: 'attempting to modify locked variable' };
      await holder.end();
      successor = await lab.hold(name);
      return reply;
    });
    const { stdout } = await lab.start(['locks', 'release', name], env).end();
    expectExit(await successor.end(), 0);
    expect(stdout).toContain('nothing was released');
  });

  scenario('a script that sweeps removes neither the lock nor a ticket, so its bad release is undone', async (name) => {
    const { write, stored, sweep } = lab.cluster;
    const script = [write(name, 'bad'), 'echo holding', 'read _ || true', `${sweep(name)} || true`, 'exit 7'];
    expectExit(await lab.run([], [write(name, 'good')]).end(), 0);
    const run = lab.run(['--atomic', '--lock', name], script);
    await run.says('holding');
    const waiter = lab.run(['--lock', name], ['true']);
    await waiter.says('waiting for the lock');
    const result = await run.end();
    expectExit(result, 7);
    expect(result.stderr.match(/is\s+in\s+use\s+by\s+a\s+deploy/g)).toHaveLength(2);
    expect(await stored(name)).toBe('good');
    expectExit(await waiter.end(), 0);
  });

  scenario("a plain run's command cannot remove another deploy's lock", async (name) => {
    const holder = await lab.hold(name);
    expect((await lab.run([], [lab.cluster.sweep(name)]).end()).stderr).toMatch(/in\s+use\s+by\s+a\s+deploy/);
    expectExit(await holder.end(), 0);
  });

  scenario('a nested run frees a lock of its own, and so does a run behind a standing sidecar', async (name) => {
    const { front, api, envFor, objects } = lab.cluster;
    const nested = await lab.run(['--lock', name], [`${NESTED} run --lock ${name}-inner -- true`]).end();
    expect([nested.code, nested.stderr, await objects(`${name}-inner`)]).toEqual([0, '', []]);

    const url = front === 'docker' ? `unix://${lab.dir}/${name}.sock` : `http://127.0.0.1:${await freePort()}`;
    const standing = lab.start(['serve', `--${front}-listen`, url, `--${front}-upstream`, api.url]);
    await waitFor('the sidecar', () => (standing.stdout + standing.stderr).includes(url), WAIT_MS);
    const behind = await lab.run(['--lock', name], ['true'], envFor(url)).end();
    expect([behind.code, behind.stderr, await objects(name)]).toEqual([0, '', []]);
  });

  for (const way of ["the CLI's variable", "specgate's variable"]) {
    scenario(`a nested run inherits the lock, and the outer deploy undoes its change (${way})`, async (name) => {
      const { front, api, write, stored, objects } = lab.cluster;
      const env = way.startsWith('specgate') ? { [`SPECGATE_${front.toUpperCase()}_UPSTREAM`]: api.url } : {};
      expectExit(await lab.run([], [write(name, 'old')]).end(), 0);
      const inner = `${NESTED} run --lock ${name} --lock-timeout 2s -- sh ${lab.file(write(name, 'new'))}`;
      const outer = lab.run(['--atomic', '--lock', name], [inner, 'echo written', 'read _ || exit 7'], env);
      await outer.says('written');
      expect([await stored(name), (await objects(name)).length]).toEqual(['new', 1]);
      expectExit(await outer.end(), 7);
      expect(await stored(name)).toBe('old');
    });
  }

  scenario('a nested run that goes straight to the cluster inherits the lock too', async (name) => {
    const { front, api } = lab.cluster;
    const inner = `${NESTED} run --${front}-upstream ${api.url} --lock ${name} --lock-timeout 0 -- true`;
    expectExit(await lab.run(['--lock', name], [inner]).end(), 0);
  });
}
