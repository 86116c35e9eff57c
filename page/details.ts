// All that is known of the selected item.
import { button, type Child, html } from './dom.ts';
import { story } from './headline.ts';
import { type Item, type RecordItem, type ReleaseItem, type RolloutItem, recordKey } from './items.ts';
import { badge } from './marks.ts';
import { authorOf, moment, nameOf, ofFields, placeOf, span, undoOf } from './words.ts';

type Items = ReadonlyMap<string, Item>;
type Fact = readonly [name: string, value: Child];

const MAX_PARTS = 50;

export function details(item: Item | undefined, all: Items): Child[] {
  if (!item)
    return [
      html(
        'p',
        { class: 'nothing' },
        'Select a release, a write or a rollout to see who made it, and what it changed.',
      ),
    ];
  const actions = html(
    'div',
    { class: 'actions' },
    button('zoom', item.key, { class: 'small' }, 'Zoom in'),
    button('close', '', { class: 'small' }, 'Close'),
  );
  const head = [
    html('div', { class: 'bar' }, badge(item.tone, item.result), actions),
    html('h2', { tabindex: -1 }, item.title),
    html('div', { class: 'story' }, ...story(item)),
    ...section('Part of', item.release ? [link(item.release, item.release.title)] : []),
  ];
  if (item.is === 'release') return [...head, ...releaseSections(item)];
  if (item.is === 'rollout') {
    const followed = section('Followed', item.cause ? [writeLink(item.cause, item)] : []);
    return [...head, ...followed, ...section('Rollout', [facts(rolloutFacts(item))])];
  }
  const { traceId } = item.data;
  const trace =
    traceId &&
    html(
      'div',
      { class: 'bar' },
      html('code', { id: 'trace' }, traceId),
      button('copy', traceId, { class: 'small' }, 'Copy'),
    );
  return [
    ...head,
    ...section('Collided with', rivalsOf(item, all)),
    ...recordSections(item),
    ...section('Trace', trace ? [trace] : []),
  ];
}

/** A write names its rivals itself, since their own records may have made room for newer ones. */
function rivalsOf(item: RecordItem, all: Items): HTMLElement[] {
  return (item.data.rivals ?? []).map(({ seq, time, by = 'an unnamed caller' }) => {
    const rival = all.get(recordKey(seq));
    if (rival?.is === 'record') return writeLink(rival, item);
    return html('p', {}, `${by}, at ${moment(Date.parse(time))}. Its own record is no longer kept.`);
  });
}

function writeLink(write: RecordItem, from: Item): HTMLElement {
  const { data, startMs } = write;
  const when = from.startMs > startMs ? `${span(from.startMs - startMs)} earlier` : `at ${moment(startMs)}`;
  return link(write, authorOf(data), `${data.verb} ${when}${ofFields(data)}`);
}

function link({ key }: Item, title: string, text?: string): HTMLElement {
  return button('select', key, { class: 'link' }, html('b', {}, title), text);
}

function releaseSections({ data, startMs, endMs, parts }: ReleaseItem): Child[] {
  const objects = data.objects.map((object) => {
    const fate = [object.action, undoOf(object)].filter(Boolean).join(', then ');
    return html(
      'div',
      { class: 'object' },
      html('p', {}, html('b', {}, object.name), ` ${fate}`),
      ...(object.changed ?? []).map(path),
    );
  });
  const writes = parts.filter((part) => part.is === 'record');
  const links = writes
    .slice(0, MAX_PARTS)
    .map((write) => link(write, nameOf(write.data), `${write.data.verb} at ${moment(write.startMs)}: ${write.result}`));
  const release = facts([
    ['Author', data.actor],
    ['Commit', data.commit],
    ['Cause', data.cause],
    ['Started', moment(startMs)],
    ['Lasted', data.endedAt !== undefined && endMs !== undefined && span(endMs - startMs)],
    ['Finished by', data.recoveredBy],
    ['Namespace', data.namespace],
  ]);
  return [...section('Objects', objects), ...section('Release', [release]), ...section('Writes', links)];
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
    ['Time', moment(startMs)],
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
  const lasted = endMs !== undefined && span(Math.max(0, endMs - startMs));
  return [
    ...objectFacts(data),
    ['Started', moment(startMs)],
    ['Lasted', lasted && (data.isEndUnseen ? `at least ${lasted}; its end was not seen` : lasted)],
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
