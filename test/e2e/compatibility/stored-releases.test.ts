// This build lists, recovers and rolls back the deploys that release 0.3.0 stored.
// capture-releases.ts made the fixtures. They are never edited: a failure here is a break for users.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import { suite } from '../../lab/suite.ts';
import { nomadForReleases, OBJECTS, type ReleaseCluster, swarmForReleases } from './stored-releases.ts';

/** Gives the cluster the objects and the records of a fixture, with this cluster's ids and Raft indexes in them. */
async function replay(cluster: ReleaseCluster, name: string) {
  const { steps, pieces } = JSON.parse(readFileSync(new URL(`0.3.0/${name}-releases.json`, import.meta.url), 'utf8'));
  const own = new Map<string, string>();
  for (const step of steps) {
    for (const object of OBJECTS) {
      await cluster.write(object, step[object]);
      const [then, now] = [step[object], await cluster.read(object)].map(cluster.identity);
      then.forEach((text, i) => own.set(text, now[i]));
    }
  }
  const theirs = new RegExp(`(${[...own.keys()].join('|').replaceAll('\\', '\\\\')})(?!\\d)`, 'g');
  for (const piece of pieces)
    await cluster.store(JSON.parse(JSON.stringify(piece).replace(theirs, (text) => own.get(text))));
}

async function expectHonoured(cluster: ReleaseCluster, name: string, changed: string[]) {
  await replay(cluster, name);
  const specgate = async (...args: string[]) => {
    const { code, stdout, stderr } = await command([...args, ...cluster.upstream]);
    expect(code, stderr).toBe(0);
    return stdout;
  };
  const listed = async () => JSON.parse(await specgate('releases', 'shop', '--json'));
  const running = () => Promise.all(OBJECTS.map(cluster.releaseOf));
  const stored = (status: string) =>
    ['deployed', 'deployed', status].map((each, i) => ({
      revision: i + 1,
      status: each,
      actor: `pipeline ${i + 1}`,
      changed,
    }));

  expect(await listed()).toMatchObject({ releases: stored('interrupted'), live: 2 });
  expect(await running()).toEqual([3, 3]);

  await specgate('recover', 'shop');
  expect(await listed()).toMatchObject({ releases: stored('undone'), live: 2, drift: [] });
  expect(await running()).toEqual([2, 2]);

  await specgate('rollback', 'shop');
  const rollback = { revision: 4, status: 'deployed', rollbackTo: 1, changed };
  expect(await listed()).toMatchObject({ releases: [...stored('undone'), rollback], live: 4, drift: [] });
  expect(await running()).toEqual([1, 1]);
}

suite('the deploys that the release stored in Swarm', ['swarm'], () => {
  test('are listed, recovered and rolled back', async () =>
    expectHonoured(await swarmForReleases(), 'swarm', ['shop_api', 'shop_web']));
});

suite('the deploys that the release stored in Nomad', ['namespace', 'nomad'], () => {
  test('are listed, recovered and rolled back', async () => expectHonoured(await nomadForReleases(), 'nomad', OBJECTS));
});
