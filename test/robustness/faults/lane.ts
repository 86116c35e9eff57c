// A lane injects its faults one after another, in a seeded order. Lanes run at once, so their faults overlap.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../../lab/guarded-cluster/cluster.ts';
import type { Random } from '../../lab/random.ts';
import type { Fault } from '../../lab/guarded-cluster/fault.ts';

/** Injects each fault until it hits. `hits` counts them by name. */
export async function runLane(
  faults: Record<string, Fault>,
  cluster: Cluster,
  random: Random,
  hits: Record<string, number>,
) {
  for (const [name, inject] of random.shuffle(Object.entries(faults))) {
    for (let tries = 1; ; tries++) {
      await sleep(random.between(200, 800));
      const own = random.fork(`${name} ${tries} ${random.between(0, 1e9)}`);
      if (await inject({ cluster, member: own.pick(cluster.members), random: own })) break;
      if (tries === 20) throw new Error(`"${name}" found no write to hit on ${cluster.name}`);
    }
    hits[name] = (hits[name] ?? 0) + 1;
  }
}
