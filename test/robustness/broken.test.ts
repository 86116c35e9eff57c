// The whole harness, against guards that are broken on purpose: each must be caught, and for the right reason.
import { beforeAll, expect, test } from 'vitest';
import { waitFor } from '../lab/index.ts';
import { suite } from '../lab/suite.ts';
import { type Breakage, brokenBuild } from './broken.ts';
import { LOCAL } from './faults/catalogue.ts';
import { runRound } from './round.ts';
import { NEEDS, CLUSTERS } from '../lab/guarded-cluster/index.ts';
import type { Cluster } from '../lab/guarded-cluster/cluster.ts';
import { seeded } from '../lab/random.ts';

const CASES: Record<string, [Breakage, kind: string][]> = {
  swarm: [
    ['retries blindly with a fresh version', 'lost-edit'],
    ['claims to know no base', 'false-conflict'],
    ['merges under every policy', 'policy-ignored'],
    ['sends again when no reply comes', 'second-send'],
    ['says that an unanswered write was not sent', 'refused-but-applied'],
  ],
  nomad: [['has no queue', 'lost-edit']],
};

for (const [name, cases] of Object.entries(CASES)) {
  suite(`on ${name}, a guard that`, NEEDS[name], () => {
    let cluster: Cluster;
    beforeAll(async () => {
      cluster = await CLUSTERS[name](1);
    });

    test.each(cases)('%s is caught: %s', async (breakage, kind) => {
      const [member] = cluster.members;
      await member.killSidecar();
      await member.startSidecar({ main: brokenBuild(breakage) });
      let round = 0;
      const caught = async () => {
        const random = seeded(++round);
        const { failures } = await runRound(cluster, random, async (histories) => {
          await LOCAL['lose a reply after commit']({ cluster, member, random });
          await waitFor('some writes', () => histories.flatMap(({ writes }) => writes).length > 100);
        });
        return failures.flatMap(({ violations }) => violations).find((violation) => violation.kind === kind);
      };
      expect(await waitFor(`a ${kind}`, caught, 60_000)).toMatchObject({ kind });
    });
  });
}
