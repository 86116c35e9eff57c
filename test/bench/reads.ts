// What passing through costs on the Engine API, beside HAProxy: inspects, long lists and a hijacked stream.
import { once } from 'node:events';
import { createService, IMAGE, serviceSpec, startDockerSidecar, startSwarm, unique } from '../lab/index.ts';
import { dial, openConnection, requestText } from './connection.ts';
import { startBareProxy, startHaproxy } from './proxies.ts';
import { interleave } from './measure.ts';
import type { Workload } from './report.ts';
import { service, writers } from './writes.ts';

const GIB = 2 ** 30;

/** One sidecar takes all three loads, so its peak memory covers them together. */
export const engineReads: Workload = async ({ pace, sidecar, report, wanted }) => {
  const swarm = await startSwarm();
  const paths = {
    direct: swarm,
    HAProxy: await startHaproxy(swarm.socket),
    specgate: await startDockerSidecar(swarm.host, [], sidecar),
  };
  const compare = async (title: string, workers: (host: string) => Promise<any[]>, itsPace = pace, more = {}) => {
    const contenders = [];
    for (const [name, { host, pid }] of Object.entries<any>({ ...paths, ...more }))
      contenders.push({ name, pid, workers: await workers(host) });
    const figures = await interleave(contenders, itsPace);
    report.table(title, figures);
    return { ...figures, ratio: figures.specgate.rate / figures.HAProxy.rate } as any;
  };
  const getters = (count: number, path: string) => (host: string) =>
    Promise.all(
      Array.from({ length: count }, async () => {
        const [connection, request] = [await openConnection(host), requestText('GET', path)];
        return async () => {
          const { status } = await connection.send(request);
          if (status !== 200) throw new Error(`${path}: ${status}`);
        };
      }),
    );
  // A list runs its few functions thousands of times.
  const warm = { ...pace, warmUpMs: 3000 };
  let services = 0;
  const growTo = async (count: number) => {
    for (; services < count; services++)
      await swarm.api.ok('POST', '/services/create', serviceSpec(unique('web'), { Labels: { team: 'a', tier: 'b' } }));
  };

  if (wanted('inspect')) {
    const { ID } = await createService(swarm.api);
    services++;
    const bare = { 'bare Node proxy': await startBareProxy(swarm.socket) };
    const { ratio } = await compare('Inspects, 16 connections', getters(16, `/v1.41/services/${ID}`), pace, bare);
    report.bound('inspect, to HAProxy', ratio);
  }
  if (wanted('stream')) {
    const { Id } = await swarm.api.ok('POST', '/containers/create', {
      Image: IMAGE,
      Cmd: ['sleep', '86400'],
      HostConfig: { NetworkMode: 'none' },
    });
    await swarm.api.ok('POST', `/containers/${Id}/start`);
    const download = (host: string) => async () => {
      const exec = await swarm.api.ok('POST', `/containers/${Id}/exec`, {
        AttachStdout: true,
        Cmd: ['dd', 'if=/dev/zero', 'bs=1M', 'count=1024'],
      });
      const socket = dial(host);
      socket.write(requestText('POST', `/exec/${exec.Id}/start`, '{}', 'Connection: Upgrade\r\nUpgrade: tcp\r\n'));
      await once(socket.resume(), 'end');
      if (socket.bytesRead < GIB) throw new Error(`the stream ended after ${socket.bytesRead} bytes`);
    };
    const { ratio } = await compare('1 GiB from an exec', async (host) => [download(host)], {
      rounds: Math.min(pace.rounds, 3),
      roundMs: 1,
      warmUpMs: 1,
    });
    report.bound('1 GiB stream, to HAProxy', ratio);
  }
  if (wanted('lists')) {
    const costs = [];
    for (const count of [300, 3000] as const) {
      await growTo(count);
      const { ratio, specgate } = await compare(`Lists of ${count} services`, getters(1, '/v1.41/services'), warm);
      report.bound(`list of ${count}, to HAProxy`, ratio);
      costs.push(specgate.cpu / count);
    }
    report.bound('CPU per service in a list of 3000, to one of 300', costs[1] / costs[0]);

    const contenders = [];
    for (const [name, path] of Object.entries<any>(paths)) {
      const [background] = await getters(1, '/v1.41/services')(path.host);
      contenders.push({ ...(await writers(name, 1, path, await service(swarm))), background });
    }
    const polled = await interleave(contenders, pace);
    report.table('One writer, while another client polls that list', polled);
    report.bound('one writer beside a poller, to HAProxy', polled.specgate.rate / polled.HAProxy.rate);
  }
};
