// npm run soak -- [--duration 10m] [--seed WORD] [--stand NAME]...: checked traffic under faults, for as long as asked.
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { duration } from '../../src/cli/parsers.ts';
import { cleanUp, lacking } from '../lab/index.ts';
import { run } from './run.ts';
import { NEEDS, STANDS } from './stands/index.ts';
import { describeExcuses } from './validate/excuses.ts';
import { growth, type Sample } from './validate/growth.ts';

function readOptions() {
  try {
    const { values } = parseArgs({
      options: {
        duration: { type: 'string', default: '10m' },
        seed: { type: 'string', default: String(randomInt(1e6)) },
        stand: { type: 'string', multiple: true, default: Object.keys(STANDS) },
      },
    });
    const unknown = values.stand.find((name) => !Object.hasOwn(STANDS, name));
    if (unknown !== undefined) throw new Error(`--stand must be one of ${Object.keys(STANDS).join(', ')}`);
    const reasons = lacking(values.stand.flatMap((name) => NEEDS[name]));
    if (reasons.length > 0) throw new Error(reasons.join('\n'));
    return { names: values.stand, seed: values.seed, durationMs: duration(values.duration) };
  } catch (error) {
    console.error(`${error.message}\nusage: npm run soak -- [--duration 10m] [--seed WORD] [--stand NAME]...`);
    process.exit(2);
  }
}

const { names, seed, durationMs } = readOptions();
// The sidecars inherit these. A small ledger is soon full, so that its filling does not pass for a leak.
process.env.SPECGATE_LEDGER_SIZE = '4MiB';
process.env.NODE_OPTIONS = `--import=${new URL('stands/live-heap.js', import.meta.url).href}`;
const started = performance.now();
const checked = (counts) => Object.values<any>(counts).reduce((sum, { writes }) => sum + writes, 0);

async function soak(name: string) {
  const stand = await STANDS[name]();
  const samples: Sample[] = [];
  const sampler = setInterval(() => samples.push({ at: performance.now(), ...stand.members[0].usage() }), 1000);
  const totals = await run(stand, seed, durationMs, ({ counts }) => {
    const { rssMiB, steadyMiB, liveMiB, descriptors } = stand.members[0].usage();
    const seconds = Math.round((performance.now() - started) / 1000);
    const used = `${rssMiB} MiB resident (${steadyMiB} without the young heap), ${liveMiB} MiB live, ${descriptors} descriptors`;
    console.log(`${seconds} s  ${name}: ${checked(counts)} writes; ${used}`);
  }).finally(() => clearInterval(sampler));
  const { quarters, problems } = growth(samples);
  return { name, ...totals, quarters, problems: [...totals.problems, ...problems] };
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void cleanUp().finally(() => process.exit(130)));
console.log(`seed ${seed}`);
// A stand that cannot run says so at once, and the others go on.
const results = await Promise.all(names.map((name) => soak(name).catch((error) => console.error(name, error))));
await cleanUp();

let [total, failed] = [0, false];
for (const result of results) {
  failed ||= !result || result.problems.length > 0;
  if (!result) continue;
  const { name, counts, faults, quarters, problems } = result;
  console.log(`\n${name}`);
  for (const table of [counts, faults, quarters]) console.table(table);
  console.log(describeExcuses(result));
  for (const problem of problems) console.error(`FAILED ${problem}`);
  total += checked(counts);
}
console.log(`\n${total} checked writes, seed ${seed}: ${failed ? 'FAILED' : 'no violation'}`);
process.exit(failed ? 1 : 0);
