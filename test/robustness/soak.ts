// npm run soak -- [--duration 10m] [--seed WORD] [--cluster NAME]...: checked traffic under faults, for as long as asked.
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { duration } from '../../src/settings/parsers.ts';
import { cleanUp, lacking } from '../lab/index.ts';
import type { Member } from '../lab/guarded-cluster/member.ts';
import { swiftCluster } from '../lab/guarded-cluster/swift.ts';
import { SWIFT } from '../lab/swift.ts';
import { runLocks } from './lock-run.ts';
import { run } from './run.ts';
import { NEEDS, CLUSTERS } from '../lab/guarded-cluster/index.ts';
import { describeExcuses } from './validate/excuses.ts';
import { growth, type Sample } from './validate/growth.ts';

const ALL_NEEDS = { ...NEEDS, swift: SWIFT };

function readOptions() {
  try {
    const { values } = parseArgs({
      options: {
        duration: { type: 'string', default: '10m' },
        seed: { type: 'string', default: String(randomInt(1e6)) },
        cluster: { type: 'string', multiple: true, default: Object.keys(ALL_NEEDS) },
      },
    });
    const unknown = values.cluster.find((name) => !Object.hasOwn(ALL_NEEDS, name));
    if (unknown !== undefined) throw new Error(`--cluster must be one of ${Object.keys(ALL_NEEDS).join(', ')}`);
    const reasons = lacking(values.cluster.flatMap((name) => ALL_NEEDS[name]));
    if (reasons.length > 0) throw new Error(reasons.join('\n'));
    return { names: values.cluster, seed: values.seed, durationMs: duration(values.duration) };
  } catch (error) {
    console.error(`${error.message}\nusage: npm run soak -- [--duration 10m] [--seed WORD] [--cluster NAME]...`);
    process.exit(2);
  }
}

const { names, seed, durationMs } = readOptions();
// The sidecars inherit these. A small ledger is soon full, so that its filling does not pass for a leak.
process.env.SPECGATE_LEDGER_SIZE = '4MiB';
process.env.NODE_OPTIONS = `--import=${new URL('live-heap.js', import.meta.url).href}`;
const started = performance.now();
const checked = (counts) => Object.values<any>(counts).reduce((sum, { writes }) => sum + writes, 0);

/** Follows the first sidecar's memory while `work` runs. */
async function sampled<T extends { problems: string[] }>(member: Member, work: () => Promise<T>) {
  const samples: Sample[] = [];
  const sampler = setInterval(() => samples.push({ at: performance.now(), ...member.usage() }), 1000);
  const totals = await work().finally(() => clearInterval(sampler));
  const { quarters, problems } = growth(samples);
  return { ...totals, quarters, problems: [...totals.problems, ...problems] };
}

async function soak(name: string) {
  if (name === 'swift') {
    const cluster = await swiftCluster();
    const totals = await sampled(cluster.members[0], () => runLocks(cluster, seed, durationMs));
    return { name, ...totals, excuses: 'nothing is excused' };
  }
  const cluster = await CLUSTERS[name]();
  const onRound = ({ counts }) => {
    const { rssMiB, steadyMiB, liveMiB, descriptors } = cluster.members[0].usage();
    const seconds = Math.round((performance.now() - started) / 1000);
    const used = `${rssMiB} MiB resident (${steadyMiB} without the young heap), ${liveMiB} MiB live, ${descriptors} descriptors`;
    console.log(`${seconds} s  ${name}: ${checked(counts)} writes; ${used}`);
  };
  const totals = await sampled(cluster.members[0], () => run(cluster, seed, durationMs, onRound));
  return { name, ...totals, excuses: describeExcuses(totals) };
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void cleanUp().finally(() => process.exit(130)));
console.log(`seed ${seed}`);
// A cluster that cannot run says so at once, and the others go on.
const results = await Promise.all(names.map((name) => soak(name).catch((error) => console.error(name, error))));
await cleanUp();

let [total, failed] = [0, false];
for (const result of results) {
  failed ||= !result || result.problems.length > 0;
  if (!result) continue;
  const { name, counts, faults, quarters, problems } = result;
  console.log(`\n${name}`);
  for (const table of [counts, faults, quarters]) console.table(table);
  console.log(result.excuses);
  for (const problem of problems) console.error(`FAILED ${problem}`);
  total += checked(counts);
}
console.log(`\n${total} checked writes, seed ${seed}: ${failed ? 'FAILED' : 'no violation'}`);
process.exit(failed ? 1 : 0);
