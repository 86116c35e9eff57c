// What the reader has chosen to look at, and the drawing of it.
import { details } from './details.ts';
import { byId, replace } from './dom.ts';
import { headline, latestProblem } from './headline.ts';
import type { Item } from './items.ts';
import { list, rowsOf } from './list.ts';
import { search } from './search.ts';
import type { Store } from './store.ts';
import { type Range, Scale, timeline } from './timeline.ts';
import { moment } from './words.ts';

const LANES_AT_A_TIME = 12;
const ROWS_AT_A_TIME = 50;
const MIN_RANGE_MS = 2_000;

export type Period =
  { readonly is: 'all' } | { readonly is: 'last'; readonly ms: number } | ({ readonly is: 'zoom' } & Range);

export class View {
  period: Period = { is: 'all' };
  /** Until the reader selects something, the latest problem stands in. Null once the reader has closed the details. */
  selectedKey: string | null | undefined;
  lanePages = 1;
  rowPages = 1;
  scale = new Scale({ fromMs: 0, toMs: 1 }, 0);
  /** What the filters and the period leave, oldest first. */
  items: readonly Item[] = [];
  selected: Item | undefined;
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  /** Whether the picture changes as time passes. */
  get isMoving(): boolean {
    return this.period.is === 'last' || this.items.some(({ endMs }) => endMs === undefined);
  }

  zoom(fromMs: number, toMs: number): void {
    this.period = { is: 'zoom', ...widened({ fromMs, toMs }) };
  }

  draw(): void {
    const { items: all, nowMs, dropped, startedAt = '' } = this.#store;
    byId('empty').hidden = all.size > 0;
    byId('content').hidden = all.size === 0;
    if (startedAt)
      replace(
        byId('since'),
        `The sidecar started at ${moment(Date.parse(startedAt))}, and keeps no write from before that.`,
      );
    const onlyProblems = byId<HTMLInputElement>('problems').checked;
    const matching = search([...all.values()], byId<HTMLInputElement>('search').value).filter(
      ({ tone }) => !onlyProblems || tone === 'problem',
    );
    const range = this.#range(matching);
    const items = matching.filter(({ startMs, endMs = nowMs }) => startMs <= range.toMs && endMs >= range.fromMs);
    const problem = latestProblem(items);
    const picked = all.get(this.selectedKey ?? '');
    const selected = picked ?? (this.selectedKey === null || problem?.isOver ? undefined : problem);
    // On a narrow screen the details take room from the rest, so they open only when asked to.
    document.documentElement.classList.toggle('has-details', picked !== undefined);
    const rows = rowsOf(items);
    this.items = items;
    this.scale = new Scale(range, trackWidth());

    const lanes = timeline({
      items,
      all,
      scale: this.scale,
      nowMs,
      selected,
      maxLanes: this.lanePages * LANES_AT_A_TIME,
    });
    replace(byId('headline'), items.length > 0 && headline(problem, items, this.#store));
    replace(byId('timeline'), ...(items.length > 0 ? lanes : []));
    replace(byId('list'), ...list(rows, selected, this.rowPages * ROWS_AT_A_TIME));
    replace(byId('details'), ...details(selected, all));
    this.selected = selected;
    const counts = `${rows.length.toLocaleString()} of ${rowsOf(all.values()).length.toLocaleString()}`;
    replace(byId('count'), dropped > 0 ? `${counts}. The sidecar has dropped older ones (--history-size).` : counts);
    const chosen = { all: '', zoom: undefined, last: this.period.is === 'last' ? String(this.period.ms) : '' }[
      this.period.is
    ];
    for (const each of byId('ranges').querySelectorAll('button')) each.ariaPressed = String(each.value === chosen);
  }

  #range(items: readonly Item[]): Range {
    const { period } = this;
    const { nowMs } = this.#store;
    if (period.is === 'zoom') return period;
    if (period.is === 'last') return { fromMs: nowMs - period.ms, toMs: nowMs };
    const fromMs = items[0]?.startMs ?? nowMs;
    return widened({ fromMs, toMs: items.reduce((latest, { endMs = nowMs }) => Math.max(latest, endMs), fromMs) });
  }
}

function widened({ fromMs, toMs }: Range): Range {
  const missing = Math.max(0, MIN_RANGE_MS - (toMs - fromMs));
  return { fromMs: fromMs - missing / 2, toMs: toMs + missing / 2 };
}

/** The part of a lane that is right of its label. */
function trackWidth(): number {
  const lanes = byId('timeline');
  return lanes.clientWidth - Number.parseFloat(getComputedStyle(lanes).getPropertyValue('--label'));
}
