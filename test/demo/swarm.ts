// The Swarm part of the demo.
import assert from 'node:assert/strict';
import {
  createService,
  docker,
  IMAGE,
  program,
  STACK_SIZE,
  serviceSpec,
  stackInRollout,
  startDockerSidecar,
  startRegistry,
  startSwarm,
  startTap,
} from '../lab/index.ts';
import { playAtomicDeploy } from './atomic.ts';
import { heading, type Part, show } from './part.ts';

export const swarm: Part = {
  name: 'Swarm',
  needs: ['swarm', 'docker'],
  async play() {
    const cluster = await startSwarm();
    await playAtomicDeploy(cluster);

    console.log(
      `\nSwarm: a deploy of ${STACK_SIZE} services, timed so that the previous rollout ends halfway through it.`,
    );
    const registry = await startRegistry(cluster);
    const sidecar = await startDockerSidecar(cluster.host);

    async function deploy(host: string) {
      const stack = await stackInRollout(cluster, registry, 'shop');
      const result = await docker(host).run(['stack', 'deploy', '-c', stack.file, stack.name]);
      const updated = await stack.updated();
      show('docker stack deploy -c stack.yml shop', result, `${updated} of ${STACK_SIZE} services updated`);
      await stack.remove();
      return { ...result, updated };
    }

    heading('1. Directly');
    assert.match((await deploy(cluster.host)).stderr, /update out of sequence/);

    heading('2. Through specgate');
    const { code, updated } = await deploy(sidecar.host);
    assert.deepEqual({ code, updated }, { code: 0, updated: STACK_SIZE });

    heading('3. Through specgate, while someone else really does edit the service');
    await createService(cluster.api, serviceSpec('web', { replicas: 1 }));
    const rival = () => docker(cluster.host).must(['service', 'update', '-d', '--label-add', 'team=payments', 'web']);
    const tap = await startTap(sidecar.host, { beforeWrite: rival });
    const command = 'service update -d --env-add DEBUG=1 web';
    const refused = await docker(tap.host).run(command.split(' '));
    assert.match(refused.stderr, /changed since it was read: Labels\.team/);
    assert.equal((await cluster.api.read('/services/web')).Spec.Labels.team, 'payments');
    show(`docker ${command}`, refused, 'and their edit stands');

    return [
      `  export DOCKER_HOST=${sidecar.host}   # through specgate; directly: ${cluster.host}`,
      `  ${program('docker')} service ls   # as root; ${IMAGE} is the image to run`,
    ].join('\n');
  },
};
