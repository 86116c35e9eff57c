// The box at the top: what failed last, why, by whom, and what runs now.
import type { PresentReply } from '../src/telemetry/record.ts';
import { button, type Child, html } from './dom.ts';
import { type Item, isSettled, type State } from './items.ts';
import { icon, mark } from './marks.ts';
import { authorOf, causesOf, liveOf, moment, nameOf, ofFields, reasonOf, stateOf, type Tone } from './words.ts';

const MAX_STATES = 3;

/** The problem to tell of: one that goes on before one that is over, and then the latest. */
export function latestProblem(items: readonly Item[]): Item | undefined {
  const weight = ({ isOver, states }: Item): number => (isOver ? 0 : states.some(isFailing) ? 2 : 1);
  // A release speaks for its parts, unless one of them has failed since the release passed.
  const spokesman = (item: Item): Item => (item.release?.data.status === 'deployed' ? item : (item.release ?? item));
  return items
    .filter((item) => item.tone === 'problem')
    .map(spokesman)
    .filter((item) => item.tone === 'problem' && (!item.release || item.result === 'failing'))
    .sort((a, b) => weight(a) - weight(b) || (a.endMs ?? a.startMs) - (b.endMs ?? b.startMs))
    .at(-1);
}

export function headline(
  problem: Item | undefined,
  items: readonly Item[],
  { gaps, isPending }: Pick<PresentReply, 'gaps' | 'isPending'>,
): Child {
  const states = [...new Set(items.flatMap((item) => item.states))];
  const lost = gaps.map(({ cluster, cause }) =>
    line(`What runs now is not known: ${cluster} cannot be read (${cause}).`),
  );
  if (problem && !problem.isOver) {
    const lead = html('small', {}, `Latest problem, at ${moment(problem.endMs ?? problem.startMs)}`);
    const others = states.filter((state) => isFailing(state) && !problem.states.includes(state));
    const text = [lead, html('b', {}, problem.title), ...story(problem), ...stateLines(others), ...lost];
    return box('problem', problem, text);
  }
  const unwell = states.filter((state) => !isSettled(state));
  const isUnderWay = unwell.some(({ isOld }) => !isOld) || items.some(({ endMs }) => endMs === undefined);
  const summaries: [holds: boolean, tone: Tone, title: string][] = [
    [unwell.some((state) => isFailing(state) && !state.isOld), 'problem', 'Something here is failing now.'],
    [unwell.some(isFailing), 'problem', 'Something here was failing when it was last seen.'],
    [lost.length > 0, 'outside', 'The cluster is out of reach.'],
    [isUnderWay, 'quiet', 'A deploy is under way.'],
    [isPending, 'quiet', 'Asking the cluster what runs now.'],
    [unwell.length > 0 || items.some(isUnseen), 'quiet', 'A deploy here could not be followed to its end.'],
    [problem !== undefined, 'quiet', 'A later deploy has mended the last problem here.'],
  ];
  const [, tone = 'applied', title = 'No refused writes or failed deploys here.'] =
    summaries.find(([holds]) => holds) ?? [];
  const earlier = problem && line(`Earlier, at ${moment(problem.endMs ?? problem.startMs)}: ${problem.title}.`);
  const release = items.findLast((item) => item.is === 'release');
  const live = release && line(liveOf(release.data));
  return box(tone, problem, [html('b', {}, title), ...lost, ...stateLines(unwell), live, earlier]);
}

/** Why it ended as it did, and what runs now. */
export function story(item: Item): HTMLElement[] {
  const error = item.error && !item.states.some(({ detail }) => detail.includes(item.error ?? '')) ? item.error : '';
  const sentences = [...why(item), error && `The task's error: ${error}`];
  return [...sentences.filter(Boolean).map(line), ...stateLines(item.states)];
}

function why(item: Item): string[] {
  if (item.is === 'release') return [...causesOf(item.data), liveOf(item.data)];
  if (item.is === 'rollout') {
    const { cause } = item;
    if (!cause) return [];
    const { data, startMs } = cause;
    return [`It followed the ${data.verb} by ${authorOf(data)} at ${moment(startMs)}${ofFields(data)}.`];
  }
  if (item.result === 'failing') return [`Applied, but ${nameOf(item.data)} does not run well.`];
  const [rival] = item.data.rivals ?? [];
  const by = rival?.by ? ` by ${rival.by}` : '';
  return [
    `${reasonOf(item.data)}${rival ? ` The rival was the change${by} at ${moment(Date.parse(rival.time))}.` : ''}`,
  ];
}

function stateLines(states: readonly State[]): HTMLElement[] {
  const shown = states.toSorted((a, b) => Number(isFailing(b)) - Number(isFailing(a))).slice(0, MAX_STATES);
  const hidden = states.length - shown.length;
  return [...shown.map((state) => line(stateOf(state))), ...(hidden > 0 ? [line(`And ${hidden} more.`)] : [])];
}

/** Not itself a button, since a button's text cannot be selected. */
function box(tone: Tone, subject: Item | undefined, text: Child[]): HTMLElement {
  const open = subject && button('select', subject.key, { class: 'small' }, 'Details');
  return html('div', { class: `headline ${tone}` }, icon(mark(tone)), html('div', {}, ...text), open);
}

function line(text: string): HTMLElement {
  return html('p', {}, text);
}

function isUnseen(item: Item): boolean {
  return item.is === 'release' && item.data.status === 'unknown';
}

function isFailing({ state }: State): boolean {
  return state === 'failing';
}
