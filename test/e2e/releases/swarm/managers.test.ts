// The lock holds across a cluster, whichever manager a pipeline talks to.
import { expect } from 'vitest';
import { type SwarmCluster, startSwarmCluster } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { expectOnlyDirectDeploysToMix } from './pipelines.ts';
import { useStacks } from './stacks.ts';

suite('a whole deploy on two managers and a worker', ['swarm', 'docker'], () => {
  let cluster: SwarmCluster;
  const lab = useStacks(async () => {
    cluster = await startSwarmCluster({ managers: 2, workers: 1 });
    return cluster.managers[0];
  });

  lab.scenario('four pipelines through different managers never leave a mixed stack', async (stack) => {
    const hosts = cluster.managers.map(({ host }) => host);
    await expectOnlyDirectDeploysToMix(lab, stack, hosts, 2);
  });

  lab.scenario('a worker is said to be no manager, and the command is not started', async () => {
    const env = { DOCKER_HOST: cluster.workers[0].host };
    const result = await lab.run(['--lock', 'shop'], ['echo', 'started'], { env });
    expect(result).toMatchObject({ code: 5, stdout: '', stderr: expect.stringContaining('is not a Swarm manager') });
  });
});
