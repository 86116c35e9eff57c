// A run on one cluster: rounds, each under every fault, until the time is up and enough has raced.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../lab/index.ts';
import { LOCAL, SHARED } from './faults/catalogue.ts';
import { runLane } from './faults/lane.ts';
import { runRound } from './round.ts';
import type { Cluster } from '../lab/guarded-cluster/cluster.ts';
import { seeded } from '../lab/random.ts';
import { addCounts, type Report, shortfalls } from './validate/check.ts';
import { guardedWrites, overCap } from './validate/excuses.ts';

/** A Swarm can be without a leader for half a minute of each round. */
const ROUND_MS = 100_000;
/** A loaded machine gets this much longer for enough to race. */
const OVERTIME_MS = 300_000;

/** A new sidecar runs slowly until V8 has compiled it, so only one pass of the local faults in this many has a kill. */
const KILL_EVERY = 3;
const { 'kill a sidecar mid-write': _, ...WITHOUT_KILL } = LOCAL;

export interface Plan {
  /** Whether the run may end, given how many writes it has sent through sidecars. It is asked often. */
  isOver(writes: number): boolean;
  /** Sees the totals so far, and the evidence for each violation that the last round excused. */
  onRound?(totals, excused: string[]): void;
}

/** There is always one round with every fault. */
export async function run(cluster: Cluster, seed: string | number, { isOver, onRound }: Plan) {
  let overtimeEnds: number;
  const totals = {
    counts: {} as Report['counts'],
    excused: [] as Report['excused'],
    faults: {} as Record<string, number>,
    problems: [] as string[],
  };
  for (let round = 1; ; round++) {
    const random = seeded(`${seed} ${cluster.name} ${round}`);
    const lane = (name: string, faults) => runLane(faults, cluster, random.fork(name), totals.faults);
    const overtime = overtimeEnds !== undefined;
    const { counts, excused, failures, errors } = await runRound(cluster, random, async (histories) => {
      const until = performance.now() + ROUND_MS;
      const sent = () => histories.reduce((sum, { writes }) => sum + writes.filter(({ via }) => via).length, 0);
      const goesOn = () => !isOver(guardedWrites(totals) + sent()) && performance.now() < until;
      let slowDone = overtime;
      const slow = overtime ? undefined : lane('shared', SHARED).finally(() => (slowDone = true));
      const quick = async () => {
        if (!overtime) await lane('own', cluster.faults ?? {});
        for (let pass = 0; goesOn() || pass === 0 || !slowDone; pass++)
          await lane(`local ${pass}`, pass % KILL_EVERY === 0 ? LOCAL : WITHOUT_KILL);
      };
      await Promise.all([slow, quick()]);
    });
    addCounts(totals.counts, counts);
    totals.excused.push(...excused);
    totals.problems.push(...errors);
    for (const failure of failures) {
      const file = save(`${cluster.name}-${seed}-${round}-${failure.history.object}`, failure);
      totals.problems.push(...failure.violations.slice(0, 3).map(({ kind, detail }) => `${kind}: ${detail} (${file})`));
    }
    onRound?.(
      totals,
      excused.map(({ evidence }) => `${cluster.name} round ${round}: ${evidence}`),
    );
    if (isOver(guardedWrites(totals))) overtimeEnds ??= performance.now() + OVERTIME_MS;
    const enough = shortfalls(totals.counts, cluster.wanted).length === 0;
    if (totals.problems.length > 0 || (overtimeEnds !== undefined && (enough || performance.now() >= overtimeEnds)))
      break;
  }
  totals.problems.push(...shortfalls(totals.counts, cluster.wanted), ...overCap(totals));
  return totals;
}

export function save(name: string, failure: unknown) {
  const folder = join(ROOT, 'failures');
  mkdirSync(folder, { recursive: true });
  const file = join(folder, `${name.replace(/[^\w-]/g, '_')}.json`);
  writeFileSync(file, JSON.stringify(failure));
  return file;
}
