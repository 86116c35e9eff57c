// npm run measure -- [scale] [balancer]: test/README.md says what each measures.
import { cleanUp, lacking } from '../../lab/index.ts';
import { balancer } from './balancer.ts';
import { scale } from './scale.ts';

const PARTS = { scale, balancer };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const problems = lacking(['swarm']);
if (!names.every((name) => Object.hasOwn(PARTS, name))) problems.push('usage: npm run measure -- [scale] [balancer]');
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exit(2);
}
for (const name of names) await PARTS[name]().finally(() => cleanUp());
