// The text of `specgate releases`.
import type { Entry } from '../../release/entry.ts';
import { describeNamespace } from '../../release/lock-wait.ts';
import { nameList } from '../../release/summary.ts';
import { subjectOf } from '../../release/verdicts.ts';
import { shellWord } from '../../shell-word.ts';
import { fieldLines } from './fields.ts';
import type { ReleasesView } from './releases-view.ts';

const SHORT_COMMIT = 8;
const MAX_NAMES = 4;

export function nameTable(names: readonly (Partial<Entry> & { readonly name: string })[]): string[] {
  const rows = names.map(({ name, namespace, revision, status, time, actor }) => [
    `${name}${describeNamespace(namespace)}`,
    String(revision ?? '-'),
    status ?? 'unreadable',
    clock(time),
    actor ?? '-',
  ]);
  return rows.length > 0 ? columns([['NAME', 'REVISION', 'STATUS', 'TIME', 'BY'], ...rows]) : [];
}

export function revisionTable(name: string, { entries, live, drift }: ReleasesView): string[] {
  const rows = entries.map((entry) => [
    String(entry.revision),
    clock(entry.time),
    entry.status,
    entry.actor ?? '-',
    entry.commit?.slice(0, SHORT_COMMIT) ?? '-',
    [nameList(entry.changed, MAX_NAMES) || 'nothing', ...notesOf(entry).map((note) => `(${note})`)].join(' '),
  ]);
  const newest = entries.at(-1);
  const where = describeNamespace(newest?.namespace);
  const drifted = drift.flatMap((each) =>
    each.isGone ? `  ${subjectOf(each)} is gone` : fieldLines(each).map(([, text]) => `  ${subjectOf(each)}: ${text}`),
  );
  // What an unfinished or failed release has changed is no drift, and leaves no revision wholly live.
  const isMixed = newest !== undefined && newest.status !== 'deployed' && newest.status !== 'undone';
  const state = isMixed
    ? `is the last that was deployed${drifted.length > 0 ? ', and the cluster now differs from it:' : '.'}`
    : `is live, ${drifted.length > 0 ? 'but the cluster has drifted from it:' : 'and the cluster has not drifted from it.'}`;
  return [
    ...columns([['REVISION', 'TIME', 'STATUS', 'BY', 'COMMIT', 'CHANGED'], ...rows]),
    '',
    ...(newest?.status === 'interrupted'
      ? [`Revision ${newest.revision} was interrupted. Finish it with: specgate recover ${shellWord(name)}`]
      : []),
    live === undefined ? `No stored revision${where} was deployed.` : `Revision ${live}${where} ${state}`,
    ...drifted,
  ];
}

export function describeEntry(name: string, entry: Entry): string[] {
  const { revision, status, time, actor, commit, cause, objects, namespace } = entry;
  const unchanged = objects.filter(({ action, cause: why }) => action === 'unchanged' && !why);
  const describe = (object: Entry['objects'][number]): string[] => [
    `${object.action.padEnd(10)}${subjectOf(object)}`,
    ...[
      ...fieldLines(object).map(([, text]) => text),
      ...(object.cause ? [`failed: ${object.cause}`] : []),
      ...(object.logs ?? []).map((line) => `| ${line}`),
      ...(object.problem ? [`not put back: ${object.problem}`] : []),
    ].map((line) => `            ${line}`),
  ];
  return [
    `Revision ${revision} of ${JSON.stringify(name)}${describeNamespace(namespace)}: ${[status, ...notesOf(entry)].join('; ')}`,
    `By ${actor} at ${clock(time)}${commit ? `, from commit ${commit}` : ''}`,
    ...(cause ? [`Cause: ${cause}`] : []),
    '',
    ...objects.filter((object) => !unchanged.includes(object)).flatMap(describe),
    ...(unchanged.length > 0 ? [`${unchanged.length} unchanged`] : []),
  ];
}

function notesOf({ rollbackTo, adoptedBy, recoveredBy }: Entry): string[] {
  const notes = [
    rollbackTo && `rollback to ${rollbackTo}`,
    adoptedBy && `taken over by ${adoptedBy}`,
    recoveredBy && `recovered by ${recoveredBy}`,
  ];
  return notes.filter((note) => typeof note === 'string');
}

export function clock(time: string | undefined): string {
  return time ? `${time.slice(0, 19)}Z` : '-';
}

/** One line for each row. A column that is empty throughout takes no room. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0]?.map((_cell, at) => Math.max(...rows.map((row) => row[at]?.length ?? 0))) ?? [];
  return rows.map((row) =>
    row
      .flatMap((cell, at) => (widths[at] ? cell.padEnd(widths[at]) : []))
      .join('  ')
      .trimEnd(),
  );
}
