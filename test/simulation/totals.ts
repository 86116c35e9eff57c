// Adds up the results of many seeds.
import { addCounts } from '../robustness/validate/check.ts';
import { overCap } from '../robustness/validate/excuses.ts';
import type { Result } from './simulate.ts';
import type { Tally } from './world.ts';

const figure = (count: number) => count.toLocaleString('en-US');
const sum = (tally: Tally) => Object.values(tally).reduce((total, count) => total + count, 0);
const entries = (tally: Tally) =>
  Object.keys(tally)
    .sort()
    .map((name) => `${figure(tally[name])} ${name}`);
const line = (title: string, tally: Tally) => `${title}: ${entries(tally).join(', ')}`;

function add(total: Tally, more: Tally) {
  for (const name in more) total[name] = (total[name] ?? 0) + more[name];
}

export class Totals {
  readonly seeds: Tally = {};
  readonly counts: Record<string, Tally> = {};
  readonly outcomes: Tally = {};
  readonly faults: Tally = {};
  /** One line for each failing seed. */
  readonly failures: string[] = [];
  readonly #excused: any[] = [];
  readonly #excuses: Tally = {};

  /** Conditional writes through a sidecar. Those that bypass it, state locks and deploys are counted apart. */
  get writes() {
    return (this.counts.swarm?.writes ?? 0) + (this.counts.nomad?.writes ?? 0);
  }

  /** The kinds of violation that were excused more often than the runs on real daemons may excuse them. */
  get overCap() {
    return overCap({ counts: { all: { writes: this.writes } }, excused: this.#excused });
  }

  add({ seed, workload, counts, outcomes, faults, excused, violations }: Omit<Result, 'histories'>) {
    add(this.seeds, { [workload]: 1 });
    addCounts(this.counts, counts);
    add(this.outcomes, outcomes);
    add(this.faults, faults);
    this.#excused.push(...excused);
    for (const { kind, reason } of excused) add(this.#excuses, { [`${kind} on ${workload} (${reason})`]: 1 });
    const [first] = violations;
    if (first) this.failures.push(`seed ${seed} (${workload}): ${first.kind}: ${first.detail}`);
  }

  toString() {
    return [
      line(`${figure(sum(this.seeds))} seeds`, this.seeds),
      ...Object.keys(this.counts)
        .sort()
        .map((front) => `  ${line(front, this.counts[front])}`),
      line(`${figure(sum(this.faults))} faults`, this.faults),
      line("the guard's outcomes", this.outcomes),
      `${figure(this.#excused.length)} excused`,
      ...entries(this.#excuses).map((entry) => `  ${entry}`),
      ...this.overCap,
      `${figure(this.writes)} writes through sidecars; failing seeds: ${this.failures.length}`,
    ].join('\n');
  }
}
