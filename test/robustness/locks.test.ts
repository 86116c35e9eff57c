// State locks on Swift under every fault, on both fronts, and the same clients with no sidecar to show that it matters.
import { beforeAll, expect, test } from 'vitest';
import { swift } from '../lab/client-drivers/state-backends.ts';
import { type SwiftCluster, swiftCluster } from '../lab/guarded-cluster/swift.ts';
import { waitFor } from '../lab/index.ts';
import { seeded } from '../lab/random.ts';
import { suite } from '../lab/suite.ts';
import { SWIFT } from '../lab/swift.ts';
import { contend, runLocks } from './lock-run.ts';
import { checkHolders } from './validate/holders.ts';

suite('state locks on Swift', SWIFT, () => {
  let cluster: SwiftCluster;
  beforeAll(async () => {
    cluster = await swiftCluster();
  });

  test('the checker finds two holders among clients that go straight to Swift', async () => {
    let round = 0;
    const caught = async () => {
      const options = { backends: [swift], bypass: true, random: seeded(++round) };
      const histories = await contend(cluster, options, async () => {});
      return histories.flatMap(checkHolders).find(({ kind }) => kind === 'two-holders');
    };
    expect(await waitFor('two holders', caught, 80_000)).toMatchObject({ kind: 'two-holders' });
  });

  test('three sidecars under faults never give a lock to two holders', { timeout: 480_000 }, async () => {
    const { counts, problems } = await runLocks(cluster, 1, 0);
    console.log(`swift: ${JSON.stringify(counts)}`);
    expect(problems).toEqual([]);
  });
});
