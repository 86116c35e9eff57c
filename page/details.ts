// All that is known of the selected item, and the headline that tells of the latest problem.
import type { ChangeRecord } from '../src/telemetry/record.ts';
import { button, type Child, html } from './dom.ts';
import { badge, icon, mark } from './marks.ts';
import { type Item, type RecordItem, type RolloutItem, recordKey } from './store.ts';
import { authorOf, clock, day, placeOf, reasonOf, resultOf, span, titleOf } from './words.ts';

type Items = ReadonlyMap<string, Item>;
type Fact = readonly [name: string, value: Child];

/** A rollout's start is by the cluster's clock, or is when the sidecar first saw it, so its write may seem to end later. */
const CLOCK_SLACK_MS = 100;

export function headline(problem: Item | undefined, all: Items): Child {
  if (!problem)
    return html(
      'p',
      { class: 'headline applied' },
      icon(mark('applied')),
      html('b', {}, 'No refused writes or failed rollouts here.'),
    );
  const [cause] = causes(problem, all);
  const reason = problem.is === 'record' ? `${reasonOf(problem.data)} ` : '';
  const namesFields = problem.is === 'record' && problem.data.paths.length > 0;
  const lead = problem.is === 'record' ? 'The rival was' : 'It followed';
  const text = html(
    'span',
    {},
    html('small', {}, `Latest problem, at ${clock(problem.endMs ?? problem.startMs)}`),
    html('b', {}, titleOf(problem.data)),
    reason,
    cause &&
      `${lead} the ${cause.data.verb} by ${authorOf(cause.data)} at ${clock(cause.startMs)}${namesFields ? '' : ofFields(cause.data)}.`,
  );
  return button('select', problem.key, { class: 'headline problem' }, icon(mark('problem')), text);
}

export function details(item: Item | undefined, all: Items): Child[] {
  if (!item)
    return [html('p', { class: 'nothing' }, 'Select a write or a rollout to see who made it, and what it changed.')];
  const related = causes(item, all).map((cause) => link(cause, item));
  const traceId = item.is === 'record' && item.data.traceId;
  return [
    html(
      'div',
      { class: 'bar' },
      badge(item.tone, resultOf(item.data)),
      button('zoom', item.key, { class: 'small' }, 'Zoom in'),
    ),
    html('h2', {}, titleOf(item.data)),
    item.is === 'record' && html('p', {}, reasonOf(item.data)),
    ...section(item.is === 'record' ? 'Collided with' : 'Followed', related),
    ...(item.is === 'record' ? recordSections(item) : section('Rollout', [facts(rolloutFacts(item))])),
    ...section(
      'Trace',
      traceId
        ? [
            html(
              'div',
              { class: 'bar' },
              html('code', { id: 'trace' }, traceId),
              button('copy', traceId, { class: 'small' }, 'Copy'),
            ),
          ]
        : [],
    ),
  ];
}

/** A write's rivals, or the last write before a rollout. */
function causes(item: Item, all: Items): RecordItem[] {
  if (item.is === 'record')
    return (item.data.rivals ?? []).map(({ seq }) => all.get(recordKey(seq))).filter((rival) => rival?.is === 'record');
  const earlier = [...all.values()]
    .filter((other) => other.is === 'record')
    .filter(({ lane, startMs }) => lane === item.lane && startMs <= item.startMs + CLOCK_SLACK_MS)
    .filter(({ data }) => data.status === 'applied' && data.changed?.length !== 0);
  return earlier.sort((a, b) => a.startMs - b.startMs).slice(-1);
}

function ofFields({ changed = [] }: ChangeRecord): string {
  const more = changed.length > 2 ? ' and more' : '';
  return changed.length > 0 ? `, which changed ${changed.slice(0, 2).join(', ')}${more}` : '';
}

function link({ key, data, startMs }: RecordItem, from: Item): HTMLElement {
  const when = from.startMs > startMs ? `${span(from.startMs - startMs)} earlier` : `at ${clock(startMs)}`;
  return button(
    'select',
    key,
    { class: 'link' },
    html('b', {}, authorOf(data)),
    `${data.verb} ${when}${ofFields(data)}`,
  );
}

function recordSections({ data, startMs }: RecordItem): Child[] {
  const { caller, changed = [], version, currentVersion, newVersion, notes = {} } = data;
  const versions = [
    version && `read ${version}`,
    currentVersion && `found ${currentVersion}`,
    newVersion && `made ${newVersion}`,
  ];
  const isSent = data.attempts > 0;
  const who = facts([
    ['Claims to be', data.actor],
    ['Token', caller.token],
    ['Certificate', caller.certificate],
    ['Address', caller.address],
    ['User agent', caller.userAgent],
  ]);
  const what = facts([
    ...objectFacts(data),
    ['Time', `${day(startMs)}, ${clock(startMs)}`],
    ['Versions', versions.filter(Boolean).join(', ')],
    ['Policy', data.policy],
    ['Waited', data.waitMs >= 1 && span(data.waitMs)],
    ['Took', isSent && `${span(data.upstreamMs)}${data.attempts > 1 ? `, in ${data.attempts} sends` : ''}`],
    ...Object.entries(notes).map(([name, value]): Fact => [name, [value].flat().join(', ')]),
  ]);
  return [
    ...section(data.status === 'applied' ? 'Changed' : 'Meant to change', changed.map(path)),
    ...section('Others had changed', data.paths.map(path)),
    ...section('Caller', who.childElementCount > 0 ? [who] : []),
    ...section('Record', [what]),
  ];
}

function rolloutFacts({ data, startMs, endMs }: RolloutItem): Fact[] {
  return [
    ...objectFacts(data),
    ['Started', `${day(startMs)}, ${clock(startMs)}`],
    ['Lasted', endMs !== undefined && span(Math.max(0, endMs - startMs))],
  ];
}

function objectFacts(data: Item['data']): Fact[] {
  return [
    ['Object', `${placeOf(data)}, via ${data.front}`],
    ['Id', data.id],
  ];
}

function path(text: string): HTMLElement {
  return html('code', { class: 'path' }, text);
}

function facts(all: readonly Fact[]): HTMLElement {
  return html(
    'dl',
    {},
    ...all.flatMap(([name, value]) => (value ? [html('dt', {}, name), html('dd', {}, value)] : [])),
  );
}

function section(title: string, content: readonly HTMLElement[]): Child[] {
  return content.length > 0 ? [html('h3', {}, title), ...content] : [];
}
