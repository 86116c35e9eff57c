// The text of `specgate explain`: first what went wrong, then the timeline, then where things stand.
import type { Explainable, Explanation, TimelineEntry } from '../../clusters/explanation.ts';
import type { Difference } from '../../spec/difference.ts';
import { shortDigest } from './fields.ts';

const MAX_ROWS = 12;
const MAX_PATHS = 4;
const LABEL_WIDTH = 11;
/** By a record's status. */
const CAUSES: Readonly<Record<string, string>> = {
  stale: 'its version was out of date',
  invalid: 'the cluster did not accept it',
  failed: 'the cluster answered with an error',
  unsent: 'the sidecar did not send it',
  unknown: 'no answer proved either',
};

export function report(subject: Explainable, objects: readonly Explanation[], gaps: readonly string[]): string[] {
  const troubled = objects.filter((object) => problemsOf(object).length > 0);
  const names = troubled.map(({ name }) => name).join(', ');
  const calm = objects.every(({ rollout }) => rollout.state === 'removed') ? 'removed' : 'no problem found';
  const heading = `stack ${subject.name}: ${names ? `problems in ${names}` : calm}`;
  const notes = [...new Set([...objects.flatMap((object) => object.gaps), ...gaps])];
  const sections = [
    subject.kind === 'stack' ? [heading] : [],
    ...[...new Set([...troubled, ...objects])].map(section),
    notes.map((note) => `Note: ${note}`),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])).slice(1);
}

/**
 * Oldest first: a failed rollout that no edit has followed, and each caller's last write if it was refused. Each is
 * what happened, and then why.
 */
export function problemsOf({ timeline }: Explanation): (readonly [string, string])[] {
  return timeline.flatMap((entry, at) => {
    const later = timeline.slice(at + 1);
    const fields = describeFields(entry);
    const what = `the ${entry.kind}${byline(entry)}${fields && ` (${fields})`}`;
    if (entry.refusal) {
      const isRepeated = later.some(({ by, kind }) => by === entry.by && kind === entry.kind);
      return isRepeated ? [] : [[`${what} ${fateOf(entry.refusal)}`, causeOf(entry.refusal)] as const];
    }
    const applied = later.filter(({ refusal }) => !refusal);
    if (!entry.failure || applied.some(({ kind }) => kind === 'edit' || kind === 'create' || kind === 'remove'))
      return [];
    const rollback = applied.find(({ kind }) => kind === 'rollback');
    const since = rollback ? `, and was rolled back${byline(rollback)}` : '';
    return [[`${what} did not roll out${since}`, entry.failure] as const];
  });
}

function section(object: Explanation): string[] {
  const { kind, name, namespace, rollout, rollback, terraform } = object;
  const problems = problemsOf(object);
  const title = `${kind} ${name}${namespace ? ` in namespace ${namespace}` : ''}`;
  if (rollout.state === 'removed') return [`${title}: removed`, '', ...table(object.timeline)];
  const restores = describeFields(rollback) || 'no field would change';
  const isErrorNew = rollout.error && !problems.some(([, why]) => why.includes(rollout.error ?? ''));
  return [
    `${title}${problems.length > 0 ? '' : ': no problem found'}`,
    ...problems.flatMap(([what, why]) => labelled('PROBLEM', `${what}:`, why)),
    '',
    ...table(object.timeline),
    '',
    ...labelled(
      'Rollout',
      `${rollout.state === 'none' ? 'none under way' : rollout.state}: ${rollout.detail}`,
      isErrorNew ? rollout.error : undefined,
    ),
    ...(rollback.command
      ? labelled('Rollback', `\`${rollback.command}\` restores ${rollback.detail}:`, restores)
      : labelled('Rollback', rollback.detail)),
    ...(terraform ? labelled('Terraform', ...terraform.detail.split(/(?<=\.) /)) : []),
  ];
}

function labelled(label: string, ...lines: (string | undefined)[]): string[] {
  return lines.filter(Boolean).map((line, at) => `  ${(at === 0 ? label : '').padEnd(LABEL_WIDTH)}${line}`);
}

function table(timeline: readonly TimelineEntry[]): string[] {
  const entries = foldScales(timeline);
  const rows = entries.slice(-MAX_ROWS).map((entry) => {
    const { time, version, kind, by, note, failure, refusal } = entry;
    const fate = refusal ? fateOf(refusal) : failure && 'did not roll out';
    const what = [describeFields(entry), note && `(${note})`, fate && `[${fate}]`].filter(Boolean).join(' ');
    return [time ? clock(time) : '-', version === undefined ? '' : `v${version}`, kind, by ?? '-', what];
  });
  const widths = rows[0]?.map((_cell, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  const lines = rows.map((row) => row.flatMap((cell, column) => (widths[column] ? cell.padEnd(widths[column]) : [])));
  const hidden = entries.length - rows.length;
  return [
    ...(hidden > 0 ? [`  (${hidden} earlier; --json has them)`] : []),
    ...lines.map((cells) => `  ${cells.join('  ')}`.trimEnd()),
  ];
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

type Refusal = NonNullable<TimelineEntry['refusal']>;

function fateOf({ status }: Refusal): string {
  if (status === 'unknown') return 'may or may not have been applied';
  return status === 'failed' ? 'failed' : 'was refused';
}

function causeOf({ outcome, status, paths, rivals }: Refusal): string {
  const who = rivals.map(byline).join(' and');
  if (paths.length > 0) return `${describeFields({ changed: paths })} had been changed${who}`;
  return `${CAUSES[status] ?? status} (outcome ${outcome})${who && `, after a change${who}`}`;
}

function describeFields({ changed = [], values = [] }: Difference): string {
  const shown = changed.slice(0, MAX_PATHS).map((path) => {
    const value = values.find((each) => each.path === path);
    return value ? `${path} ${shortDigest(value.from)} -> ${shortDigest(value.to)}` : path;
  });
  return `${shown.join(', ')}${changed.length > MAX_PATHS ? ' and more' : ''}`;
}

function byline({ by, time }: Pick<TimelineEntry, 'by' | 'time'>): string {
  return `${by ? ` by ${by}` : ''}${time ? ` at ${clock(time)}` : ''}`;
}

function clock(time: string): string {
  return `${time.slice(0, 19)}Z`;
}
