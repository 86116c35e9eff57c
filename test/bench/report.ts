// Prints the figures as Markdown tables, and holds each ratio against its target.
import type { SidecarOptions } from '../lab/index.ts';
import type { Figures, Pace } from './measure.ts';
import { OWNER_NAMES } from './profile.ts';

export type Workload = (bench: {
  pace: Pace;
  sidecar: SidecarOptions;
  report: Report;
  wanted: (part: string) => boolean;
}) => Promise<void>;

interface Target {
  least?: number;
  most?: number;
  aim?: number;
}

const digits = (value: number) =>
  Number.isNaN(value) ? '' : value >= 100 ? Math.round(value).toLocaleString('en') : value.toPrecision(3);

function print(title: string, head: string[], rows: string[][]) {
  const lines = [head, head.map(() => '-'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n### ${title}\n\n${lines.join('\n')}`);
}

export class Report {
  readonly groups: { name: string; bars: Figures[] }[] = [];
  readonly #targets: string[][] = [];
  /** Each sidecar goes by the first table that it is in. */
  readonly #sidecars = new Map<number, string>();
  #peak = 0;
  #lost = 0;
  missed = false;

  table(title: string, figures: Record<string, Figures>) {
    const all = Object.values(figures);
    const rows = all.map(({ name, rate, p50, p99, cpu, peak, lost, done }) => [
      lost > 0 ? `${name} (lost ${digits(lost)} of ${digits(done)})` : name,
      ...[rate, p50, p99, cpu, peak].map(digits),
    ]);
    print(title, ['', 'per second', 'p50 ms', 'p99 ms', 'proxy CPU µs each', 'proxy peak MB'], rows);
    for (const { name, pid, peak, lost } of all.filter(({ name }) => !/^(direct|HAProxy|bare)/.test(name))) {
      if (!this.#sidecars.has(pid)) this.#sidecars.set(pid, `${title}: ${name}`);
      this.#peak = Math.max(this.#peak, peak);
      this.#lost += lost;
    }
  }

  rows(title: string, head: string[], rows: string[][]) {
    print(title, head, rows);
  }

  target(work: string, beside: string, value: number, { least, most, aim }: Target, unit = 'x') {
    const met = least === undefined ? value <= most : value >= least;
    this.missed ||= !met;
    const bound = least === undefined ? `at most ${most}${unit}` : `${least}${unit}`;
    const shown = unit === 'x' ? value.toFixed(2) : String(Math.round(value));
    this.#targets.push([work, beside, `${shown}${unit}${met ? '' : ' MISSED'}`, bound, aim ? `${aim}${unit}` : '']);
  }

  chart(name: string, bars: Figures[]) {
    this.groups.push({ name, bars });
  }

  profiles(shares: Map<number, number[]>) {
    const percent = (pid: number, owner: number) => `${Math.round(100 * shares.get(pid)[owner])}%`;
    const rows = OWNER_NAMES.map((name, i) => [name, ...[...this.#sidecars.keys()].map((pid) => percent(pid, i))]);
    print("The sidecars' CPU time", ['', ...this.#sidecars.values()], rows);
  }

  finish() {
    this.target('peak resident memory', '', this.#peak, { most: 120, aim: 90 }, ' MB');
    this.target('edits lost through specgate', '', this.#lost, { most: 0 }, '');
    print('Targets', ['Work', 'Beside', 'Measured', 'Must reach', 'Aim'], this.#targets);
  }
}
