// Concurrent atomic deploys through different members, under each of the harness's faults.
import { expect, test } from 'vitest';
import { seeded } from '../../lab/random.ts';
import { suite } from '../../lab/suite.ts';
import { checkDeploys } from './check.ts';
import { nomadForDeploys, swarmForDeploys } from './clusters.ts';
import { checkOneShots, eventsOf } from './one-shots.ts';
import { runPipelines } from './pipelines.ts';

const SEED = process.env.SEED ?? 1;

suite('three pipelines under faults', ['swarm', 'docker-29', 'nomad'], () => {
  test('never overlap, kill or repeat no migration, and each exit code tells the truth', {
    timeout: 600_000,
  }, async () => {
    const runs = [swarmForDeploys, nomadForDeploys].map(async (start) => {
      const cluster = await start();
      const result = await runPipelines(cluster, seeded(`${SEED} ${cluster.driver.front}`));
      const lines = result.deploys.map(
        ({ id, bad, planned, fault = '', exit }) =>
          `${id}${bad ? ' (bad)' : ''}${planned ? ' (planned)' : ''} ${fault}: ${exit}`,
      );
      console.log(`${cluster.driver.front}\n${lines.join('\n')}`);
      return { ...result, plans: cluster.plans };
    });
    // Every run must be over before the lab cleans up.
    await Promise.allSettled(runs);
    for (const { deploys, final, migrations, missed, plans } of await Promise.all(runs)) {
      expect(checkDeploys(deploys, final)).toEqual([]);
      expect(checkOneShots(deploys, migrations)).toEqual([]);
      expect(eventsOf(migrations, deploys[1].id), 'the first undo met a migration').toEqual(['begin', 'commit']);
      expect(missed).toEqual([]);
      expect(deploys.slice(0, 2).map(({ exit }) => exit)).toEqual([0, 3]);
      if (plans) expect(deploys[2]).toMatchObject({ planned: true, exit: 3 });
      expect(deploys.filter(({ exit }) => exit === 0).length).toBeGreaterThan(2);
    }
  });
});
