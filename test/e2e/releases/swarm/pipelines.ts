// Four pipelines that deploy different releases of one stack at once.
import { expect } from 'vitest';
import { docker } from '../../../lab/index.ts';
import { type Stack, service, type useStacks } from './stacks.ts';

const PARTS = ['a', 'b', 'c', 'd', 'e', 'f'];
const PIPELINES = [0, 1, 2, 3];

/** To keep a round short, only two services have a task, and no rollout waits for an old task to stop. */
function release(tag: string) {
  const update_config = { monitor: '100ms', order: 'start-first' };
  const part = (replicas: number) => service(tag, { deploy: { replicas, update_config } });
  return Object.fromEntries(PARTS.map((name, at) => [name, part(at < 2 ? 1 : 0)]));
}

/** Pipeline N uses host N, counted round. Directly, a round is mixed by chance, so rounds are run until one is. */
export async function expectOnlyDirectDeploysToMix(
  lab: ReturnType<typeof useStacks>,
  stack: Stack,
  hosts: string[],
  rounds: number,
) {
  const releases = async () => new Set(Object.values(await stack.stored()));
  const hostOf = (pipeline: number) => hosts[pipeline % hosts.length];
  await stack.seed(release('first'));
  for (let round = 0; (await releases()).size === 1; round++) {
    expect(round, 'direct deploys never left a mixed stack').toBeLessThan(40);
    const deploy = (n: number) =>
      docker(hostOf(n)).run(stack.command(release(`direct-${round}-${n}`)).slice(1), { kept: true });
    await Promise.all(PIPELINES.map(deploy));
  }

  for (let round = 0; round < rounds; round++) {
    const deploy = (n: number) =>
      lab.run(['--atomic'], stack.command(release(`${round}-${n}`)), { env: { DOCKER_HOST: hostOf(n) } });
    for (const { code, stderr } of await Promise.all(PIPELINES.map(deploy))) expect(code, stderr).toBe(0);
    const [winner, ...others] = await releases();
    expect({ winner, others }).toEqual({ winner: expect.stringMatching(`^${round}-`), others: [] });
    expect(await stack.running()).toMatchObject({ a: [winner], b: [winner] });
  }
}
