// The cluster that the catalogue is written for: a manager and a worker, which both have its images.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitFor } from '../basics.ts';
import { startSwarmCluster } from '../cluster.ts';
import { CHECKED_IMAGE } from './table.ts';

/** Slow enough that a quick migration on a busy machine has ended long before the check could give up. */
const HEALTHCHECK = 'HEALTHCHECK --interval=2s --retries=6 CMD ["cat", "/well"]';

export async function startCatalogueCluster() {
  const { managers, workers } = await startSwarmCluster({ managers: 1, workers: 1 });
  const query = new URLSearchParams({ fromSrc: '-', repo: CHECKED_IMAGE, changes: HEALTHCHECK }).toString();
  for (const { api, dir } of [...managers, ...workers]) {
    const tar = readFileSync(join(dir, 'image.tar'));
    await api.ok('POST', `/images/create?${query}`, tar, { 'Content-Type': 'application/x-tar' });
  }
  const [manager] = managers;
  const isReady = ({ Status, Description }) => Status.State === 'ready' && Description.Hostname;
  await waitFor('both nodes', async () => (await manager.api.read('/nodes')).filter(isReady).length === 2, 60_000);
  return manager;
}
