// A duplicate deploy keeps the rollback target, however sparse its file, and nothing else passes for a duplicate.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  type Cli,
  control,
  controlServiceSpec,
  createService,
  docker,
  edit,
  IMAGE,
  startDockerSidecar,
  startSwarm,
  startSwarmkitSidecar,
  tempDir,
  unique,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { race } from './race.ts';
import { stallable } from './stall.ts';

/** The services of one stack file, each as sparse as people write them. */
const SERVICES = {
  bare: {},
  order: { deploy: { replicas: 1, update_config: { order: 'start-first' } } },
  restart: { deploy: { replicas: 1, restart_policy: { condition: 'on-failure' } } },
  rollback: { deploy: { rollback_config: { delay: '5s' }, restart_policy: { delay: '0s' }, endpoint_mode: 'dnsrr' } },
  global: { deploy: { mode: 'global', update_config: { max_failure_ratio: 0.3 } }, networks: ['host'] },
  limits: {
    deploy: { resources: { limits: { memory: '64M' } }, placement: { max_replicas_per_node: 1 } },
    init: false,
  },
  health: {
    healthcheck: { test: 'true' },
    logging: { driver: 'local' },
    ports: ['80', { target: 53, protocol: 'udp' }],
  },
  mounts: {
    volumes: [
      'data:/data:nocopy',
      '/tmp:/tmp:ro',
      { type: 'bind', source: '/etc', target: '/e', consistency: 'cached', bind: {} },
    ],
  },
  files: {
    secrets: ['key'],
    configs: [{ source: 'conf', target: '/conf' }],
    ulimits: { nofile: 64 },
    cap_drop: ['ALL'],
  },
};

const release = (spec) => spec.TaskTemplate.ContainerSpec.Env[0];

suite('duplicate deploys', ['swarm', 'docker-20', 'docker-29'], () => {
  let swarm, sidecar;
  beforeAll(async () => {
    swarm = await startSwarm();
    sidecar = await startDockerSidecar(swarm.host, ['--policy', 'merge']);
    // No task of these services may start.
    await edit(swarm.api, `/nodes/${swarm.nodeId}`, (node) => (node.Availability = 'pause'));
    await swarm.api.ok('POST', '/secrets/create', { Name: 'key', Data: 'eA==' });
    await swarm.api.ok('POST', '/configs/create', { Name: 'conf', Data: 'eA==' });
  });

  describe.each<Cli>(['docker-20', 'docker-29'])('by %s', (cli) => {
    function stack() {
      const name = unique('stack');
      const deploy = (RELEASE: string, services: object) => {
        const entries = Object.entries(services).map(([id, rest]) => [
          id,
          { image: IMAGE, environment: { RELEASE }, ...rest },
        ]);
        const file = join(tempDir(), 'stack.json');
        const external = { external: true };
        const shared = {
          volumes: { data: {} },
          secrets: { key: external },
          configs: { conf: external },
          networks: { host: external },
        };
        writeFileSync(file, JSON.stringify({ version: '3.8', services: Object.fromEntries(entries), ...shared }));
        return ['stack', 'deploy', '--resolve-image', 'never', '-c', file, name];
      };
      return { deploy, read: (service) => swarm.api.read(`/services/${name}_${service}`) };
    }

    test('of sparse files leave the previous release to roll back to', async () => {
      const { deploy, read } = stack();
      await docker(swarm.host, cli).must(deploy('1', SERVICES));
      const outcomes = await race(sidecar.host, [cli, deploy('2', SERVICES)], [cli, deploy('2', SERVICES)]);
      expect(
        outcomes.map(({ code }) => code),
        outcomes[1].stderr,
      ).toEqual([0, 0]);
      for (const service of Object.keys(SERVICES)) {
        const { Spec, PreviousSpec } = await read(service);
        expect.soft([release(Spec), release(PreviousSpec)], service).toEqual(['RELEASE=2', 'RELEASE=1']);
      }
    });

    test('are written if the second leaves out a setting that was not the default', async () => {
      const { deploy, read } = stack();
      const whole = { replicas: { deploy: { replicas: 0 } }, order: SERVICES.order, init: { init: false } };
      const less = { replicas: {}, order: { deploy: { update_config: {} } }, init: {} };
      await docker(swarm.host, cli).must(deploy('1', whole));
      const outcomes = await race(sidecar.host, [cli, deploy('2', whole)], [cli, deploy('2', less)]);
      expect(outcomes.map(({ code }) => code)).toEqual([0, 0]);
      expect((await read('replicas')).Spec.Mode.Replicated.Replicas).toBe(1);
      expect((await read('order')).Spec.UpdateConfig.Order).toBe('stop-first');
      expect((await read('init')).Spec.TaskTemplate.ContainerSpec).not.toHaveProperty('Init');
    });
  });

  /** A sparse service at release 1. `post` sends release 2 with the version that it had then. */
  async function sparseService(via) {
    const Name = unique('sparse');
    const body = (number, extra = {}) => ({
      Name,
      TaskTemplate: { ContainerSpec: { Image: IMAGE, Env: [`RELEASE=${number}`] }, RestartPolicy: {} },
      UpdateConfig: { Order: 'start-first' },
      ...extra,
    });
    const path = `/services/${(await createService(swarm.api, body(1))).ID}`;
    const { Version } = await via.api.read(path);
    return {
      post: (extra?, prefix = '') => via.api.post(`${prefix}${path}/update?version=${Version.Index}`, body(2, extra)),
      stored: () => swarm.api.read(path),
    };
  }

  test('a label that is null is no duplicate, since the daemon stores it as empty', async () => {
    const { post, stored } = await sparseService(sidecar);
    await post();
    expect((await post({ Labels: { a: null } })).status).toBe(200);
    expect((await stored()).Spec.Labels).toEqual({ a: '' });
  });

  test('a tag is written again under an API version at which the daemon resolves it', async () => {
    const { post, stored } = await sparseService(sidecar);
    await post();
    expect((await post({}, '/v1.30')).status).toBe(200);
    expect(release((await stored()).PreviousSpec)).toBe('RELEASE=1');
    expect((await post({}, '/v1.29')).status).toBe(200);
    expect(release((await stored()).PreviousSpec)).toBe('RELEASE=2');
  });

  test('that queue up under --coalesce make no write', async () => {
    const upstream = await stallable(swarm.host);
    const coalescing = await startDockerSidecar(upstream.host, ['--coalesce', '--admin-listen', upstream.admin]);
    const { post, stored } = await sparseService(coalescing);
    const replies = await upstream.behind(post, [post, post, post]);
    expect(replies.map(({ status }) => status)).toEqual([200, 200, 200]);
    expect(release((await stored()).PreviousSpec)).toBe('RELEASE=1');
  });

  test.each([['--policy', 'merge'], ['--coalesce']])('over gRPC, with %s, keep the previous spec', async (...flags) => {
    const direct = control(`unix://${swarm.controlSocket}`);
    const { control: via } = await startSwarmkitSidecar(direct.url, flags);
    // SwarmKit fills in no default, but a read shows an empty delay where none was sent.
    const first = controlServiceSpec({ update: { order: 1 }, rollback: {}, endpoint: {} });
    Object.assign(first.task, { restart: { condition: 1 }, resources: { limits: {} }, placement: {} });
    const read = await via.createService(first);
    const second = structuredClone(first);
    second.task.container.env = ['RELEASE=2'];
    const replies = await Promise.all([1, 2, 3, 4].map(() => via.write('Service', { ...read, spec: second })));
    expect(replies.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
    expect((await direct.get('Service', read.id)).previous_spec).toEqual(read.spec);

    // A monitor of zero is not the default of five seconds.
    second.update.monitor = {};
    expect((await via.write('Service', { ...read, spec: second })).code).toBe(0);
    expect((await direct.get('Service', read.id)).spec.update).toHaveProperty('monitor');
  });
});
