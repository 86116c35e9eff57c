// Runs contenders in interleaved rounds, so that a change in the machine's speed falls on all of them alike.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Contender {
  name: string;
  /** The proxy's process, if there is one. */
  pid?: number;
  /** Each is called again and again, and does one unit of work. They run at the same time. */
  workers: (() => Promise<unknown>)[];
  /** Called again and again beside the workers, and not counted. */
  background?: () => Promise<unknown>;
  /** How many units have been lost so far although they were acknowledged. */
  lost?: () => Promise<number>;
}

export interface Pace {
  rounds: number;
  roundMs: number;
  warmUpMs: number;
}

export type Figures = Awaited<ReturnType<typeof interleave>>[string];

/** The warm-ups take turns too, because V8 drops the compiled code of a process that has been idle for about 20 s. */
const WARM_UP_TURN_MS = 1500;

const quantile = (values: number[], q: number) => values.toSorted((a, b) => a - b)[Math.floor(q * (values.length - 1))];

export const median = (values: number[]) => quantile(values, 0.5);

function cpuMicros(pid?: number) {
  if (!pid) return Number.NaN;
  const threads = readdirSync(`/proc/${pid}/task`).map((tid) =>
    readFileSync(`/proc/${pid}/task/${tid}/schedstat`, 'utf8'),
  );
  return threads.reduce((sum, line) => sum + Number.parseInt(line, 10) / 1000, 0);
}

function peakMegabytes(pid?: number) {
  return pid
    ? (Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6
    : Number.NaN;
}

async function round({ workers, background, pid, lost = async () => 0 }: Contender, durationMs: number) {
  const latencies: number[] = [];
  const [lostBefore, cpuBefore, start] = [await lost(), cpuMicros(pid), performance.now()];
  const loop = async (work) => {
    for (let began = start; began < start + durationMs; ) {
      await work();
      const now = performance.now();
      latencies.push(now - began);
      began = now;
    }
  };
  const beside = async () => {
    while (performance.now() < start + durationMs) await background();
  };
  const side = background && beside();
  await Promise.all(workers.map(loop));
  const seconds = (performance.now() - start) / 1000;
  await side;
  // What a round leaves to do, such as its last spans, is its own cost and not the next contender's.
  await sleep(100);
  const gone = (await lost()) - lostBefore;
  return { rate: (latencies.length - gone) / seconds, latencies, cpu: cpuMicros(pid) - cpuBefore, lost: gone };
}

/** By name: the median rate of the rounds, and the rest over all of them. */
export async function interleave(contenders: Contender[], { rounds, roundMs, warmUpMs }: Pace) {
  const passes = Math.ceil(warmUpMs / WARM_UP_TURN_MS);
  for (let i = 0; i < passes; i++) {
    // Only a proxy has code to compile.
    for (const contender of contenders)
      await round(contender, (contender.pid ? warmUpMs : Math.min(warmUpMs, 2000)) / passes);
  }
  const results = new Map(contenders.map((contender) => [contender, [] as Awaited<ReturnType<typeof round>>[]]));
  for (let i = 0; i < rounds; i++) {
    for (const contender of i % 2 ? contenders.toReversed() : contenders)
      results.get(contender).push(await round(contender, roundMs));
  }
  const figures = [...results].map(([{ name, pid }, all]) => {
    const latencies = all.flatMap((one) => one.latencies);
    const total = (what: 'cpu' | 'lost') => all.reduce((sum, one) => sum + one[what], 0);
    return {
      name,
      pid,
      rate: median(all.map(({ rate }) => rate)),
      p50: quantile(latencies, 0.5),
      p99: quantile(latencies, 0.99),
      cpu: total('cpu') / latencies.length,
      peak: peakMegabytes(pid),
      done: latencies.length,
      lost: total('lost'),
    };
  });
  return Object.fromEntries(figures.map((one) => [one.name, one]));
}
