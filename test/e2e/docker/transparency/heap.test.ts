// The sidecar limits V8's young heap while it runs.
import { expect, test } from 'vitest';
import { NO_FOLLOW } from '../../../lab/docker-writes.ts';
import { startDockerSidecar, startRawUpstream } from '../../../lab/index.ts';

/** On a signal, makes objects that survive a collection, which is what grows the young heap. Then prints its size. */
const CHURN = `
import { getHeapSpaceStatistics } from 'node:v8';
import { setImmediate } from 'node:timers/promises';
process.on('SIGUSR2', async () => {
  const kept = [];
  for (let i = 0; i < 3e6; i++) {
    kept[i % 1e5] = { i };
    if (i % 5000 === 0) await setImmediate();
  }
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
  console.log(Math.round((young.space_used_size + young.space_available_size) / 2 ** 20));
});`;

async function youngMiBUnderLoad(...flags: string[]) {
  const upstream = await startRawUpstream();
  // On a busy machine V8 may otherwise learn to make these objects in the old heap, and the young one stops growing.
  const alwaysYoung = '--no-allocation-site-pretenuring';
  const nodeArgs = [alwaysYoung, '--import', `data:text/javascript,${encodeURIComponent(CHURN)}`, ...flags];
  const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW, { nodeArgs });
  process.kill(sidecar.pid, 'SIGUSR2');
  return Number(await sidecar.until("the young heap's size", () => sidecar.stdout));
}

test('the young heap stops growing', async () => {
  // One more doubling would give 8. Node 26 also counts the pages that it could not move, up to a MiB or so.
  expect(await youngMiBUnderLoad()).toBeLessThan(8);
});

test("an operator's own limit stands", async () => {
  expect(await youngMiBUnderLoad('--max_semi_space_size=16')).toBeGreaterThanOrEqual(16);
});
