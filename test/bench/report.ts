// Prints the figures as Markdown tables, and holds each against its bound.
import type { SidecarOptions } from '../lab/index.ts';
import { type Bound, BOUNDS } from './bounds.ts';
import type { Figures, Pace } from './measure.ts';
import { OWNER_NAMES } from './profile.ts';

export type Workload = (bench: {
  pace: Pace;
  sidecar: SidecarOptions;
  report: Report;
  wanted: (part: string) => boolean;
}) => Promise<void>;

const digits = (value: number) =>
  Number.isNaN(value) ? '' : value >= 100 ? Math.round(value).toLocaleString('en') : value.toPrecision(3);

function print(title: string, head: string[], rows: string[][]) {
  const lines = [head, head.map(() => '-'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n### ${title}\n\n${lines.join('\n')}`);
}

export class Report {
  readonly groups: { name: string; bars: Figures[] }[] = [];
  readonly #bounds: string[][] = [];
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

  bound(work: keyof typeof BOUNDS, value: number) {
    const { least, most, aim, unit = 'x' }: Bound = BOUNDS[work];
    const met = least === undefined ? value <= most : value >= least;
    this.missed ||= !met;
    const show = (figure: number) => `${unit === 'x' ? figure.toFixed(2) : Math.round(figure)}${unit}`;
    const limit = least === undefined ? `at most ${show(most)}` : `at least ${show(least)}`;
    this.#bounds.push([work, `${show(value)}${met ? '' : ' MISSED'}`, limit, aim ? show(aim) : '']);
  }

  /** A workload that could not be measured fails the run, but the others' figures are kept. */
  failed(parts: string[], error: unknown) {
    this.missed = true;
    console.error(error);
    this.#bounds.push([parts.join(', '), 'FAILED', '', '']);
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
    if (this.#sidecars.size > 0) {
      this.bound('peak memory of a sidecar', this.#peak);
      this.bound('edits lost through specgate', this.#lost);
    }
    print('Bounds', ['Work', 'Measured', 'Must be', 'Aim'], this.#bounds);
  }
}
