// The deploy lock on Swarm, among other pipelines and scripts.
import { setTimeout as sleep } from 'node:timers/promises';
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import { program, startSshd, startSwarm, tempDir } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { service } from '../swarm/stacks.ts';
import { hashOf, useLocking } from './locking.ts';
import { expectExit, sharedScenarios } from './scenarios.ts';

suite('the deploy lock on Swarm', ['swarm', 'docker', 'ssh', 'ssh-keygen', 'sshd'], () => {
  const lab = useLocking(async () => {
    const { api } = await startSwarm();
    const docker = program('docker');
    const shortHash = (name: string) => hashOf(name).slice(0, 24);
    return {
      front: 'docker',
      api,
      envFor: (url) => ({ DOCKER_HOST: url }),
      write(id, release) {
        const stack = { version: '3.8', services: { web: service(release) }, networks: { host: { external: true } } };
        return `${docker} stack deploy --resolve-image never -c ${lab.file(JSON.stringify(stack))} ${id}`;
      },
      stored: async (id) => (await api.read(`/services/${id}_web`)).Spec.TaskTemplate.ContainerSpec.Env[0].slice(8),
      sweep: (name) => `${docker} config rm $(${docker} config ls | grep ${shortHash(name)} | cut -d ' ' -f 1)`,
      objects: async (name) =>
        (await api.read('/configs')).filter(
          ({ Spec }) => Spec.Name.includes(shortHash(name)) && !Spec.Labels['specgate.release.format'],
        ),
      async lockAsReleased(name) {
        const labels = { format: '1', name, holder: 'old', actor: 'old job', since: new Date().toISOString() };
        const Labels = Object.fromEntries(
          Object.entries(labels).map(([key, value]) => [`specgate.lock.${key}`, value]),
        );
        const Name = `specgate-lock-${name.slice(0, 24)}-${shortHash(name)}`;
        const { status, json } = await api.post('/configs/create', { Name, Labels, Data: btoa('a lock') });
        return status === 409 ? undefined : () => api.ok('DELETE', `/configs/${json.ID}`);
      },
    };
  });
  let overSlowSsh: NodeJS.ProcessEnv;
  beforeAll(async () => {
    const { url, PATH } = await startSshd({ DOCKER_HOST: lab.cluster.api.url });
    const dir = tempDir();
    writeFileSync(join(dir, 'ssh'), `#!/bin/sh\nsleep 7\nPATH='${PATH}' exec ssh "$@"\n`, { mode: 0o755 });
    overSlowSsh = { DOCKER_HOST: url, PATH: [dir, PATH].join(delimiter) };
  });

  lab.scenario("a dead holder's lock is not shown as held, and is taken with any timeout", async (name) => {
    const locks = async () => (await lab.start(['locks']).end()).stdout;
    const holder = await lab.hold(name);
    expect(await locks()).toContain(`"${name}"`);
    holder.die();
    // The lease, and the second by which the daemon's Date header is rounded down.
    await sleep(16_000);
    expect(await locks()).not.toContain(`"${name}"`);
    expectExit(await lab.run(['--lock', name, '--lock-timeout', '0'], ['true']).end(), 0);
    expect(await lab.cluster.objects(name)).toEqual([]);
  });

  lab.scenario('is had, listed and freed over an ssh login of 7 s', async (name) => {
    const holder = await lab.hold(name, [], overSlowSsh);
    expect((await lab.start(['locks'], overSlowSsh).end()).stdout).toContain(`"${name}"`);
    expectExit(await holder.end(), 0);
    expect(await lab.cluster.objects(name)).toEqual([]);
  });

  sharedScenarios(lab);

  lab.scenario("a command still removes its own configs, and hears the daemon's refusal", async (name) => {
    const config = `${program('docker')} config`;
    const script = [
      `echo a | ${config} create specgate-${name} -`,
      ...[1, 2].map(() => `${config} rm specgate-${name}`),
    ];
    const { code, stdout, stderr } = await lab.run(['--lock', name], script).end();
    expect([code, stdout.endsWith(`specgate-${name}\n`)]).toEqual([1, true]);
    expect(stderr).toMatch(/no such config|not found/i);
  });
});
