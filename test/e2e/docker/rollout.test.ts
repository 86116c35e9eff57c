// The main job: writes that straddle the end of a rollout.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  docker,
  heldRollout,
  OVERLAP_AT,
  type Registry,
  STACK_SIZE,
  stackInRollout,
  startRegistry,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { CLIS, expectRescued, readDraft, useSwarm } from '../../lab/docker-writes.ts';

suite('the end of a rollout', ['swarm', 'docker', ...CLIS], () => {
  const lab = useSwarm();
  let registry: Registry;
  beforeAll(async () => {
    registry = await startRegistry(lab.swarm);
  });

  test('fails a write directly, and not through the sidecar', async () => {
    const rollout = await heldRollout(lab.swarm);
    const write = await readDraft(lab.through, rollout.path);
    await rollout.finish();

    const reply = await expectRescued(lab, write.send);
    expect(reply.json).toEqual({ Warnings: null });
    expect((await lab.direct.read(rollout.path)).Spec).toEqual(write.spec);
  });

  test('fails `service update --image --with-registry-auth` directly, and not through the sidecar', async () => {
    const DOCKER_CONFIG = tempDir();
    const auths = { [registry.address]: { auth: btoa('deployer:hunter2') } };
    writeFileSync(join(DOCKER_CONFIG, 'config.json'), JSON.stringify({ auths }));
    const image = `${registry.image}:v2`;
    async function update(host: string) {
      const rollout = await heldRollout(lab.swarm);
      registry.onLookup = () => rollout.finish();
      const args = ['service', 'update', '-d', '--with-registry-auth', '--image', image, rollout.name];
      const result = await docker(host, 'docker-20').run(args, { env: { DOCKER_CONFIG } });
      return { ...result, image: (await lab.direct.read(rollout.path)).Spec.TaskTemplate.ContainerSpec.Image };
    }

    expect(await update(lab.swarm.host)).toMatchObject({ code: 1, stderr: expect.stringContaining('out of sequence') });
    const seen = lab.sidecar.logs('write').length;
    expect(await update(lab.sidecar.host)).toMatchObject({ code: 0, image: expect.stringContaining(`${image}@`) });
    await lab.sidecar.until('its log line', () => lab.sidecar.logs('write')[seen]);
    expect(lab.sidecar.stderr).not.toContain('hunter2');
  });

  test.each(CLIS)('leaves a `stack deploy` by %s half done directly, and not through the sidecar', async (cli) => {
    async function deploy(host: string) {
      const stack = await stackInRollout(lab.swarm, registry);
      const result = await docker(host, cli).run(['stack', 'deploy', '-c', stack.file, stack.name]);
      const updated = await stack.updated();
      await stack.remove();
      return { ...result, updated };
    }

    expect(await deploy(lab.swarm.host)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('update out of sequence'),
      updated: OVERLAP_AT - 1,
    });
    expect(await deploy(lab.sidecar.host)).toMatchObject({ code: 0, updated: STACK_SIZE });
  });
});
