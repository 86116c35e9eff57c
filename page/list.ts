// The records as a table, newest first.
import { button, type Child, html } from './dom.ts';
import { badge } from './marks.ts';
import type { Item } from './store.ts';
import { authorOf, clock, nameOf, resultOf, titleOf } from './words.ts';

const COLUMNS = ['Time', 'Object', 'Action', 'By', 'Fields', 'Result'];

/** `items` come oldest first. */
export function list(items: readonly Item[], selected: Item | undefined, maxRows: number): Child[] {
  if (items.length === 0)
    return [html('p', { class: 'nothing' }, 'Nothing matches the search, the filter and the time range.')];
  const head = html('tr', {}, ...COLUMNS.map((name) => html('th', { scope: 'col' }, name)));
  const rows = items
    .slice(-maxRows)
    .reverse()
    .map((item) => row(item, item === selected));
  return [
    html('table', {}, html('thead', {}, head), html('tbody', {}, ...rows)),
    items.length > maxRows && button('more-rows', '', { class: 'more' }, 'Show older records'),
  ];
}

/** The end of a path says the most, and a cell has little room. */
function tail(path: string): string {
  return path.replace(/^(TaskTemplate\.ContainerSpec|task\.runtime\.container|TaskGroups)\./, '…');
}

function row(item: Item, isSelected: boolean): HTMLElement {
  const record = item.is === 'record' ? item.data : undefined;
  const fields = record?.changed ?? [];
  const cell = (text: string, kind?: string): HTMLElement => html('td', { title: text, class: kind }, text);
  const label = `${clock(item.startMs)}, ${titleOf(item.data)}`;
  return html(
    'tr',
    { 'data-key': item.key, 'aria-current': isSelected || undefined },
    html('td', {}, button('select', item.key, { 'aria-label': label }, clock(item.startMs))),
    cell(nameOf(item.data), 'name'),
    cell(record?.verb ?? 'rollout'),
    cell(record ? authorOf(record) : ''),
    html('td', { title: fields.join('\n'), class: 'fields' }, fields.map(tail).join(', ')),
    html('td', {}, badge(item.tone, resultOf(item.data))),
  );
}
