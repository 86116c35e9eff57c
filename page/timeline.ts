// One lane for each object along a time axis: writes as marks, waits, rollouts and releases as bars, and lines to rivals.
import { button, type Child, html, svg } from './dom.ts';
import { icon, mark } from './marks.ts';
import { type Item, type RecordItem, recordKey } from './items.ts';
import { clock, day, moment, nameOf, placeOf, TONES, type Tone } from './words.ts';

const LANE = { height: 60, marks: 29, bars: 41, barHeight: 14 };
/** Writes that are closer than this many pixels share one mark, so a lane's size does not grow with their number. */
const MARK_GAP = 9;
/** Roughly, in pixels. */
const LETTER_WIDTH = 6;
const PADDING = 18;
const TICK_GAP = 90;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400];
const RANK = Object.keys(TONES);

export interface Range {
  readonly fromMs: number;
  readonly toMs: number;
}

export class Scale {
  readonly range: Range;
  readonly width: number;
  readonly #pixelsPerMs: number;

  constructor(range: Range, width: number) {
    this.range = range;
    this.width = width;
    this.#pixelsPerMs = Math.max(1, width - 2 * PADDING) / (range.toMs - range.fromMs);
  }

  /** A time outside the range lies just beyond the edge. */
  x(ms: number): number {
    return Math.max(-PADDING, Math.min(this.width + PADDING, PADDING + (ms - this.range.fromMs) * this.#pixelsPerMs));
  }

  time(x: number): number {
    return this.range.fromMs + (x - PADDING) / this.#pixelsPerMs;
  }
}

export interface TimelineView {
  /** Oldest first. */
  readonly items: readonly Item[];
  /** Also those that the filters hide, since a rival may be among them. */
  readonly all: ReadonlyMap<string, Item>;
  readonly scale: Scale;
  readonly nowMs: number;
  readonly selected: Item | undefined;
  readonly maxLanes: number;
}

export function timeline(view: TimelineView): Child[] {
  const lanes = new Map<string, Item[]>();
  for (const item of view.items) {
    if (!lanes.has(item.lane)) lanes.set(item.lane, []);
    lanes.get(item.lane)?.push(item);
  }
  // The lanes that are shown are those with a problem and then the latest, but they stand in a steady order.
  const weight = (items: Item[]): number =>
    items[0]?.lane === view.selected?.lane ? 2 : Number(items.some(({ tone }) => tone === 'problem'));
  const shown = [...lanes]
    .map(([key, items]) => ({
      key,
      items,
      isRelease: Number(items[0]?.is === 'release'),
      weight: weight(items),
      lastMs: items.at(-1)?.startMs ?? 0,
    }))
    .sort((a, b) => b.weight - a.weight || b.lastMs - a.lastMs)
    .slice(0, view.maxLanes)
    .sort((a, b) => b.isRelease - a.isRelease || a.key.localeCompare(b.key));
  const ticks = ticksOf(view.scale);
  const hidden = lanes.size - shown.length;
  return [
    axis(view.scale, ticks),
    ...shown.map(({ items }) => lane(view, items, ticks)),
    hidden > 0 && button('more-lanes', '', { class: 'more' }, `Show more objects (${hidden.toLocaleString()} hidden)`),
  ];
}

export function legend(): Child[] {
  const entry = (shape: SVGElement, text: string): HTMLElement => html('li', {}, icon(shape), text);
  return [
    ...Object.entries(TONES).map(([tone, text]) => entry(mark(tone as Tone), text)),
    entry(svg('rect', { class: 'wait', x: -8, y: -2, width: 16, height: 4 }), 'wait'),
    entry(svg('rect', { class: 'rollout quiet', x: -7.5, y: -4, width: 15, height: 8, rx: 2 }), 'rollout or release'),
    entry(svg('path', { class: 'rival problem', d: 'M-7 5C-7 -8 7 -8 7 5' }), 'rival'),
  ];
}

function ticksOf({ range: { fromMs, toMs }, width }: Scale): number[] {
  const least = ((toMs - fromMs) * TICK_GAP) / Math.max(width, TICK_GAP) / 1000;
  const stepMs = 1000 * (TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86_400) * 86_400);
  const ticks: number[] = [];
  for (let ms = Math.ceil(fromMs / stepMs) * stepMs; ms <= toMs; ms += stepMs) ticks.push(ms);
  return ticks;
}

function axis(scale: Scale, ticks: readonly number[]): HTMLElement {
  const { fromMs, toMs } = scale.range;
  const label = toMs - fromMs > 4 * 86_400_000 ? day : clock;
  const fitting = ticks.filter((ms) => scale.x(ms) > 28 && scale.x(ms) < scale.width - 28);
  return html(
    'div',
    { class: 'lane axis' },
    html('div', { class: 'label' }, [...new Set([day(fromMs), day(toMs)])].join(' – ')),
    svg(
      'svg',
      { height: 26, 'aria-hidden': true },
      ...fitting.map((ms) => svg('text', { x: scale.x(ms), y: 17 }, label(ms))),
    ),
  );
}

function lane(view: TimelineView, items: readonly Item[], ticks: readonly number[]): Child {
  const [first] = items;
  if (!first) return undefined;
  const { scale, selected } = view;
  const records = thinned(
    view,
    items.filter((item) => item.is === 'record'),
    ({ endMs }) => endMs,
  );
  const rollouts = thinned(
    view,
    items.filter((item) => item.is !== 'record'),
    ({ startMs }) => startMs,
  );
  const [name, place] = [nameOf(first.data), placeOf((items.at(-1) ?? first).data)];
  const focus = { tabindex: 0, role: 'group', 'data-lane': first.lane, 'data-key': first.lane };
  return html(
    'div',
    { class: selected?.lane === first.lane ? 'lane current' : 'lane', 'aria-label': `${name}, ${place}`, ...focus },
    html('div', { class: 'label', title: name }, html('b', {}, name), html('small', {}, place)),
    svg(
      'svg',
      { height: LANE.height, 'aria-hidden': true },
      ...ticks.map((ms) => svg('path', { class: 'grid', d: `M${Math.round(scale.x(ms)) + 0.5} 0v${LANE.height}` })),
      ...rollouts.map(({ item }) => rolloutBar(view, item)),
      ...records.flatMap(({ item }) => [waitBar(scale, item), ...rivalLines(view, item)]),
      ...captions(
        scale,
        records.map(({ item }) => item),
      ),
      ...records.map(({ item, count }) => recordMark(view, item, count)),
    ),
  );
}

/** One item for each few pixels: the selected one, or else the most pressing. Those come last, to be drawn on top. */
function thinned<Kind extends Item>(
  { scale, selected }: TimelineView,
  items: readonly Kind[],
  timeOf: (item: Kind) => number,
): { item: Kind; count: number }[] {
  const rank = (item: Item): number => (item === selected ? RANK.length : RANK.indexOf(item.tone));
  const columns = new Map<number, { item: Kind; count: number }>();
  for (const item of items) {
    const column = Math.floor(scale.x(timeOf(item)) / MARK_GAP);
    const held = columns.get(column) ?? { item, count: 0 };
    columns.set(column, { item: rank(item) >= rank(held.item) ? item : held.item, count: held.count + 1 });
  }
  return [...columns.values()].sort((a, b) => rank(a.item) - rank(b.item));
}

function recordMark({ scale, selected }: TimelineView, item: RecordItem, count: number): SVGElement {
  const more = count > 1 ? `\nand ${count - 1} more here: zoom in to see them` : '';
  return svg(
    'g',
    { 'data-key': item.key, transform: `translate(${scale.x(item.endMs)} ${LANE.marks})` },
    svg('title', {}, `${moment(item.startMs)} ${item.title} (${item.result})${more}`),
    svg('circle', { class: item === selected ? 'halo selected' : 'halo', r: 11 }),
    mark(item.tone),
  );
}

/** Each mark's verb, where there is room for it before the next mark. */
function captions(scale: Scale, items: readonly RecordItem[]): Child[] {
  const placed = items
    .map(({ endMs, data }) => ({ x: scale.x(endMs) + 13, verb: data.verb }))
    .sort((a, b) => a.x - b.x);
  return placed.map(({ x, verb }, i) => {
    const room = (placed[i + 1]?.x ?? scale.width + 20) - x - 24;
    return room > LETTER_WIDTH * verb.length && svg('text', { class: 'state quiet', x, y: LANE.marks + 3.5 }, verb);
  });
}

function waitBar(scale: Scale, { startMs, endMs, data }: RecordItem): Child {
  const x = scale.x(startMs);
  const width = scale.x(endMs) - x;
  const isVisible = scale.x(startMs + data.waitMs) - x > 1;
  return isVisible && svg('rect', { class: 'wait', x, y: LANE.marks - 2, width, height: 4, rx: 2 });
}

function rivalLines({ scale, all }: TimelineView, item: RecordItem): Child[] {
  return (item.data.rivals ?? []).map(({ seq, time }) => {
    const [from, to] = [scale.x(item.endMs), scale.x(all.get(recordKey(seq))?.endMs ?? Date.parse(time))];
    const [y, top] = [LANE.marks - 5, LANE.marks - 32];
    return svg('path', { class: `rival ${item.tone}`, d: `M${from} ${y}C${from} ${top} ${to} ${top} ${to} ${y}` });
  });
}

function rolloutBar({ scale, nowMs, selected }: TimelineView, item: Item): SVGElement {
  const x = scale.x(item.startMs);
  const width = Math.max(4, scale.x(item.endMs ?? nowMs) - x);
  const isRelease = item.is === 'release';
  const state = isRelease ? `${item.data.id}: ${item.result}` : item.result;
  const y = isRelease ? (LANE.height - LANE.barHeight) / 2 : LANE.bars;
  const classes = `rollout ${item.tone}${item === selected ? ' selected' : ''}`;
  return svg(
    'g',
    { 'data-key': item.key },
    svg('title', {}, item.title),
    svg('rect', { class: classes, x, y, width, height: LANE.barHeight, rx: 3 }),
    width > 12 + LETTER_WIDTH * state.length &&
      svg('text', { class: `state ${item.tone}`, x: Math.max(x, 0) + 6, y: y + 10.5 }, state),
  );
}
