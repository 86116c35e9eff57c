// Field paths as they are shown to people. Users choose map keys, so a path is made safe for a header or a log line.
import type { Member, Shape } from './shape.ts';

const MAX_SEGMENT_LENGTH = 80;
const MAX_PATHS_SHOWN = 20;

export function childPath(parent: string, shape: Shape, member: Member): string {
  const name = shape.type === 'list' ? shape.label?.(member.value) : member.name;
  if (name === undefined) return parent;
  const short = name.length > MAX_SEGMENT_LENGTH ? `${name.slice(0, MAX_SEGMENT_LENGTH)}...` : name;
  const segment = /^[\w./-]+$/.test(short) ? short : JSON.stringify(short).replace(/[^ -~]/g, escapeCodeUnit);
  return parent === '' ? segment : `${parent}.${segment}`;
}

/** Each path once, and no more of them than fit on a line. */
export function shortlist(paths: readonly string[]): string[] {
  const distinct = [...new Set(paths)].map((path) => path || '(the whole spec)');
  const hidden = distinct.length - MAX_PATHS_SHOWN;
  return hidden > 0 ? [...distinct.slice(0, MAX_PATHS_SHOWN), `and ${hidden} more`] : distinct;
}

/** What follows the upstream's own words in a conflict. */
export function conflictNote(paths: readonly string[]): string {
  return `(specgate: changed since it was read: ${paths.join(', ')})`;
}

/** The warning in the reply to a merged write. */
export function mergeNote(paths: readonly string[]): string {
  const kept = paths.length > 0 ? `, keeping its changes to ${paths.join(', ')}` : '';
  return `specgate: merged this update with a concurrent one${kept}`;
}

function escapeCodeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
