// How long after Swarm's own verdict a deploy returns: with `run --wait`, and with the CLI's `--detach=false`.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { docker, IMAGE, program, specgate, startSwarm, tempDir, waitFor } from '../lab/index.ts';
import type { Workload } from './report.ts';

const SERVICES = 10;
const ROUNDS = 2;
const SETTLE_MS = 600_000;

export const deployWaits: Workload = async ({ sidecar, report }) => {
  const swarm = await startSwarm();
  const file = join(tempDir(), 'stack.yml');
  const deploy = (detach: boolean) => [
    'stack',
    'deploy',
    `--detach=${detach}`,
    '--resolve-image=never',
    '-c',
    file,
    'shop',
  ];
  const env = { ...sidecar.env, DOCKER_HOST: swarm.host };
  const guarded = () =>
    specgate(
      [
        'run',
        '--wait',
        '--wait-timeout',
        '10m',
        '--docker-upstream',
        swarm.host,
        '--',
        program('docker-29'),
        ...deploy(true),
      ],
      { ...sidecar, env },
    );
  const contenders = {
    'run --wait': guarded,
    '--detach=false': () => docker(swarm.host, 'docker-29').run(deploy(false)),
  };

  let releases = 0;
  async function release(command: typeof guarded) {
    const service = {
      image: IMAGE,
      command: ['sleep', '86400'],
      environment: { RELEASE: String(++releases) },
      stop_grace_period: '1ms',
      networks: ['host'],
    };
    const services = Object.fromEntries(Array.from({ length: SERVICES }, (_, i) => [`s${i}`, service]));
    writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
    const startedAt = Date.now();
    const { code, stderr } = await command();
    if (code !== 0) throw new Error(`the deploy exited ${code}\n${stderr}`);
    return { startedAt, returnedAt: Date.now() };
  }
  /** When Swarm completed the last rollout. The daemon shares this machine's clock. */
  const verdictAt = () =>
    waitFor(
      'every rollout to complete',
      async () => {
        const statuses = (await swarm.api.read('/services')).map(({ UpdateStatus }) => UpdateStatus);
        return (
          statuses.every((status) => status?.State === 'completed') &&
          Math.max(...statuses.map(({ CompletedAt }) => Date.parse(CompletedAt)))
        );
      },
      SETTLE_MS,
    );

  const rows: string[][] = [];
  const lags: Record<string, number[]> = {};
  await release(guarded);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, command] of Object.entries(contenders)) {
      const { startedAt, returnedAt } = await release(command);
      const verdict = await verdictAt();
      (lags[name] ??= []).push(returnedAt - verdict);
      rows.push([name, ...[verdict - startedAt, returnedAt - verdict].map((ms) => (ms / 1000).toFixed(2))]);
    }
  }
  report.bound("from Swarm's verdict to the exit", Math.max(...lags['run --wait']));
  report.rows(`Deploys of ${SERVICES} services`, ['', "s to Swarm's verdict", 's from then to the exit'], rows);
};
