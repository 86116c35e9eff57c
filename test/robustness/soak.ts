// npm run soak: checked traffic under faults, for a time or up to a number of writes.
import { randomInt } from 'node:crypto';
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { duration } from '../../src/settings/parsers.ts';
import { cleanUp, lacking, ROOT } from '../lab/index.ts';
import type { Member } from '../lab/guarded-cluster/member.ts';
import { swiftCluster } from '../lab/guarded-cluster/swift.ts';
import { SWIFT } from '../lab/swift.ts';
import { runLocks } from './lock-run.ts';
import { run } from './run.ts';
import { NEEDS, CLUSTERS } from '../lab/guarded-cluster/index.ts';
import { describeExcuses, guardedWrites } from './validate/excuses.ts';
import { growth, type Sample } from './validate/growth.ts';

const ALL_NEEDS = { ...NEEDS, swift: SWIFT };
/** etcd is by far the fastest, and stops at this share of --writes so that Swarm and Nomad make the rest. */
const ETCD_SHARE = 0.45;
const USAGE = 'usage: npm run soak -- [--duration 10m] [--writes N] [--seed WORD] [--cluster NAME]...';

function readOptions() {
  try {
    const { values } = parseArgs({
      options: {
        duration: { type: 'string' },
        writes: { type: 'string' },
        seed: { type: 'string', default: String(randomInt(1e6)) },
        cluster: { type: 'string', multiple: true },
      },
    });
    const writes = values.writes === undefined ? Infinity : Number(values.writes.replace(/[,_]/g, ''));
    if (!(writes >= 1)) throw new Error('--writes must be a number above 0, such as 200000');
    const isTimed = values.duration !== undefined || writes === Infinity;
    const names = values.cluster ?? Object.keys(isTimed ? ALL_NEEDS : NEEDS);
    if (!isTimed && names.includes('swift')) throw new Error('swift counts no writes, so it needs --duration');
    const unknown = names.find((name) => !Object.hasOwn(ALL_NEEDS, name));
    if (unknown !== undefined) throw new Error(`--cluster must be one of ${Object.keys(ALL_NEEDS).join(', ')}`);
    const reasons = lacking(names.flatMap((name) => ALL_NEEDS[name]));
    if (reasons.length > 0) throw new Error(reasons.join('\n'));
    return { names, seed: values.seed, writes, durationMs: isTimed ? duration(values.duration ?? '10m') : Infinity };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

const { names, seed, writes, durationMs } = readOptions();
// The sidecars inherit this. A small ledger is soon full, so that its filling does not pass for a leak.
process.env.SPECGATE_LEDGER_SIZE = '8MiB';
// These leave more of the CPU to the writes: few traces, and daemons that neither collect garbage often nor spin.
Object.assign(process.env, {
  OTEL_TRACES_SAMPLER: 'traceidratio',
  OTEL_TRACES_SAMPLER_ARG: '0.1',
  GOGC: '400',
  GOMAXPROCS: '1',
});
const started = performance.now();
const seconds = () => Math.round((performance.now() - started) / 1000);
const excusedFile = join(ROOT, 'failures', `excused-${seed.replace(/[^\w-]/g, '_')}.log`);
mkdirSync(join(ROOT, 'failures'), { recursive: true });
writeFileSync(excusedFile, '');
/** Each cluster's writes through sidecars so far. */
const sent = new Map<string, number>();
const allSent = () => [...sent.values()].reduce((sum, count) => sum + count, 0);
const checked = (counts) => Object.values<any>(counts).reduce((sum, { writes }) => sum + writes, 0);

/** Follows the first sidecar's memory while `work` runs. */
async function sampled<T extends { problems: string[] }>(member: Member, work: () => Promise<T>) {
  await member.killSidecar();
  await member.startSidecar({ moreEnv: { NODE_OPTIONS: `--import=${new URL('live-heap.js', import.meta.url).href}` } });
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
  const ends = performance.now() + durationMs;
  const isOver = (own: number) => {
    sent.set(name, own);
    const hasItsShare = name === 'etcd' && names.length > 1 && own >= ETCD_SHARE * writes;
    return hasItsShare || allSent() >= writes || performance.now() >= ends;
  };
  const onRound = ({ counts }, excused: string[]) => {
    appendFileSync(excusedFile, excused.map((line) => `${line}\n`).join(''));
    const { rssMiB, steadyMiB, liveMiB, descriptors } = cluster.members[0].usage();
    const used = `${rssMiB} MiB resident (${steadyMiB} without the young heap), ${liveMiB} MiB live, ${descriptors} descriptors`;
    console.log(`${seconds()} s  ${name}: ${guardedWrites({ counts })} writes; ${used}`);
  };
  const totals = await sampled(cluster.members[0], () => run(cluster, seed, { isOver, onRound }));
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
if (writes !== Infinity && allSent() < writes) {
  failed = true;
  console.error(`FAILED the run ended after ${allSent()} of its ${writes} --writes`);
}
console.log(`\nEach excused case is a line of ${excusedFile}`);
console.log(`${allSent()} writes through sidecars to Swarm, Nomad and etcd in ${seconds()} s`);
console.log(`${total} checked writes in all, seed ${seed}: ${failed ? 'FAILED' : 'no violation'}`);
process.exit(failed ? 1 : 0);
