// Writers that each raise a counter of their own in one shared object, and start over at once after a conflict.
import { createService, type Swarm, startDockerSidecar, startSwarm } from '../lab/index.ts';
import { type Connection, openConnection } from './connection.ts';
import { type Contender, interleave } from './measure.ts';
import { startBareProxy } from './proxies.ts';
import type { Workload } from './report.ts';

export interface Shared {
  path: string;
  counters(object: any): Record<string, string>;
  write(connection: Connection, object: any): Promise<{ status: number; text: string }>;
  conflict: RegExp;
}

export async function writers(
  name: string,
  count: number,
  { host, pid }: { host: string; pid?: number },
  shared: Shared,
): Promise<Contender> {
  const connections = await Promise.all(Array.from({ length: count }, () => openConnection(host)));
  const read = async (connection: Connection) => JSON.parse((await connection.text('GET', shared.path)).text);
  let acknowledged = 0;
  const increment = (connection: Connection, i: number) => async () => {
    for (;;) {
      const object = await read(connection);
      const counters = shared.counters(object);
      counters[`w${i}`] = String(Number(counters[`w${i}`] ?? 0) + 1);
      const { status, text } = await shared.write(connection, object);
      if (status === 200) return acknowledged++;
      if (!shared.conflict.test(text)) throw new Error(`${name}: ${status} ${text}`);
    }
  };
  const kept = async () =>
    Object.values(shared.counters(await read(connections[0]))).reduce((sum, value) => sum + Number(value), 0);
  return { name, pid, workers: connections.map(increment), lost: async () => acknowledged - (await kept()) };
}

export async function service(swarm: Swarm): Promise<Shared> {
  const path = `/v1.41/services/${(await createService(swarm.api)).ID}`;
  return {
    path,
    counters: ({ Spec }) => Spec.Labels,
    write: (connection, { Spec, Version }) =>
      connection.text('POST', `${path}/update?version=${Version.Index}`, JSON.stringify(Spec)),
    conflict: /out of sequence/,
  };
}

export const swarmWrites: Workload = async ({ pace, sidecar, report }) => {
  // A sidecar follows its cluster's events, so on a shared Swarm it would slow the direct rounds too.
  const [plain, first, second] = await Promise.all([startSwarm(), startSwarm(), startSwarm()]);
  const merging = await startDockerSidecar(first.host, ['--policy', 'merge'], sidecar);
  const coalescing = await startDockerSidecar(second.host, ['--coalesce'], sidecar);
  const figures = await interleave(
    [
      await writers('direct, 16 writers', 16, plain, await service(plain)),
      await writers('merge, 16 writers', 16, merging, await service(first)),
      await writers('coalesce, 16 writers', 16, coalescing, await service(second)),
      await writers('direct, 1 writer', 1, plain, await service(plain)),
      await writers('specgate, 1 writer', 1, merging, await service(first)),
      await writers('bare Node proxy, 1 writer', 1, await startBareProxy(plain.socket), await service(plain)),
    ],
    pace,
  );
  const [direct, merge, coalesce, lone, guarded] = Object.values(figures);
  report.table('Edits of one Swarm service', figures);
  report.bound('Swarm, 16 writers, merge, to direct', merge.rate / direct.rate);
  report.bound('Swarm, 16 writers, --coalesce, to direct', coalesce.rate / direct.rate);
  report.bound('Swarm, one writer, to direct', guarded.rate / lone.rate);
  report.chart('Swarm', [direct, lone, merge, coalesce]);
};
