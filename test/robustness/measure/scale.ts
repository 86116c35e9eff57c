// 3,000 services and 500 open streams against a tenth of that, and what following them costs.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  dial,
  type Sidecar,
  serviceSpec,
  startDockerSidecar,
  startSwarm,
  startSwarmkitSidecar,
  touch,
  unique,
  usage,
  waitFor,
} from '../../lab/index.ts';

const SIZES = [
  { services: 300, streams: 50 },
  { services: 3000, streams: 500 },
];
/** Ten is linear, and a hundred quadratic. */
const MAX_RATIO = 15;
const EVENTS = `/events?filters=${encodeURIComponent('{"type":["config"]}')}`;
const DEBUG = ['--log-level', 'debug'];

/** The sidecar's CPU time for one step, which other load on the machine barely moves. */
async function cpuMs({ pid }: Sidecar, times: number, step: (i: number) => Promise<unknown>) {
  const before = usage(pid).cpuMs;
  for (let i = 0; i < times; i++) await step(i);
  return (usage(pid).cpuMs - before) / times;
}

async function following(front: string, sidecar: Sidecar, change: (i: number) => Promise<unknown>) {
  await waitFor('seeding', () => sidecar.logs('following')[0], 120_000);
  const seeded = usage(sidecar.pid);
  return {
    [`${front}: start and seed, CPU ms`]: seeded.cpuMs,
    [`${front}: memory then, MiB`]: seeded.rssMiB,
    [`${front}: idle, CPU ms per s`]: await cpuMs(sidecar, 10, () => sleep(1000)),
    [`${front}: follow one change, CPU ms`]: await cpuMs(sidecar, 200, change),
  };
}

async function measure({ host, api: direct, controlSocket }, ids: string[], streams: number) {
  const path = (i: number) => `/services/${ids[i % ids.length]}`;
  const change = (i: number) => touch(direct, path(i));
  const grpc = await startSwarmkitSidecar(`unix://${controlSocket}`, DEBUG);
  const figures = await following('swarmkit', grpc, change);
  await grpc.stop();

  const sidecar = await startDockerSidecar(host, DEBUG);
  const { pid, api } = sidecar;
  Object.assign(figures, await following('docker', sidecar, change));
  figures['list all, CPU ms'] = await cpuMs(sidecar, 20, () => api.get('/services'));

  const { descriptors } = usage(pid);
  const wires = [];
  while (wires.length < streams) {
    wires.push(await dial(sidecar.host));
    wires.at(-1).write(`GET ${EVENTS} HTTP/1.1\r\nHost: lab\r\n\r\n`);
  }
  for (const wire of wires) await wire.until('200 OK');
  figures['descriptors for the streams'] = usage(pid).descriptors - descriptors;
  figures['one event to all streams, CPU ms'] = await cpuMs(sidecar, 30, async () => {
    const { ID } = await direct.ok('POST', '/configs/create', { Name: unique('config'), Data: 'eA==' });
    for (const wire of wires) await wire.until(ID);
  });
  figures['read and rebased write, CPU ms'] = await cpuMs(sidecar, 200, async (i) => {
    const { Spec, Version } = await api.read(path(i));
    await change(i);
    await api.ok('POST', `${path(i)}/update?version=${Version.Index}`, Spec);
  });
  figures['peak memory, MiB'] = usage(pid).peakMiB;
  for (const { socket } of wires) socket.destroy();
  await sidecar.stop();
  return figures;
}

export async function scale() {
  const swarm = await startSwarm();
  const [ids, results] = [[], []];
  for (const { services, streams } of SIZES) {
    while (ids.length < services)
      ids.push((await swarm.api.ok('POST', '/services/create', serviceSpec(unique('web')))).ID);
    results.push(await measure(swarm, ids, streams));
  }
  const [tenth, full] = results;
  const row = (name: string) => [name, { tenth: +tenth[name].toFixed(1), full: +full[name].toFixed(1) }];
  console.table(Object.fromEntries(Object.keys(full).map(row)));
  // Under one unit, a figure is within the kernel's rounding.
  const steep = Object.keys(full).filter((name) => full[name] > MAX_RATIO * Math.max(1, tenth[name]));
  if (steep.length > 0) throw new Error(`worse than linear: ${steep.join('; ')}`);
}
