// The records as a table, newest first. A release has one row, which stands for its writes and rollouts.
import { button, type Child, html } from './dom.ts';
import { badge } from './marks.ts';
import type { Item } from './items.ts';
import { authorOf, moment, nameOf } from './words.ts';

const COLUMNS = ['Time', 'Object', 'Action', 'By', 'Changed', 'Result'];

export function rowsOf(items: Iterable<Item>): Item[] {
  return [...new Set([...items].map((item) => item.release ?? item))].sort((a, b) => a.startMs - b.startMs);
}

/** `items` come oldest first. */
export function list(items: readonly Item[], selected: Item | undefined, maxRows: number): Child[] {
  if (items.length === 0)
    return [html('p', { class: 'nothing' }, 'Nothing matches the search, the filter and the time range.')];
  const head = html('tr', {}, ...COLUMNS.map((name) => html('th', { scope: 'col' }, name)));
  const rows = items
    .slice(-maxRows)
    .reverse()
    .map((item) => row(item, item === (selected?.release ?? selected)));
  return [
    html('table', {}, html('thead', {}, head), html('tbody', {}, ...rows)),
    items.length > maxRows && button('more-rows', '', { class: 'more' }, 'Show older records'),
  ];
}

/** The end of a path says the most, and a cell has little room. */
function tail(path: string): string {
  return path.replace(/^(TaskTemplate\.ContainerSpec|task\.runtime\.container|TaskGroups)\./, '…');
}

function cellsOf(item: Item): { action: string; by?: string; fields?: readonly string[] } {
  if (item.is === 'record') return { action: item.data.verb, by: authorOf(item.data), fields: item.data.changed };
  if (item.is === 'rollout') return { action: 'rollout', by: item.cause && authorOf(item.cause.data) };
  const { id, actor, objects } = item.data;
  const fields = objects.filter(({ action }) => action !== 'unchanged').map(({ name }) => name);
  return { action: `revision ${id}`, by: actor, fields };
}

function row(item: Item, isSelected: boolean): HTMLElement {
  const { action, by = '', fields = [] } = cellsOf(item);
  const cell = (text: string, kind?: string): HTMLElement => html('td', { title: text, class: kind }, text);
  const time = moment(item.startMs);
  return html(
    'tr',
    { 'data-key': item.key, 'aria-current': isSelected || undefined },
    html('td', {}, button('select', item.key, { 'aria-label': `${time}, ${item.title}` }, time)),
    cell(nameOf(item.data), 'name'),
    cell(action),
    cell(by),
    html('td', { title: fields.join('\n'), class: 'fields' }, fields.map(tail).join(', ')),
    html('td', {}, badge(item.tone, item.result)),
  );
}
