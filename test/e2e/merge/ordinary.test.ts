// Races that ordinary stack files meet. Each fails directly, and passes through the sidecar.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { CLIS, useSwarm } from '../../lab/docker-writes.ts';
import { docker, edit, startDockerSidecar, tempDir, unique } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { race } from './race.ts';

suite('ordinary stack files', ['swarm', ...CLIS], () => {
  const lab = useSwarm();
  let merging;
  beforeAll(async () => {
    merging = await startDockerSidecar(lab.swarm.host, ['--policy', 'merge']);
    // No task of these services may start.
    await edit(lab.direct, `/nodes/${lab.swarm.nodeId}`, (node) => (node.Availability = 'pause'));
  });

  describe.each(CLIS)('with %s', (cli) => {
    /** Runs two commands from one base, directly and then through `host`, and gives the spec after the second race. */
    async function raced(host: string, commands: (service: string, deploy) => string[][]) {
      const name = unique('shop');
      const deploy = (edits = {}, ...flags: string[]) => {
        const file = join(tempDir(), 'stack.json');
        const web = { image: 'app:1', volumes: ['logs:/logs', 'data:/data'], networks: ['host'], ...edits };
        const shared = { volumes: { logs: {}, data: {} }, networks: { host: { external: true } } };
        writeFileSync(file, JSON.stringify({ version: '3.8', services: { web }, ...shared }));
        return ['stack', 'deploy', '--resolve-image', 'never', ...flags, '-c', file, name];
      };
      const through = async (via: string) => {
        await lab.direct.send('DELETE', `/services/${name}_web`);
        await docker(lab.swarm.host, cli).must(deploy());
        return (await race(via, ...commands(`${name}_web`, deploy).map((args): any => [cli, args]))).at(-1);
      };
      expect((await through(lab.swarm.host)).stderr).toContain('update out of sequence');
      expect(await through(host)).toMatchObject({ code: 0 });
      return (await lab.direct.read(`/services/${name}_web`)).Spec;
    }
    const image = (spec) => spec.TaskTemplate.ContainerSpec.Image;

    test('a scale merges with a file that has no `replicas:`', async () => {
      const spec = await raced(merging.host, (service, deploy) => [
        ['service', 'scale', '-d', `${service}=3`],
        deploy({ image: 'app:2' }),
      ]);
      expect([spec.Mode.Replicated.Replicas, image(spec)]).toEqual([3, 'app:2']);
    });

    test('under spec, an update that only sorts the volumes is no conflict', async () => {
      const spec = await raced(lab.sidecar.host, (service, deploy) => [
        ['service', 'update', '-d', service],
        deploy({ image: 'app:2' }),
      ]);
      expect(image(spec)).toBe('app:2');
    });

    test('two deploys of one image with --with-registry-auth both pass', async () => {
      const spec = await raced(merging.host, (_, deploy) =>
        [1, 2].map(() => deploy({ image: 'other:2' }, '--with-registry-auth')),
      );
      expect(image(spec)).toBe('other:2');
    });

    test("a deploy with --with-registry-auth keeps an image updater's new tag", async () => {
      const spec = await raced(merging.host, (service, deploy) => [
        ['service', 'update', '-d', '--no-resolve-image', '--image', 'app:2', service],
        deploy({ user: 'www' }, '--with-registry-auth'),
      ]);
      expect([image(spec), spec.TaskTemplate.ContainerSpec.User]).toEqual(['app:2', 'www']);
    });
  });
});
