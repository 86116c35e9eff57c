// Two lists that need care on both Swarm fronts: the networks, which have two places, and Env, which may hold secrets.
import { inspect } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  control,
  createService,
  edit,
  startCollector,
  startDockerSidecar,
  startSwarm,
  startSwarmkitSidecar,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { stallable } from './stall.ts';

const outcome = (reply) => [reply.status, reply.headers['specgate-outcome']];

suite('lists in a service', ['swarm'], () => {
  let swarm, direct, collector, engine, grpc, ours, theirs;
  beforeAll(async () => {
    [swarm, collector] = await Promise.all([startSwarm(), startCollector()]);
    direct = control(`unix://${swarm.controlSocket}`);
    [engine, grpc] = await Promise.all([
      startDockerSidecar(swarm.host, ['--policy', 'merge'], { env: collector.env }),
      startSwarmkitSidecar(direct.url, ['--policy', 'merge'], { env: collector.env }),
    ]);
    const network = async (Name) => (await swarm.api.ok('POST', '/networks/create', { Name, Driver: 'overlay' })).Id;
    ours = await network('ours');
    theirs = await network('theirs');
  });

  /** A new service, read through `via`. `post` writes an edit of that reading. */
  async function service(via = engine) {
    const path = `/services/${(await createService(swarm.api)).ID}`;
    const { Spec, Version } = await via.api.read(path);
    const post = (change, headers = {}) => {
      const body = structuredClone(Spec);
      change(body);
      return via.api.post(`/v1.41${path}/update?version=${Version.Index}`, body, headers);
    };
    return { path, post };
  }

  describe("an edit to the top-level Networks, against a rival's in the task template,", () => {
    const atTop = (spec) => (spec.Networks = [{ Target: ours }]);
    const inTask = (spec) => (spec.TaskTemplate.Networks = [{ Target: theirs }]);
    const label = (spec) => (spec.Labels.a = '1');

    test('would be ignored by the daemon', async () => {
      const { path } = await service();
      await edit(swarm.api, path, (spec) => [atTop(spec), inTask(spec)]);
      const addresses = await waitFor('an address', async () => (await swarm.api.read(path)).Endpoint.VirtualIPs);
      expect(addresses.map(({ NetworkID }) => NetworkID)).toEqual([theirs]);
    });

    test('is a conflict, while another edit merges', async () => {
      const { path, post } = await service();
      await edit(swarm.api, path, inTask);
      const reply = await post(atTop);
      expect(outcome(reply)).toEqual([500, 'conflict']);
      expect(reply.json.message).toContain('TaskTemplate.Networks');
      expect(outcome(await post(label))).toEqual([200, 'merged']);
    });

    test('is a conflict over gRPC', async () => {
      const read = await grpc.control.createService();
      await direct.edit('Service', read.id, (spec) => (spec.task.networks = [{ target: theirs }]));
      const { trailers } = await grpc.control.write('Service', read, (spec) => (spec.networks = [{ target: ours }]));
      expect(trailers).toMatchObject({ 'specgate-outcome': 'conflict', 'specgate-paths': 'task.networks' });
    });

    test('does not share a write with it', async () => {
      const upstream = await stallable(swarm.host);
      const coalescing = await startDockerSidecar(upstream.host, ['--coalesce', '--admin-listen', upstream.admin]);
      for (const order of [
        [inTask, atTop],
        [atTop, inTask],
      ]) {
        const { path, post } = await service(coalescing);
        const replies = await upstream.behind(
          () => post(label),
          order.map((change) => () => post(change)),
        );
        // Some daemons refuse an edit to the top-level list alone, so either writer may be the one that fails.
        expect(replies.filter(({ status }) => status === 200)).toHaveLength(1);
        const { Spec } = await swarm.api.read(path);
        expect([Spec.Networks, Spec.TaskTemplate.Networks].filter(Boolean)).toHaveLength(1);
      }
    });
  });

  test('an Env entry that has no name shows in no reply, log or span', async () => {
    const secret = /hunter2|c2VjcmV0/;
    const env = ['postgres://u:hunter2@h/db?sslmode=off', 'c2VjcmV0cGFzc3dvcmQ=', 'c2VjcmV0cGFzcw==', 'NAMED=hunter2'];
    const { path, post } = await service();
    const read = await grpc.control.get('Service', path.split('/').at(-1));
    await edit(swarm.api, path, (spec) => (spec.TaskTemplate.ContainerSpec.Env = env));

    const said = [];
    for (const policy of ['spec', 'merge']) {
      const headers = { 'specgate-policy': policy };
      said.push((await post((spec) => (spec.Labels.http = '1'), headers)).text);
      const { trailers } = await grpc.control.write(
        'Service',
        read,
        (spec) => (spec.annotations.labels.grpc = '1'),
        headers,
      );
      said.push(trailers['specgate-paths']);
    }
    const text = (record) => inspect(record, { depth: null, maxArrayLength: null });
    const named = (record) => text(record).includes('.NAMED');
    await waitFor('four spans', () => collector.spans.filter(named).length >= 4);
    const lines = () => [...engine.logs(), ...grpc.logs()];
    await waitFor('four log lines', () => lines().filter(named).length >= 4);
    expect(said.filter(named)).toHaveLength(4);
    expect(text([said, lines(), collector.spans])).not.toMatch(secret);
  });
});
