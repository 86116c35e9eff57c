// 3,000 services and 500 open streams against a tenth of that, and what following them costs.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Api,
  dial,
  serviceSpec,
  startDockerSidecar,
  startSwarm,
  touch,
  unique,
  usage,
  waitFor,
} from '../../lab/index.ts';

const SIZES = [
  { services: 300, streams: 50 },
  { services: 3000, streams: 500 },
];
const EVENTS = `/events?filters=${encodeURIComponent('{"type":["config"]}')}`;

/** Per call of `step`: the median time, and the CPU of a process. */
async function cost(pid: number, times: number, step: (i: number) => Promise<unknown>) {
  const [before, all] = [usage(pid).cpuMs, []];
  for (let i = 0; i < times; i++) {
    const start = performance.now();
    await step(i);
    all.push(performance.now() - start);
  }
  return { ms: all.sort((a, b) => a - b)[times >> 1], cpuMs: (usage(pid).cpuMs - before) / times };
}

async function seeded(host: string) {
  const sidecar = await startDockerSidecar(host, ['--log-level', 'debug']);
  const { time } = await waitFor('seeding', () => sidecar.logs('following')[0]);
  return { sidecar, seedMs: Date.parse(time) - Date.parse(sidecar.logs('ready')[0].time) };
}

async function measure(host: string, direct: Api, ids: string[], streams: number, emptyMiB: number) {
  const { sidecar, seedMs } = await seeded(host);
  const { pid, api } = sidecar;
  const seededMiB = usage(pid).rssMiB;
  const path = (i: number) => `/services/${ids[i % ids.length]}`;
  const idle = await cost(pid, 5, () => sleep(1000));
  const followed = await cost(pid, 300, (i) => touch(direct, path(i)));
  const list = await cost(pid, 30, () => api.get('/services'));

  const before = usage(pid);
  const wires = [];
  while (wires.length < streams) {
    wires.push(await dial(sidecar.host));
    wires.at(-1).write(`GET ${EVENTS} HTTP/1.1\r\nHost: lab\r\n\r\n`);
  }
  for (const wire of wires) await wire.until('200 OK');
  const descriptors = usage(pid).descriptors - before.descriptors;
  const event = await cost(pid, 30, async () => {
    const { ID } = await direct.ok('POST', '/configs/create', { Name: unique('config'), Data: 'eA==' });
    for (const wire of wires) await wire.until(ID);
  });
  const write = await cost(pid, 200, async (i) => {
    const { Spec, Version } = await api.read(path(i));
    await touch(direct, path(i));
    await api.ok('POST', `${path(i)}/update?version=${Version.Index}`, Spec);
  });
  const { peakMiB } = usage(pid);
  for (const { socket } of wires) socket.destroy();
  await sidecar.stop();
  return {
    'seeding, ms': seedMs,
    'memory after seeding, MiB above empty': seededMiB - emptyMiB,
    'following, idle, CPU ms per s': idle.cpuMs,
    'following, CPU ms per change': followed.cpuMs,
    'list, ms': list.ms,
    'list, CPU ms': list.cpuMs,
    'descriptors for the streams': descriptors,
    'one event to all streams, CPU ms': event.cpuMs,
    'read and rebased write, ms': write.ms,
    'read and rebased write, CPU ms': write.cpuMs,
    'peak memory, MiB above empty': peakMiB - emptyMiB,
  };
}

export async function scale() {
  const { host, api } = await startSwarm();
  const { sidecar } = await seeded(host);
  const emptyMiB = usage(sidecar.pid).rssMiB;
  await sidecar.stop();
  const [ids, results] = [[], []];
  for (const { services, streams } of SIZES) {
    while (ids.length < services) ids.push((await api.ok('POST', '/services/create', serviceSpec(unique('web')))).ID);
    results.push(await measure(host, api, ids, streams, emptyMiB));
  }
  const [tenth, full] = results;
  const round = (value: number) => (Number.isFinite(value) ? Number(value.toFixed(1)) : '');
  const row = (name: string) => ({
    tenth: round(tenth[name]),
    full: round(full[name]),
    ratio: round(full[name] / tenth[name]),
  });
  console.log(`with an empty Swarm: ${emptyMiB} MiB`);
  console.table(Object.fromEntries(Object.keys(full).map((name) => [name, row(name)])));
}
