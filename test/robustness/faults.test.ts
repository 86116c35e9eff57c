// One round of `npm run soak` on every cluster at once: all fronts and policies, under every fault.
import { expect, test } from 'vitest';
import { suite } from '../lab/suite.ts';
import { run } from './run.ts';
import { NEEDS, CLUSTERS } from '../lab/guarded-cluster/index.ts';
import { describeExcuses } from './validate/excuses.ts';

const SEED = 1;
const onRound = (_, excused: string[]) => excused.forEach((line) => console.log(line));

suite('three members with a sidecar each, under faults', Object.values(NEEDS).flat(), () => {
  test('no promise is broken', { timeout: 480_000 }, async () => {
    const runs = Object.entries(CLUSTERS).map(async ([name, start]) => {
      const totals = await run(await start(), SEED, { isOver: () => true, onRound });
      console.log(`${name}: ${describeExcuses(totals)}`);
      return totals.problems;
    });
    // Every run must be over before the lab cleans up.
    await Promise.allSettled(runs);
    expect((await Promise.all(runs)).flat()).toEqual([]);
  });
});
