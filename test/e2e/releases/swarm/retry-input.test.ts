// `--retry` runs the command again, so the command must find its input again.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createService, edit, run, SPECGATE, start, startTap, tempDir } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { useStacks } from './stacks.ts';

suite('--retry', ['swarm', 'docker'], () => {
  const lab = useStacks();

  /** A script whose first update meets another's edit. */
  async function conflicting() {
    const { ID } = await createService(lab.swarm.api);
    let rivals = 0;
    const rival = () => edit(lab.swarm.api, `/services/${ID}`, (spec) => (spec.Labels = { rival: '1' }));
    const tap = await startTap(lab.swarm.host, { beforeWrite: () => (rivals++ === 0 ? rival() : undefined) });
    return {
      script: `echo try\ndocker service update -d --label-add ours=1 ${ID} >/dev/null\n`,
      env: { DOCKER_HOST: tap.host, NODE: process.execPath, SPECGATE },
      labels: async () => (await lab.swarm.api.read(`/services/${ID}`)).Spec.Labels,
    };
  }
  const RUN = '"$NODE" "$SPECGATE" run --retry 1 --';

  test.each([
    ['a pipe', `cat "$0" | ${RUN} sh -e`],
    ['a pipe that is opened by name after its end', `cat "$0" | ${RUN} sh -c 'sleep 1; exec sh -e /dev/stdin'`],
    ['a file', `${RUN} sh -e <"$0"`],
  ])('gives the second try the same script from %s', async (_from, line) => {
    const { script, env, labels } = await conflicting();
    const file = join(tempDir(), 'deploy.sh');
    writeFileSync(file, script);
    expect(await run('sh', ['-c', line, file], { env })).toMatchObject({ code: 0, stdout: 'try\ntry\n' });
    expect(await labels()).toEqual({ rival: '1', ours: '1' });
  });

  test('does not wait for an input that never ends', async () => {
    const { script, env, labels } = await conflicting();
    const child = start('sh', ['-c', `${RUN} sh -e`], { env });
    child.child.stdin.write(`${script}exit\n`);
    expect([await child.exited, child.stdout]).toEqual([0, 'try\ntry\n']);
    expect(await labels()).toEqual({ rival: '1', ours: '1' });
  });

  test('leaves a loop the input that the command did not read', async () => {
    const line = `printf 'a\\nb\\nc\\n' | while read name; do ${RUN} echo $name; done`;
    const env = { DOCKER_HOST: lab.swarm.host, NODE: process.execPath, SPECGATE };
    expect(await run('sh', ['-c', line], { env })).toMatchObject({ code: 0, stdout: 'a\nb\nc\n' });
  });
});
