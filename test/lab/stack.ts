// A `docker stack deploy` that overlaps the end of the previous deploy's rollout.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir, waitFor } from './basics.ts';
import { edit, unique } from './recipes.ts';
import type { Registry } from './registry.ts';
import { docker, type Swarm } from './swarm.ts';

export const STACK_SIZE = 10;
/** The previous rollout ends during this service's registry lookup. */
export const OVERLAP_AT = 5;

/**
 * Deploys v1, then v2, whose rollout waits for a node label. The next deploy of `file`, which names v3, lets that
 * rollout end partway through. Left to chance the same happens, but only for some start times.
 */
export async function stackInRollout(swarm: Swarm, registry: Registry, name = unique('shop')) {
  const gate = unique('gate');
  const file = join(tempDir(), 'stack.yml');
  const write = (tag: string) => {
    const service = {
      image: `${registry.image}:${tag}`,
      command: ['sleep', '86400'],
      stop_grace_period: '1ms',
      networks: ['host'],
      deploy: { update_config: { monitor: '100ms' }, placement: { constraints: [`node.labels.${gate}==open`] } },
    };
    const services = Object.fromEntries(Array.from({ length: STACK_SIZE }, (_, index) => [`s${index}`, service]));
    writeFileSync(file, JSON.stringify({ version: '3.8', services, networks: { host: { external: true } } }));
  };
  const filters = encodeURIComponent(JSON.stringify({ label: [`com.docker.stack.namespace=${name}`] }));
  const list = (kind = 'services'): Promise<any[]> => swarm.api.read(`/${kind}?filters=${filters}`);
  const at = async (tag: string) =>
    (await list()).filter((service) => service.Spec.TaskTemplate.ContainerSpec.Image.includes(`app:${tag}`));
  const rollouts = (state: string) =>
    waitFor(`the rollouts of v2 to be ${state}`, async () =>
      (await at('v2')).every((service) => service.UpdateStatus?.State === state),
    );

  // The daemon holds the image by digest, so that name runs without a lookup.
  const [pinned] = (await swarm.api.read('/images/json')).flatMap((image) => image.RepoDigests ?? []);
  for (const tag of ['v1', 'v2']) {
    write(`${tag}@${pinned.split('@')[1]}`);
    await docker(swarm.host).must(['stack', 'deploy', '--resolve-image', 'never', '-c', file, name]);
    await waitFor('a task of every service', async () => (await list('tasks')).length >= STACK_SIZE);
  }
  await rollouts('updating');

  write('v3');
  let lookups = 0;
  registry.onLookup = async () => {
    if (++lookups !== OVERLAP_AT) return;
    await edit(swarm.api, `/nodes/${swarm.nodeId}`, (node) => (node.Labels[gate] = 'open'));
    await rollouts('completed');
  };
  return {
    name,
    file,
    /** How many services have reached v3. */
    updated: async () => (await at('v3')).length,
    remove: async () => Promise.all((await list()).map(({ ID }) => swarm.api.ok('DELETE', `/services/${ID}`))),
  };
}
