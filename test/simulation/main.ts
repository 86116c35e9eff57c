// `npm run simulate`: runs seeds in order until they have made enough writes, or replays one.
// With --kills it sweeps a kill over every point of each scenario in kills/ instead.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Command, InvalidArgumentError, Option } from 'commander';
import { load, loadKills } from './load.ts';
import { Totals } from './totals.ts';

const SEEDS_PER_RANGE = 64;
const PROGRESS_EVERY = 500_000;
const MAX_FAILURES = 20;

const wholeNumber = (least: number, most: number) => (text: string) => {
  const digits = text.trim().replaceAll(/[_,]/g, '');
  if (/^\d+$/.test(digits) && Number(digits) >= least && Number(digits) <= most) return Number(digits);
  throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
};
const seedNumber = wholeNumber(0, 2e9);

const options = new Command('npm run simulate --')
  .option('--writes <count>', 'stop after this many writes through sidecars', wholeNumber(1, 1e10), 100_000)
  .option('--seed <number>', 'the first seed', seedNumber, 1)
  .option('--jobs <count>', 'processes to spread the seeds over; the result is the same', wholeNumber(1, 256), 1)
  .addOption(
    new Option('--replay <seed>', 'run this seed alone, and print all its violations')
      .argParser(seedNumber)
      .conflicts(['writes', 'seed', 'jobs']),
  )
  .addOption(
    new Option('--kills <count>', 'for this many seeds, kill a deploy, undo, rollback and recovery at every await')
      .argParser(wholeNumber(1, 1e6))
      .conflicts(['writes', 'jobs', 'replay']),
  )
  .option('--out <file>', "with --replay: save the seed's histories as JSON")
  .action(({ out, replay }, command) => {
    if (out !== undefined && replay === undefined) command.error('error: --out needs --replay');
  })
  .parse()
  .opts();

/** Each worker has one range of seeds at a time. Results are taken in the order of their seeds. */
async function* resultsFrom(first: number, cpuSeconds: number[]) {
  // Nearly all that a seed allocates dies with it, so a large young generation saves most collections.
  const execArgv = [...process.execArgv, '--max-semi-space-size=64', '--min-semi-space-size=64'];
  const start = () => fork(new URL('worker.ts', import.meta.url), { execArgv });
  const workers = Array.from({ length: options.jobs }, start);
  const ranges: number[] = [];
  const assign = (job: number) => {
    ranges[job] = first;
    workers[job].send({ first, count: SEEDS_PER_RANGE });
    first += SEEDS_PER_RANGE;
    return once(workers[job], 'message');
  };
  for (const [job, worker] of workers.entries()) {
    worker.on('exit', () => {
      if (worker.killed) return;
      console.error(`a process died in the seeds from ${ranges[job]} to ${ranges[job] + SEEDS_PER_RANGE - 1}`);
      process.exit(1);
    });
  }
  const replies = workers.map((_, job) => assign(job));
  try {
    for (let job = 0; ; job = (job + 1) % workers.length) {
      const [reply] = await replies[job];
      replies[job] = assign(job);
      cpuSeconds[job] = reply.cpuSeconds;
      yield* reply.results;
    }
  } finally {
    for (const worker of workers) worker.kill();
  }
}

async function search(totals: Totals) {
  const cpuSeconds: number[] = [];
  let last: number;
  for await (const result of resultsFrom(options.seed, cpuSeconds)) {
    const step = Math.floor(totals.writes / PROGRESS_EVERY);
    totals.add(result);
    last = result.seed;
    if (result.violations.length > 0) console.log(`${totals.failures.at(-1)}\n  see it with --replay ${last}`);
    if (totals.writes >= options.writes || totals.failures.length >= MAX_FAILURES) break;
    if (Math.floor(totals.writes / PROGRESS_EVERY) > step) console.log(`${totals.writes} writes by seed ${last}`);
  }
  const seconds = cpuSeconds.reduce((sum, each) => sum + each);
  const rate = Math.round(totals.writes / seconds);
  console.log(`seeds ${options.seed} to ${last} took ${seconds.toFixed(1)} CPU seconds, ${rate} writes in each`);
  return totals.failures.length === 0 && totals.overCap.length === 0;
}

async function replay(totals: Totals) {
  const result = await (await load()).simulate(options.replay);
  totals.add(result);
  for (const { kind, detail } of result.violations) console.log(`${kind}: ${detail}`);
  console.log(`checksum of the events: ${(result.trace >>> 0).toString(16)}`);
  if (options.out) writeFileSync(options.out, JSON.stringify(result.histories, undefined, 1));
  return result.violations.length === 0;
}

async function kills() {
  const { sweep, SCENARIOS } = await loadKills();
  const sum = { points: 0, histories: 0, failures: 0 };
  for (let seed = options.seed; seed < options.seed + options.kills; seed++) {
    for (const name of Object.keys(SCENARIOS) as (keyof typeof SCENARIOS)[]) {
      const { points, histories, failures } = await sweep(name, seed, { maxFailures: MAX_FAILURES });
      console.log(`seed ${seed}, ${name}: ${points} kill points, ${histories} histories, ${failures.length} failing`);
      const [first] = failures;
      if (first)
        console.log([...first.log, ...first.violations.map(({ kind, detail }) => `${kind}: ${detail}`)].join('\n'));
      sum.points += points;
      sum.histories += histories;
      sum.failures += failures.length;
    }
  }
  console.log(`in all: ${sum.points} kill points, ${sum.histories} histories, ${sum.failures} failing`);
  return sum.failures === 0;
}

async function writes() {
  const totals = new Totals();
  const passed = await (options.replay === undefined ? search(totals) : replay(totals));
  console.log(String(totals));
  return passed;
}

process.exitCode = (await (options.kills ? kills() : writes())) ? 0 : 1;
