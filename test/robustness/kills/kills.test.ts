// A few deploys killed on each cluster. `npm run measure -- swarm-kills nomad-kills` kills 200.
import { expect, test } from 'vitest';
import { seeded } from '../../lab/random.ts';
import { suite } from '../../lab/suite.ts';
import { ENDINGS } from './check.ts';
import { nomadForKills, swarmForKills } from './clusters.ts';
import { runKills } from './kills.ts';

const SEED = process.env.SEED ?? 1;

suite('deploys that get SIGKILL', ['swarm', 'docker-29', 'nomad'], () => {
  test('end wholly old or wholly new, after `recover`, the next deploy or two standing sidecars', {
    timeout: 600_000,
  }, async () => {
    const runs = [swarmForKills, nomadForKills].map(async (start) => {
      const cluster = await start();
      const names = cluster.plans ? 5 : 3;
      return runKills(cluster, { names, byHand: names, bySidecars: names }, seeded(`${SEED} ${cluster.front}`));
    });
    // Every run must be over before the lab cleans up.
    await Promise.allSettled(runs);
    for (const { killed, problems } of await Promise.all(runs)) {
      console.log(killed.map(({ id, kind, phase, ending }) => `${id}: ${[kind, phase, ending].join('; ')}`).join('\n'));
      expect(problems).toEqual([]);
      expect(new Set(killed.map(({ ending }) => ending))).toEqual(new Set(ENDINGS));
    }
  });
});
