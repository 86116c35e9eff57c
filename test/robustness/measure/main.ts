// npm run measure -- [PART...]: test/README.md says what each measures.
import { cleanUp, lacking, type Need } from '../../lab/index.ts';
import { balancer } from './balancer.ts';
import { growth } from './growth.ts';
import { nomadKills, swarmKills } from './kills.ts';
import { scale } from './scale.ts';

const PARTS: Record<string, [() => Promise<void>, Need[]]> = {
  scale: [scale, ['swarm']],
  balancer: [balancer, ['swarm']],
  growth: [growth, ['swarm', 'docker-29']],
  'swarm-kills': [swarmKills, ['swarm', 'docker-29']],
  'nomad-kills': [nomadKills, ['namespace', 'nomad']],
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const problems = names.every((name) => Object.hasOwn(PARTS, name))
  ? lacking([...new Set(names.flatMap((name) => PARTS[name][1]))])
  : [`usage: npm run measure -- [${Object.keys(PARTS).join('] [')}]`];
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exit(2);
}
for (const name of names) await PARTS[name][0]().finally(() => cleanUp());
