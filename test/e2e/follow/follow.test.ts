// A sidecar knows versions that were never read through it, because it follows the cluster's events.
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  createService,
  type DockerSidecar,
  edit,
  type SwarmCluster,
  startDockerSidecar,
  startScriptedUpstream,
  startSwarmCluster,
  touch,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const DEBUG = ['--log-level', 'debug'];

async function following(host: string) {
  const sidecar = await startDockerSidecar(host, DEBUG);
  await waitFor('the ledger to be seeded', () => sidecar.logs('following')[0]);
  return sidecar;
}

/** Reads and moves the version behind the sidecar's back, then writes through it. */
async function staleWrite(direct: Api, sidecar: DockerSidecar, path: string) {
  const { Spec, Version } = await direct.read(path);
  await touch(direct, path);
  const update = `${path}/update?version=${Version.Index}`;
  expect((await direct.post(update, Spec)).text).toContain('update out of sequence');
  return (await sidecar.api.post(update, Spec)).headers['specgate-outcome'];
}

/** Following is best effort: a version that lives for a moment can be missed. So each try has a longer life. */
async function becomesKnown(direct: Api, sidecar: DockerSidecar, path: string) {
  let tries = 0;
  await waitFor('a version that was only read elsewhere to be rebased', async () => {
    const { Spec, Version } = await edit(direct, path, (spec) => (spec.Labels.try = String(++tries)));
    await new Promise((resolve) => setTimeout(resolve, 50 * tries));
    await touch(direct, path);
    const reply = await sidecar.api.post(`${path}/update?version=${Version.Index}`, Spec);
    return reply.headers['specgate-outcome'] === 'rebased';
  });
}

suite('following a Swarm of two managers and a worker', ['swarm'], () => {
  let cluster: SwarmCluster;
  let direct: Api;
  const newService = async () => `/services/${(await createService(direct)).ID}`;
  beforeAll(async () => {
    cluster = await startSwarmCluster({ managers: 2, workers: 1 });
    direct = cluster.managers[0].api;
  });

  test('a service last written before the sidecar started is known', async () => {
    const path = await newService();
    expect(await staleWrite(direct, await following(cluster.managers[1].host), path)).toBe('rebased');
  });

  test('with --follow off it is not, and the caller gets the native refusal', async () => {
    const path = await newService();
    const sidecar = await startDockerSidecar(cluster.managers[1].host, ['--follow', 'off']);
    expect(await staleWrite(direct, sidecar, path)).toBe('unknown-base');
  });

  test('later versions of services and nodes, written on another manager, become known', async () => {
    const sidecar = await following(cluster.managers[1].host);
    await becomesKnown(direct, sidecar, await newService());
    await becomesKnown(direct, sidecar, '/nodes/node-0');
  });

  test('a followed base still shows a real conflict', async () => {
    const path = await newService();
    const sidecar = await following(cluster.managers[1].host);
    const { Spec, Version } = await direct.read(path);
    await edit(direct, path, (spec) => (spec.Labels.rival = 'yes'));
    const reply = await sidecar.api.post(`${path}/update?version=${Version.Index}`, Spec);
    expect([reply.status, reply.headers['specgate-outcome']]).toEqual([500, 'conflict']);
    expect(reply.text).toContain('Labels.rival');
  });

  test('it seeds and follows again after the daemon restarts', async () => {
    const [, manager] = cluster.managers;
    const sidecar = await following(manager.host);
    await manager.kill();
    await manager.boot();
    await waitFor('a second seeding', () => sidecar.logs('following')[1], 80_000);
    await becomesKnown(direct, sidecar, await newService());
    expect(sidecar.logs().filter(({ level }) => level === 'error')).toEqual([]);
  });

  test('on a worker it says nothing, and starts when the node is promoted', async () => {
    const path = await newService();
    const sidecar = await startDockerSidecar(cluster.workers[0].host, DEBUG);
    await waitFor('two tries', () => sidecar.logs('not following')[1]);
    expect(sidecar.logs().flatMap(({ level, msg }) => (level === 'debug' ? [] : [msg]))).toEqual(['ready']);

    await edit(direct, '/nodes/node-2', (spec) => (spec.Role = 'manager'));
    await waitFor('the ledger to be seeded', () => sidecar.logs('following')[0], 80_000);
    expect(await staleWrite(direct, sidecar, path)).toBe('rebased');
  });
});

test('a daemon that is no manager gets no Swarm call, each of which it would log as an error', async () => {
  const upstream = await startScriptedUpstream((_, response) => response.end('{"Swarm":{"ControlAvailable":false}}'));
  const sidecar = await startDockerSidecar(upstream.host, DEBUG);
  await waitFor('two tries', () => sidecar.logs('not following')[1]);
  expect(new Set(upstream.requests.map(({ url }) => url))).toEqual(new Set(['/info']));
});

test('with --follow off the daemon gets only what clients send', async () => {
  const upstream = await startScriptedUpstream((_, response) => response.end('OK'));
  const sidecar = await startDockerSidecar(upstream.host, ['--follow', 'off']);
  await sidecar.api.get('/_ping');
  await sidecar.stop();
  expect(upstream.requests.map(({ url }) => url)).toEqual(['/_ping']);
});
