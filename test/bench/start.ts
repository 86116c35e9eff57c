// What a cold start costs: `run` around a command that does nothing, and a deploy through a sidecar that is new.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import {
  freePort,
  IMAGE,
  must,
  program,
  ROOT,
  runtime,
  SPECGATE,
  startDockerSidecar,
  startSwarm,
  tempDir,
  waitFor,
} from '../lab/index.ts';
import { median } from './measure.ts';
import type { Workload } from './report.ts';

const SERVICES = 10;
/** A start is short, so it takes more of them to steady a median. */
const STARTS_PER_ROUND = 3;

/** From the program's start to its exit. The lab's own way to start one would add the same time to both sides of a ratio. */
async function milliseconds([file, ...args]: string[], env: object, expected = /^$/) {
  const child = spawn(file, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  const start = performance.now();
  const output = text(child.stderr);
  const [code] = await once(child, 'exit');
  const elapsed = performance.now() - start;
  if (code !== 0 || !expected.test(await output)) throw new Error(`${args.join(' ')} exited ${code}\n${await output}`);
  return elapsed;
}

/** Each contender's median. The first round only fills the system's caches. */
async function medians(contenders: Record<string, () => Promise<number>>, rounds: number) {
  const all = Object.entries(contenders).map(([name, once]) => ({ name, once, times: [] as number[] }));
  for (let round = 0; round <= rounds; round++) {
    for (const { once, times } of round % 2 ? all.toReversed() : all) times.push(await once());
  }
  return all.map(({ name, times }) => ({ name, ms: median(times.slice(1)) }));
}

export const coldStarts: Workload = async ({ pace, sidecar, report }) => {
  const node = runtime(sidecar);
  // As an install on that Node would.
  await must(node, [join(ROOT, 'scripts/code-cache.js')]);
  const swarm = await startSwarm();
  const closed = `http://127.0.0.1:${await freePort()}`;
  const env = { ...sidecar.env, DOCKER_HOST: swarm.host, NOMAD_ADDR: closed };
  const run = [node, SPECGATE, 'run', '--'];
  const table = (title: string, all: Awaited<ReturnType<typeof medians>>) =>
    report.rows(
      title,
      ['', 'median ms', 'to the first'],
      all.map(({ name, ms }) => [name, ms.toFixed(0), `${(ms / all[0].ms).toFixed(2)}x`]),
    );

  const starts = await medians(
    {
      'node -e 0': () => milliseconds([node, '-e', '0'], env),
      'run -- true': () => milliseconds([...run, 'true'], env),
      'run -- true, collector refusing': () =>
        milliseconds([...run, 'true'], { ...env, OTEL_EXPORTER_OTLP_ENDPOINT: closed }, /ECONNREFUSED/),
    },
    pace.rounds * STARTS_PER_ROUND,
  );
  const [bare, healthy, refusing] = starts;
  table('Starts', starts);
  report.bound('time of run -- true, to node -e 0', healthy.ms / bare.ms);
  report.bound('the same with a collector that refuses', refusing.ms / bare.ms);

  const file = join(tempDir(), 'stack.yml');
  const command = [program('docker-29'), 'stack', 'deploy', '--detach', '--resolve-image=never', '-c', file, 'shop'];
  let releases = 0;
  /** Changes every service, and then lets the rollouts end, so that they do not slow the next contender. */
  async function deploy(prefix: string[], DOCKER_HOST = swarm.host) {
    const release = `RELEASE=${++releases}`;
    const service = {
      image: IMAGE,
      command: ['sleep', '86400'],
      environment: [release],
      stop_grace_period: '1ms',
      networks: ['host'],
      deploy: { update_config: { monitor: '100ms' } },
    };
    const services = Object.fromEntries(Array.from({ length: SERVICES }, (_, i) => [`s${i}`, service]));
    writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
    const elapsed = await milliseconds([...prefix, ...command], { ...env, DOCKER_HOST }, /^/);
    const isRunning = ({ Spec, Status }) => Status.State === 'running' && Spec.ContainerSpec.Env.includes(release);
    const isSettled = async () =>
      (await swarm.api.read('/tasks')).filter(isRunning).length === SERVICES &&
      (await swarm.api.read('/services')).every(({ UpdateStatus }) => UpdateStatus?.State !== 'updating');
    await waitFor('the rollouts to end', isSettled, 600_000);
    return elapsed;
  }

  const deploys = await medians(
    {
      direct: () => deploy([]),
      'through a fresh sidecar': async () => {
        const fresh = await startDockerSidecar(swarm.host, [], sidecar);
        return deploy([], fresh.host).finally(() => fresh.stop());
      },
      'under run, with its start and exit': () => deploy(run),
    },
    pace.rounds,
  );
  const [direct, fresh] = deploys;
  table(`docker stack deploy of ${SERVICES} services`, deploys);
  report.bound('time of a stack deploy through a fresh sidecar, to direct', fresh.ms / direct.ms);
};
