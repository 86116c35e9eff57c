// A whole deploy whose command is OpenTofu with the real Docker provider.
import { realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { IMAGE, program, terraformProject, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { CRASH, CRASH_ERROR, useStacks } from './stacks.ts';

/** The release `bad` crashes in the service `z`. The label lets the lab find both services as a stack. */
const services = (stack: string) => `
resource "docker_service" "part" {
  for_each = toset(["a", "z"])
  name = "${stack}_\${each.key}"
  labels {
    label = "com.docker.stack.namespace"
    value = "${stack}"
  }
  task_spec {
    container_spec {
      image = "${IMAGE}"
      command = var.value == "bad" && each.key == "z" ? ${JSON.stringify(CRASH)} : ["sleep", "86400"]
      env = { RELEASE = var.value }
      stop_grace_period = "1ms"
    }
  }
}`;

suite('a whole deploy by Terraform', ['swarm', 'opentofu', 'docker-provider'], () => {
  const lab = useStacks();

  test('exits 0 on a crashing release directly, and is undone under --atomic', { timeout: 180_000 }, async () => {
    const stack = lab.stack();
    const tofu = await terraformProject('opentofu', '', { DOCKER_HOST: lab.swarm.host });
    const provider = JSON.stringify(dirname(realpathSync(program('docker-provider'))));
    const installation = `provider_installation {\n dev_overrides {\n "hashicorp/docker" = ${provider}\n }\n}\n`;
    writeFileSync(join(tofu.folder, 'cli.tfrc'), installation, { flag: 'a' });
    writeFileSync(join(tofu.folder, 'services.tf'), services(stack.name));
    async function deploy(release: string) {
      // Behind `env`, as in a script, only the provider's requests show that this is Terraform.
      const { code, stderr } = await tofu.apply(release, [], { under: ['--atomic', '--lock=shop', '--', 'env'] });
      return { code, stderr, running: await stack.running() };
    }

    expect(await deploy('1')).toMatchObject({ code: 0, running: { a: ['1'], z: ['1'] } });
    expect(await tofu.apply('bad')).toMatchObject({ code: 0 });
    await waitFor('the release to be half up', async () => (await stack.running()).a.includes('bad'));
    expect(await stack.stored()).toEqual({ a: 'bad', z: 'bad' });

    expect(await deploy('2')).toMatchObject({ code: 0, running: { a: ['2'], z: ['2'] } });
    const undone = { code: 3, stderr: expect.stringContaining(CRASH_ERROR), running: { a: ['2'], z: ['2'] } };
    expect(await deploy('bad')).toMatchObject(undone);
    // Terraform's state still says `bad`, and its next refresh must find that untrue.
    const again = await deploy('bad');
    expect(again).toMatchObject(undone);
    expect(again.stderr).toContain('the state still names the failed release');
  });
});
