// The first part of the demo: a release with one broken service, directly and with --atomic.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { docker, IMAGE, program, type Swarm, specgate, tempDir, waitFor } from '../lab/index.ts';
import { heading, show } from './part.ts';

const SERVICES = ['api', 'web', 'worker'];

export async function playAtomicDeploy(cluster: Swarm) {
  console.log(`Swarm: release 2 of a stack of ${SERVICES.length} services, in which the worker crashes.`);
  const file = join(tempDir(), 'stack.yml');
  const deploy = ['stack', 'deploy', '--resolve-image', 'never', '-c', file, 'store'];
  const atomic = () =>
    specgate(['run', '--docker-upstream', cluster.host, '--atomic', '--', program('docker'), ...deploy]);
  const releases = async () =>
    (await cluster.api.read('/services'))
      .map(({ Spec }) => `${Spec.Name.replace('store_', '')} ${Spec.TaskTemplate.ContainerSpec.Labels.release}`)
      .sort()
      .join(', ');

  writeStack(file, 1);
  assert.equal((await atomic()).code, 0);
  writeStack(file, 2);

  heading('1. With --atomic');
  const undone = await atomic();
  console.log('  $ specgate run --atomic -- docker stack deploy -c stack.yml store');
  const summary = undone.stderr.slice(undone.stderr.lastIndexOf('specgate: the deploy failed'));
  for (const line of summary.trim().split('\n')) console.log(`  ${line}`);
  console.log(`  => exit ${undone.code}, releases: ${await releases()}`);
  assert.deepEqual([undone.code, await releases()], [3, 'api 1, web 1, worker 1']);

  heading('2. Directly');
  const direct = await docker(cluster.host).run(deploy);
  await waitFor('Swarm to roll the worker back', async () => (await releases()) === 'api 2, web 2, worker 1');
  show('docker stack deploy -c stack.yml store', direct, `releases: ${await releases()}`);
  await docker(cluster.host).must(['stack', 'rm', 'store']);
}

function writeStack(file: string, release: number) {
  const service = (name: string) => {
    const crashes = release === 2 && name === 'worker';
    return {
      image: IMAGE,
      command: crashes ? ['sh', '-c', 'exit 7'] : ['sleep', '86400'],
      labels: { release: String(release) },
      stop_grace_period: '1ms',
      networks: ['host'],
      deploy: {
        update_config: { monitor: crashes ? '60s' : '100ms', failure_action: 'rollback' },
        rollback_config: { monitor: '100ms' },
      },
    };
  };
  const services = Object.fromEntries(SERVICES.map((name) => [name, service(name)]));
  writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
}
