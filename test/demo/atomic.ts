// The first part of the demo: a release that fails, one that is killed halfway, and one that is rolled back.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { docker, IMAGE, program, SPECGATE, type Swarm, start, tempDir, waitFor } from '../lab/index.ts';
import { heading, show } from './part.ts';

const SERVICES = ['api', 'web', 'worker'];
const TYPED = 'docker stack deploy -c stack.yml store';
const FIRST = 'api 1, web 1, worker 1';

export async function playAtomicDeploy(cluster: Swarm) {
  console.log(`Swarm: a stack of ${SERVICES.length} services runs version 1. In version 2, the worker crashes.`);
  const file = join(tempDir(), 'stack.yml');
  const deploy = ['stack', 'deploy', '--resolve-image', 'never', '-c', file, 'store'];
  const specgate = (name: string, ...args: string[]) =>
    start(process.execPath, [SPECGATE, name, '--docker-upstream', cluster.host, ...args], {
      env: { SPECGATE_ACTOR: 'demo' },
      input: '',
    });
  const atomic = (version: number) => {
    writeStack(file, version);
    return specgate('run', '--atomic', '--', program('docker'), ...deploy);
  };
  const versions = async () =>
    (await cluster.api.read('/services'))
      .map(({ Spec }) => `${Spec.Name.replace('store_', '')} ${Spec.TaskTemplate.ContainerSpec.Labels.version}`)
      .sort()
      .join(', ');

  /** Prints the command and its summary, and checks how it left the cluster. */
  async function expectEnd(typed: string, running: ReturnType<typeof start>, code: number, expected: string) {
    console.log(`  $ specgate ${typed}`);
    const exit = await running.exited;
    for (const line of summaryIn(running.stderr)) console.log(`  ${line}`);
    console.log(`  => exit ${exit}, versions: ${await versions()}`);
    assert.deepEqual([exit, await versions()], [code, expected], running.stderr);
  }

  assert.equal(await atomic(1).exited, 0);

  heading('1. With --atomic, the failed deploy is undone');
  await expectEnd(`run --atomic -- ${TYPED}`, atomic(2), 3, FIRST);

  heading('2. The CI runner is killed halfway through version 3');
  const killed = atomic(3);
  await killed.until('half of the deploy', async () => (await versions()) === 'api 3, web 3, worker 1');
  process.kill(-killed.pid, 'SIGKILL');
  console.log(`  $ specgate run --atomic -- ${TYPED}`);
  console.log(`  => killed (exit ${await killed.exited}), versions: ${await versions()}`);

  heading('3. Any other machine recovers it from the record in the cluster, once the lock has expired');
  await expectEnd('recover store', specgate('recover', 'store'), 0, FIRST);

  heading('4. Version 4 comes up healthy, and is then rolled back');
  await expectEnd(`run --atomic -- ${TYPED}`, atomic(4), 0, 'api 4, web 4, worker 4');
  await expectEnd('rollback store', specgate('rollback', 'store'), 0, FIRST);

  heading('5. The cluster remembers all of it');
  const listing = specgate('releases', 'store');
  assert.equal(await listing.exited, 0);
  console.log(`$ specgate releases store\n${listing.stdout.trimEnd()}`.replace(/^/gm, '  '));

  heading('6. Without specgate, version 2 stays half deployed and reports success');
  writeStack(file, 2);
  const direct = await docker(cluster.host).run(deploy);
  await waitFor('Swarm to roll the worker back', async () => (await versions()) === 'api 2, web 2, worker 1');
  show(TYPED, direct, `versions: ${await versions()}`);
  await docker(cluster.host).must(['stack', 'rm', 'store']);
}

/** The lines after the last that reports the progress of a service. */
function summaryIn(stderr: string) {
  const lines = stderr.trim().split('\n');
  return lines.slice(lines.findLastIndex((line) => /^specgate: service store_\w+:/.test(line)) + 1);
}

/** Version 3 holds the worker back for a minute, in a second wave, which gives the demo time to kill it. */
function writeStack(file: string, version: number) {
  const service = (name: string) => {
    const crashes = version === 2 && name === 'worker';
    return {
      image: IMAGE,
      command: crashes ? ['sh', '-c', 'exit 7'] : ['sleep', '86400'],
      labels: { version: String(version) },
      stop_grace_period: '1ms',
      networks: ['host'],
      deploy: {
        labels: version === 3 && name === 'worker' ? { 'specgate.wave': '1' } : {},
        update_config: { monitor: crashes || version === 3 ? '60s' : '100ms', failure_action: 'rollback' },
        rollback_config: { monitor: '100ms' },
      },
    };
  };
  const services = Object.fromEntries(SERVICES.map((name) => [name, service(name)]));
  writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
}
