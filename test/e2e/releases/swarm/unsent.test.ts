// Scripts that go on after the docker CLI has given up on a service, with no write sent.
import { dirname } from 'node:path';
import { expect } from 'vitest';
import { IMAGE, program } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { expectExit, idle, type Stack, useStacks } from './stacks.ts';

suite('a call of the docker CLI that sends no write', ['swarm', 'docker'], () => {
  const lab = useStacks();
  const [UPDATE, CREATE] = ['update', 'create --replicas 0'].map(
    (verb) => `docker service ${verb} -d --no-resolve-image`,
  );

  /** Each script ends by giving the service `a` a label, so it exits 0. */
  async function deploy(stack: Stack, line: string, code: number) {
    await stack.seed({ a: idle('1') });
    const script = `${line}\n${UPDATE} --label-add ran=yes $S_a`.replaceAll('$S', stack.name);
    const PATH = `${dirname(program('docker'))}:${process.env.PATH}`;
    const result = await lab.specgate(['run', '--atomic', '--lock', stack.name, '--', 'sh', '-c', script], {
      env: { PATH },
    });
    expectExit(result, code);
    expect((await stack.inspect('a')).Spec.Labels.ran).toBe(code === 0 ? 'yes' : undefined);
    return result.stderr.replaceAll(stack.name, '$S');
  }

  for (const [line, subject] of [
    [`${UPDATE} --env-add A=1 $S_typo`, '$S_typo'],
    [`${CREATE} --name $S_b --secret missing ${IMAGE}`, '$S_b'],
    ['docker service rollback -d $S_typo && echo done', '$S_typo'],
    ['docker service scale -d $S_typo=1', '$S_typo'],
    [`set -e; ${UPDATE} $S_typo 2>&1 | tee /dev/null`, '$S_typo'],
    [`set -e; ${UPDATE} $S_typo && echo done`, '$S_typo'],
    [`set -e; ${UPDATE} $S_typo & wait`, '$S_typo'],
    [`true; code=$?; ${UPDATE} $S_typo`, '$S_typo'],
    ['D=docker; "$D" service scale -d $S_typo=1', '$S_typo'],
  ]) {
    lab.scenario(`fails the deploy: ${line}`, async (stack) => {
      expect(await deploy(stack, line, 3)).toContain(`the deploy of ${subject}: docker ended before it wrote`);
    });
  }

  for (const line of [
    `${UPDATE} $S_b || ${CREATE} --name $S_b ${IMAGE}`,
    `set -e; ${UPDATE} $S_optional || true`,
    `set -e; ${UPDATE} $S_optional || true; ${UPDATE} $S_a | cat`,
    `${UPDATE} $S_optional; code=$?`,
    'docker service rollback -d $S_optional \\\n  || true',
    'docker service scale -d $S_gone=0; docker service rm $S_gone',
  ]) {
    lab.scenario(`passes: ${line}`, async (stack) => {
      expect(await deploy(stack, line, 0)).toContain('the deploy succeeded');
    });
  }
});
