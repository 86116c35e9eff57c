// Field paths as they are shown to people. Users choose map keys, so a path is made safe for a header or a log line.
import type { Member, Shape } from './shape.ts';

const MAX_SEGMENT_LENGTH = 80;
const MAX_PATHS_SHOWN = 20;
const NAME = /^\w[\w.-]*$/;

export function childPath(parent: string, shape: Shape, member: Member): string {
  if (shape.type !== 'list') return step(parent, member.name);
  const key = shape.label?.(member.value);
  if (shape.element?.type === 'struct') return elementPath(parent, key);
  return isName(key) ? step(parent, key) : parent;
}

/** The path of a list's element whose fields are named in turn. A `*` stands for a key that may not show. */
export function elementPath(list: string, key: string | undefined): string {
  return isName(key) ? step(list, key) : `${list}.*`;
}

function step(parent: string, name: string): string {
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
export function conflictNote(paths: readonly string[], reason?: string, rivals?: string): string {
  const note = `(specgate: ${reason ?? `changed since it was read: ${paths.join(', ')}`})`;
  return rivals ? `${note} (${rivals})` : note;
}

/** The warning in the reply to a merged write. */
export function mergeNote(paths: readonly string[]): string {
  const kept = paths.length > 0 ? `, keeping its changes to ${paths.join(', ')}` : '';
  return `specgate: merged this update with a concurrent one${kept}`;
}

/** The warning in the reply to a write that carried live values in place of its caller's. */
export function keptNote(paths: readonly string[] = []): string | undefined {
  return paths.length > 0 ? `specgate: kept the live value of ${shortlist(paths).join(', ')}` : undefined;
}

/** A list's key is cut from its element, so one that does not look like a name may be part of a URL or a token. */
function isName(key: string | undefined): key is string {
  return key !== undefined && key.length <= MAX_SEGMENT_LENGTH && NAME.test(key);
}

function escapeCodeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
