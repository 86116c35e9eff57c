// The text of `specgate explain`: what failed, why and by whom, then what runs now and what to type next.
import { type Explanation, printedName, type TimelineEntry } from '../../clusters/explanation.ts';
import { nameList } from '../../release/summary.ts';
import { subjectOf } from '../../release/verdicts.ts';
import { shellWord } from '../../shell-word.ts';
import { printable } from '../terminal.ts';
import { byline, describeFields, fateOf, problemsOf, type Release, type Story } from './explain-story.ts';
import { clock, columns } from './releases-text.ts';

const WIDTH = 100;
const SHORT_COMMIT = 8;
/** One error can take four lines. */
const MAX_FINDINGS = 2;
const MAX_ROWS = 12;
const MAX_NAMES = 4;
const LABEL_WIDTH = 11;
const OUTCOMES: Readonly<Record<string, string>> = {
  undone: 'failed and was undone',
  failed: 'failed, and not all of it was undone',
  interrupted: 'was interrupted',
  running: 'is being deployed',
};

export function report(story: Story): string[] {
  const { subject, objects, release, next, gaps } = story;
  const only = objects.length === 1 && objects[0]?.kind === subject.kind ? objects[0] : undefined;
  const problems = objects.flatMap((object) => {
    const found = problemsOf(object, release);
    const isTold = (at: number): boolean => at === found.findLastIndex(({ isRefusal }) => !isRefusal);
    return found.map(({ what, why }, at) => ({
      name: printedName(object),
      text: `${only ? '' : `${printedName(object)}: `}${what}: ${why}`,
      logs: isTold(at) ? object.logs : undefined,
    }));
  });
  const failures = (release?.status === 'deployed' ? [] : (release?.objects ?? [])).flatMap((each) =>
    each.cause ? [{ name: each.name, text: `${subjectOf(each)}: ${each.cause}`, logs: each.logs }] : [],
  );
  // Several tasks' lines and errors would push the opening off the screen.
  const findings = [...failures, ...problems];
  const quoted = findings.find(({ logs }) => logs?.length);
  const told = only ? findings : quoted ? [quoted] : findings.slice(0, MAX_FINDINGS);
  const tell = (label: string, all: typeof findings): string[] => {
    const rest = [...new Set(all.filter((each) => !told.includes(each)).map(({ name }) => name))];
    const more = `${nameList(rest, MAX_NAMES)}: see \`specgate explain ${shellWord(rest[0] ?? '')}\``;
    return [
      ...all
        .filter((each) => told.includes(each))
        .flatMap((each) => [
          ...labelled(label, each.text),
          ...((each === quoted && each.logs) || []).map((line) => `  ${''.padEnd(LABEL_WIDTH)}| ${line}`),
        ]),
      ...labelled(label, rest.length > 0 ? more : undefined),
    ];
  };
  const notes = [...new Set([...objects.flatMap((object) => object.gaps), ...gaps])];
  const sections = [
    [
      ...wrap('', `${subject.kind} ${only ? printedName(only) : subject.name}: ${headline(story, only)}`),
      ...tell('Failed', failures),
      ...(release && release.status !== 'deployed' ? failedRelease(release, failures.length > 0) : []),
      ...tell('PROBLEM', problems),
      ...labelled(
        'Runs now',
        ...(release ? liveRelease(release) : []),
        only?.health === 'removed' ? undefined : only && stateOf(only),
      ),
      ...labelled('Next', ...next),
      ...labelled('Terraform', only?.terraform?.detail),
    ],
    only ? table(only.timeline) : fitted(objects.map((object) => [printedName(object), stateOf(object)])),
    notes.flatMap((note) => wrap('Note: ', note)),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])).slice(1);
}

function headline({ subject, objects, release }: Story, only: Explanation | undefined): string {
  const where = (test: (object: Explanation) => boolean, alone: string, among: string): string | undefined => {
    const found = objects.filter(test).map((object) => ({ name: printedName(object) }));
    return found.length === 0 ? undefined : only ? alone : `${among} ${nameList(found, MAX_NAMES)}`;
  };
  const outcome = release && OUTCOMES[release.status];
  const of = release?.name === subject.name ? '' : ` of ${JSON.stringify(release?.name)}`;
  const trouble =
    where(({ health }) => health === 'failing', 'failing now', 'failing now:') ??
    where((object) => problemsOf(object, release).length > 0, 'a change has failed', 'problems in');
  const calm = objects.every(({ health }) => health === 'removed') ? 'removed' : 'no problem found';
  return (
    [outcome && `revision ${release.revision}${of} ${outcome}`, trouble].filter(Boolean).join('; ') ||
    (where(({ health }) => health === 'starting', 'still starting', 'still starting:') ?? calm)
  );
}

function failedRelease({ cause, actor, time, commit, objects }: Release, hasFailures: boolean): string[] {
  const changes = objects
    .filter(({ action }) => action !== 'unchanged')
    .sort((a, b) => Number(Boolean(b.cause)) - Number(Boolean(a.cause)));
  const [shown, others] = [changes.slice(0, 1), changes.slice(1)];
  return [
    // The failed objects above say more than "a rollout failed" does.
    ...labelled(hasFailures ? 'Cause' : 'Failed', hasFailures && cause === 'a rollout failed' ? undefined : cause),
    ...labelled('Not undone', ...objects.map((each) => each.problem && `${subjectOf(each)}: ${each.problem}`)),
    ...labelled('By', `${actor}${byline({ time })}${commit ? `, from commit ${commit.slice(0, SHORT_COMMIT)}` : ''}`),
    ...labelled(
      'Changed',
      ...shown.map((each) => describeChange(each)),
      others.length > 0 ? `also ${nameList(others, MAX_NAMES)}` : undefined,
    ),
  ];
}

/** A release that has not ended does not know its fields yet. */
function describeChange(change: Release['objects'][number]): string {
  const what = describeFields(change) || (change.action === 'changed' ? '' : change.action);
  return what ? `${change.name}: ${what}` : change.name;
}

function liveRelease({ name, status, revision, live, deployed, drift }: Release): string[] {
  if (live === undefined) return [`no revision of ${JSON.stringify(name)} has been deployed`];
  const mixed = status === 'deployed' || status === 'undone' ? '' : `, mixed with revision ${revision}`;
  const drifted = drift.map((each) => `${each.name} (${each.isGone ? 'gone' : describeFields(each)})`);
  return [
    `revision ${live}, deployed${byline(deployed ?? {})}${mixed}`,
    ...(drifted.length > 0 && !mixed ? [`changed since then: ${drifted.join(', ')}`] : []),
  ];
}

/** The cause of a failure is among the problems already. */
function stateOf({ health, rollout, timeline }: Explanation): string {
  if (health === 'removed') return `removed${byline(timeline.findLast(({ kind }) => kind === 'remove') ?? {})}`;
  if (health === 'failing') return `a spec that fails${rollout.state === 'paused' ? ', with its rollout paused' : ''}`;
  return health === 'stopped' ? health : `${health}: ${rollout.detail}`;
}

function labelled(label: string, ...texts: (string | undefined)[]): string[] {
  return texts
    .filter((text) => text !== undefined && text !== '')
    .flatMap((text, at) => wrap(`  ${(at === 0 ? label : '').padEnd(LABEL_WIDTH)}`, text as string));
}

/** Breaks lines between words, but not in a command between backticks, which must stay whole to be copied. */
function wrap(prefix: string, text: string): string[] {
  const [first = '', ...words] = printable(text).match(/(?:`[^`]*`|\[[a-z ]+\]|\S)+/g) ?? [];
  const lines = [`${prefix}${first}`];
  for (const word of words) {
    const joined = `${lines.at(-1)} ${word}`;
    if (joined.length <= WIDTH) lines[lines.length - 1] = joined;
    else lines.push(`${''.padEnd(Math.max(0, Math.min(prefix.length, WIDTH - word.length)))}${word}`);
  }
  return lines.map((line) => line.trimEnd());
}

/** A last cell that does not fit goes below its row. */
function fitted(rows: readonly (readonly string[])[]): string[] {
  const starts = columns(rows.map((row) => row.slice(0, -1)));
  return columns(rows).flatMap((line, at) =>
    `  ${line}`.length <= WIDTH ? `  ${line}` : [`  ${starts[at]}`, ...wrap(' '.repeat(6), rows[at]?.at(-1) ?? '')],
  );
}

function table(timeline: readonly TimelineEntry[]): string[] {
  const entries = foldScales(timeline);
  const rows = entries.slice(-MAX_ROWS).map((entry) => {
    const { time, version, kind, by, note, failure, refusal } = entry;
    const fate = refusal ? fateOf(refusal) : failure && 'did not roll out';
    const what = [describeFields(entry), note && `(${note})`, fate && `[${fate}]`].filter(Boolean).join(' ');
    return [time ? clock(time) : '-', version === undefined ? '' : `v${version}`, kind, by ?? '-', what];
  });
  const hidden = entries.length - rows.length;
  return [...(hidden > 0 ? [`  (${hidden} earlier; --json has them)`] : []), ...fitted(rows)];
}

/** An autoscaler's many writes would push the edits out of sight, so only the last of a series gets a row. */
function foldScales(timeline: readonly TimelineEntry[]): TimelineEntry[] {
  const isPlainScale = (entry?: TimelineEntry): boolean => entry?.kind === 'scale' && !entry.refusal && !entry.failure;
  const rows: TimelineEntry[] = [];
  let count = 1;
  for (const [at, entry] of timeline.entries()) {
    const next = timeline[at + 1];
    if (isPlainScale(entry) && isPlainScale(next) && entry.by === next?.by) count++;
    else {
      rows.push(count > 1 ? { ...entry, note: `the last of ${count} scales` } : entry);
      count = 1;
    }
  }
  return rows;
}
