// How often a base is known behind a round-robin balancer, where a write never takes the sidecar that its read took.
import { setTimeout as sleep } from 'node:timers/promises';
import { createService, startDockerSidecar, startSwarmCluster, waitFor } from '../../lab/index.ts';

const TRIALS = 100;
/** How long the client holds its read before the cluster moves the version. The version is new when it is read. */
const HOLD_MS = [0, 10, 50, 300];
/** Each has a service of its own. */
const CLIENTS = 4;

export async function balancer() {
  const { managers } = await startSwarmCluster();
  const [{ api: direct }] = managers;
  const rows = {};
  for (const follow of ['on', 'off']) {
    const flags = ['--follow', follow, '--log-level', 'debug'];
    const sidecars = await Promise.all(managers.map(({ host }) => startDockerSidecar(host, flags)));
    if (follow === 'on') await waitFor('seeding', () => sidecars.every(({ logs }) => logs('following')[0]));

    async function client(holdMs: number) {
      const path = `/services/${(await createService(direct)).ID}`;
      let [requests, known] = [0, 0];
      const next = () => sidecars[requests++ % sidecars.length].api;
      for (let trial = 0; trial < TRIALS / CLIENTS; trial++) {
        const { Spec, Version } = await next().read(path);
        const update = `${path}/update?version=${Version.Index}`;
        await sleep(holdMs);
        await direct.ok('POST', update, Spec);
        if ((await next().post(update, Spec)).headers['specgate-outcome'] === 'rebased') known++;
      }
      return known;
    }

    for (const holdMs of HOLD_MS) {
      const known = await Promise.all(Array.from({ length: CLIENTS }, () => client(holdMs)));
      (rows[`held ${holdMs} ms`] ??= {})[`follow ${follow}`] = `${known.reduce((a, b) => a + b)} of ${TRIALS}`;
    }
    await Promise.all(sidecars.map((sidecar) => sidecar.stop()));
  }
  console.table(rows);
}
