// `run --atomic` beside the plain CLI, from a machine that is as far from the cluster as CI is.
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { must, runtime, SPECGATE, startRegistry, startSshd, startSwarm, tempDir } from '../lab/index.ts';
import { printRequests, startLink } from '../lab/link.ts';
import type { BOUNDS } from './bounds.ts';
import { median } from './measure.ts';
import type { Workload } from './report.ts';
import { stackOf } from './stack.ts';

const ROUND_TRIP_MS = Number(process.env.BENCH_ROUND_TRIP_MS ?? 100);
const LOOK_UP_MS = 100;

export const distantDeploys: Workload = async ({ pace, sidecar, report, wanted }) => {
  const swarm = await startSwarm();
  const link = await startLink(swarm.host, ROUND_TRIP_MS);
  const overTcp = { DOCKER_HOST: `tcp://127.0.0.1:${link.port}` };
  const atomic = (lock: string) => [runtime(sidecar), SPECGATE, 'run', '--atomic', '--lock', lock, '--'];
  const rows: string[][] = [];

  async function compare(
    work: keyof typeof BOUNDS,
    next: () => string[],
    { env = overTcp as object, rounds = 1, via = [] as string[] } = {},
  ) {
    const time = async (prefix: string[], where = env) => {
      const [command, ...args] = [...prefix, ...next()];
      link.requests.length = 0;
      const startedAt = performance.now();
      await must(command, args, { env: { ...sidecar.env, ...where } });
      const elapsed = performance.now() - startedAt;
      if (process.env.BENCH_REQUESTS && prefix.length > 0) printRequests(link.requests, startedAt);
      return elapsed;
    };
    // The stack and an earlier release of it are there, as they are on most days.
    await time(atomic(work), { DOCKER_HOST: swarm.host });
    const times = { direct: [] as number[], atomic: [] as number[] };
    for (let round = 0; round < rounds; round++) {
      times.direct.push(await time([]));
      times.atomic.push(await time([...atomic(work), ...via]));
    }
    const [direct, guarded] = [median(times.direct), median(times.atomic)];
    rows.push([work, ...[direct, guarded].map((ms) => (ms / 1000).toFixed(2))]);
    report.bound(work, guarded / direct);
  }

  if (wanted('plan'))
    await compare('planned deploy of 20 services, to direct', stackOf(20).next, { rounds: Math.min(pace.rounds, 3) });
  if (wanted('script'))
    await compare('20 services from a script, to direct', stackOf(20).next, { via: ['sh', '-c', '"$@"; exit', 'sh'] });
  if (wanted('registry')) {
    const { image } = await startRegistry(swarm, { delayMs: LOOK_UP_MS });
    const { next } = stackOf(20, 'always');
    await compare('planned deploy with image look-ups, to direct', () => next({ image: `${image}:v1` }));
  }
  if (wanted('ssh'))
    await compare('planned deploy over ssh, to direct', stackOf(20).next, { env: await distantSshd(swarm.host) });
  if (wanted('plan-200')) await compare('planned deploy of 200 services, to direct', stackOf(200).next);
  report.rows(`Deploys with a round trip of ${ROUND_TRIP_MS} ms`, ['', 'direct s', '--atomic s'], rows);
};

/** The environment in which the docker CLI logs in over a slow link. */
async function distantSshd(DOCKER_HOST: string) {
  const { url, PATH } = await startSshd({ DOCKER_HOST });
  const { port } = await startLink(url, ROUND_TRIP_MS);
  const [dir, alias] = [tempDir(), `[127.0.0.1]:${new URL(url).port}`];
  // The host's key is known by the port behind the link.
  const script = `#!/bin/sh\nPATH='${PATH}' exec ssh -o 'HostKeyAlias=${alias}' "$@"\n`;
  writeFileSync(join(dir, 'ssh'), script, { mode: 0o755 });
  return { DOCKER_HOST: `ssh://root@127.0.0.1:${port}`, PATH: [dir, PATH].join(delimiter) };
}
