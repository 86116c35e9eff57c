// What every way to install specgate must be able to do.
import { expect } from 'vitest';
import { api, type Swarm, touch } from './index.ts';
import { expectRescued, newService, readDraft } from './docker-writes.ts';

/** A stale write fails at the daemon, and is applied through the sidecar at `host`. */
export async function expectGuards(swarm: Swarm, host: string) {
  const through = api(host);
  const path = await newService(swarm.api);
  const write = await readDraft(through, path);
  await touch(swarm.api, path);
  await expectRescued({ direct: swarm.api, through }, write.send);
  expect((await swarm.api.read(path)).Spec.Labels).toEqual({ mine: 'yes' });
}
