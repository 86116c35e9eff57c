// What a wait costs the cluster while nothing happens there.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  idleJob,
  must,
  type Process,
  runtime,
  type SidecarOptions,
  SPECGATE,
  scaleJob,
  start,
  startNomad,
  startSwarm,
  usage,
  waitFor,
} from '../lab/index.ts';
import { type Link, longestUrl, printRequests, startLink } from '../lab/link.ts';
import { registerAll } from '../lab/nomad-register.ts';
import type { Workload } from './report.ts';
import { stackOf } from './stack.ts';

const SETTLE_MS = 3_000;
const WINDOW_MS = 10_000;
const SET_UP_MS = 400_000;
const NOWHERE = { placement: { constraints: ['node.labels.rack==none'] } };

function startAtomic(sidecar: SidecarOptions, command: string[], env: object) {
  return start(runtime(sidecar), [SPECGATE, 'run', '--atomic', '--lock', 'bench', '--', ...command], {
    env: { ...sidecar.env, ...env },
  });
}

/** Per second, from a moment after the wait has shown `words`. */
async function traffic(run: Process, link: Link, words: RegExp) {
  await run.until(`the wait to show ${words}`, () => words.test(run.stderr), SET_UP_MS);
  await sleep(SETTLE_MS);
  const [bytes, requests] = [link.bytes, link.requests.length];
  await sleep(WINDOW_MS);
  if (!run.isRunning()) throw new Error(`the wait has ended\n${run.tail()}`);
  if (process.env.BENCH_REQUESTS) printRequests(link.requests.slice(requests), link.requests[requests]?.atMs);
  const seconds = WINDOW_MS / 1000;
  return { kilobytes: (link.bytes - bytes) / 1000 / seconds, requests: (link.requests.length - requests) / seconds };
}

export const oldTasks: Workload = async ({ sidecar, report }) => {
  const swarm = await startSwarm();
  const link = await startLink(swarm.host);
  const { Spec, Version } = await swarm.api.read('/swarm');
  Spec.Orchestration.TaskHistoryRetentionLimit = 1000;
  await swarm.api.ok('POST', `/swarm/update?version=${Version.Index}`, Spec);
  const { next } = stackOf(3);
  // A task whose mount is missing is rejected before it has a container, which is the quickest way to a history.
  const [docker, ...args] = next({
    volumes: [{ type: 'bind', source: '/missing', target: '/data' }],
    deploy: { replicas: 10, restart_policy: { delay: '1ms', max_attempts: 19 } },
  });
  await must(docker, args, { env: { DOCKER_HOST: swarm.host } });
  const old = async () => (await swarm.api.read('/tasks')).filter((task) => task.DesiredState === 'shutdown');
  await waitFor('600 old tasks', async () => (await sleep(500), (await old()).length >= 600), SET_UP_MS);
  const command = next({ deploy: { replicas: 10, update_config: { parallelism: 0, monitor: '1h' } } });
  const run = startAtomic(sidecar, command, { DOCKER_HOST: `tcp://127.0.0.1:${link.port}` });
  const { kilobytes } = await traffic(run, link, /(10 of 10 running[^]*){3}/);
  if ((await old()).length < 600) throw new Error('Swarm has dropped the old tasks');
  report.bound('wait for 3 services with 600 old tasks', kilobytes);
  await run.stop('SIGKILL');
};

export const pendingServices: Workload = async ({ sidecar, report }) => {
  const swarm = await startSwarm();
  const link = await startLink(swarm.host);
  const command = stackOf(500).next({ deploy: NOWHERE });
  const run = startAtomic(sidecar, command, { DOCKER_HOST: `tcp://127.0.0.1:${link.port}` });
  const unplaced = async () => (await swarm.api.read('/tasks')).filter(({ Status }) => Status.Err).length;
  await run.until('500 pending tasks', async () => (await sleep(1000), (await unplaced()) === 500), SET_UP_MS);
  report.bound('wait for 500 pending services', (await traffic(run, link, /no suitable node/)).kilobytes);
  report.bound('peak memory of a deploy of 500 services', (usage(run.pid).peakMiB * 2 ** 20) / 1e6);
  await run.stop('SIGKILL');
  report.bound('longest URL, 500 services', longestUrl(link));
};

export const pendingJobs: Workload = async ({ sidecar, report }) => {
  const nomad = await startNomad();
  const link = await startLink(nomad.url);
  const group = { Update: { MaxParallel: 0 } };
  const jobs = Array.from({ length: 200 }, () => idleJob(undefined, { Type: 'service', group }));
  const run = startAtomic(sidecar, registerAll(jobs), { NOMAD_ADDR: `http://127.0.0.1:${link.port}` });
  report.bound('wait for 200 Nomad jobs', (await traffic(run, link, /cannot be placed/)).requests);
  // A job that another scales to nothing is healthy.
  for (const { ID } of jobs.slice(1)) await scaleJob(nomad.api, ID, 0);
  await run.until('all but one to be healthy', () => run.stderr.split(': healthy').length === jobs.length, SET_UP_MS);
  await sleep(1000);
  await scaleJob(nomad.api, jobs[0].ID, 0);
  const verdictAt = performance.now();
  if ((await run.exited) !== 0) throw new Error(`the deploy failed\n${run.tail()}`);
  report.bound("from Nomad's verdict on 200 jobs to the exit", performance.now() - verdictAt);
  report.bound('connections of one Nomad deploy', link.mostConnections);
  report.bound('longest URL, 200 jobs', longestUrl(link));
};
