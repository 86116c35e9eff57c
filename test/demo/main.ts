// npm run demo: shows an atomic deploy and the false conflict on throwaway clusters, directly and through specgate.
import { parseArgs } from 'node:util';
import { cleanUp, lacking } from '../lab/index.ts';
import { nomad } from './nomad.ts';
import type { Part } from './part.ts';
import { swarm } from './swarm.ts';
import { swift } from './swift.ts';

const PARTS: Part[] = [swarm, nomad, swift];

async function play(keep: boolean) {
  const invitations: string[] = [];
  for (const part of PARTS) {
    const reasons = lacking(part.needs);
    if (reasons.length === 0) invitations.push(await part.play());
    else console.log(`\nSkipped ${part.name}: ${reasons.join('; ')}`);
  }
  if (invitations.length === 0) return 1;
  if (!keep) return 0;
  console.log(
    `\nStill running. In another terminal:\n\n${invitations.join('\n')}\n\nPress Ctrl-C to stop and clean up.`,
  );
  return undefined;
}

let keep: boolean;
try {
  keep = parseArgs({ options: { keep: { type: 'boolean' } } }).values.keep;
} catch (error) {
  console.error(`${error.message}\nUsage: npm run demo [-- --keep]`);
  process.exit(2);
}

const interrupted = new Promise<void>((resolve) => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve());
});
try {
  const code = await Promise.race([play(keep), interrupted.then(() => 130)]);
  if (code === undefined) await interrupted;
  process.exitCode = code ?? 0;
} catch (error) {
  console.error(error);
  process.exitCode = 1;
}
await cleanUp();
process.exit();
