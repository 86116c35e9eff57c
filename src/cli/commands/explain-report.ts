// The text of `specgate explain`: first what went wrong, then the timeline, then where things stand.
import type { Difference, Entry, Explanation, Subject } from '../../fronts/explanation.ts';

const MAX_ROWS = 12;
const MAX_PATHS = 4;

export function report(subject: Subject, objects: readonly Explanation[], gaps: readonly string[]): string[] {
  const troubled = objects.filter((object) => problemsOf(object).length > 0);
  const names = troubled.map(({ name }) => name).join(', ');
  const heading = `stack ${subject.name}: ${names ? `problems in ${names}` : 'no problem found'}`;
  const notes = [...new Set([...objects.flatMap((object) => object.gaps), ...gaps])];
  const sections = [
    subject.kind === 'stack' ? [heading] : [],
    ...[...new Set([...troubled, ...objects])].map(section),
    notes.map((note) => `Note: ${note}`),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])).slice(1);
}

/** Oldest first: a failed rollout that no edit has followed, and each caller's last write if it was refused. */
export function problemsOf({ timeline }: Explanation): string[] {
  return timeline.flatMap((entry, at) => {
    const later = timeline.slice(at + 1);
    const fields = describeFields(entry);
    const what = `the ${entry.kind}${byline(entry)}${fields && ` (${fields})`}`;
    if (entry.refusal)
      return later.some(({ by, kind }) => by === entry.by && (kind === entry.kind || entry.kind === 'plan'))
        ? []
        : `${what} ${describeRefusal(entry.refusal)}`;
    const isReplaced = later.some(({ kind, refusal }) => !refusal && (kind === 'edit' || kind === 'create'));
    return entry.failure && !isReplaced ? `${what} did not roll out: ${entry.failure}` : [];
  });
}

function section(object: Explanation): string[] {
  const { kind, name, namespace, rollout, rollback, terraform } = object;
  const problems = problemsOf(object);
  const restores = describeFields(rollback) || 'no field would change';
  return [
    `${kind} ${name}${namespace ? ` in namespace ${namespace}` : ''}${problems.length > 0 ? '' : ': no problem found'}`,
    ...problems.map((problem) => `  PROBLEM    ${problem}`),
    '',
    ...table(object.timeline),
    '',
    `  Rollout    ${rollout.state === 'none' ? 'none under way' : rollout.state}: ${rollout.detail}`,
    `  Rollback   ${rollback.command ? `\`${rollback.command}\` restores ${rollback.detail}: ${restores}` : rollback.detail}`,
    ...(terraform ? [`  Terraform  ${terraform.detail}`] : []),
  ];
}

function table(timeline: readonly Entry[]): string[] {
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
function foldScales(timeline: readonly Entry[]): Entry[] {
  const isPlainScale = (entry?: Entry): boolean => entry?.kind === 'scale' && !entry.refusal && !entry.failure;
  const rows: Entry[] = [];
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

type Refusal = NonNullable<Entry['refusal']>;

function fateOf({ status }: Refusal): string {
  if (status === 'unknown') return 'may or may not have been applied';
  return status === 'failed' ? 'failed' : 'was refused';
}

function describeRefusal(refusal: Refusal): string {
  const { outcome, status, paths, rivals } = refusal;
  const who = rivals.map(byline).join(' and');
  if (outcome === 'index-moved') return `found that the job's index had been moved${who}`;
  if (paths.length > 0) return `${fateOf(refusal)}: ${describeFields({ changed: paths })} had been changed${who}`;
  return `${fateOf(refusal)} (${outcome === 'forwarded' ? status : outcome})${who && `, after a change${who}`}`;
}

function describeFields({ changed = [], values = [] }: Difference): string {
  const shown = changed.slice(0, MAX_PATHS).map((path) => {
    const value = values.find((each) => each.path === path);
    return value ? `${path} ${shortDigest(value.from)} -> ${shortDigest(value.to)}` : path;
  });
  return `${shown.join(', ')}${changed.length > MAX_PATHS ? ' and more' : ''}`;
}

function shortDigest(image: string): string {
  return image.replace(/(@sha256:\w{12})\w+$/, '$1');
}

function byline({ by, time }: Pick<Entry, 'by' | 'time'>): string {
  return `${by ? ` by ${by}` : ''}${time ? ` at ${clock(time)}` : ''}`;
}

function clock(time: string): string {
  return `${time.slice(0, 19)}Z`;
}
