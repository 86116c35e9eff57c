// Paths as people type them in `--keep` and Specgate-Keep, checked against the fields that a spec can have.
import { distance } from 'fastest-levenshtein';
import type { Selector } from '../../spec/keep.ts';
import { unlessThrown } from '../../unless-thrown.ts';

const MAX_PATHS = 64;
const MAX_PATH_LENGTH = 256;
/** In a template: the name of a task group, task or service. */
const NAME = '<name>';
/** At the end of a template: a key that users choose, which may hold dots. */
const KEY = '<key>';
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
/** A space ends a path, unless it is in quotes or beside a dot. Otherwise `Labels.a image` would pass for one label. */
const PATH = new RegExp(String.raw`(?:${QUOTED}|\s{0,8}\.\s{0,8}|[^,\s])+`, 'g');
const SEGMENT = new RegExp(String.raw`(?:^|\.)((?:${QUOTED}|[^.])*)`, 'g');

/** A field as each API spells it, such as `Labels.<key>` and `annotations.labels.<key>`. */
export type Field = readonly string[];

export interface Catalogue {
  readonly fields: readonly Field[];
  /** Short names, with the paths that each stands for. */
  readonly aliases: Readonly<Record<string, readonly string[]>>;
}

/** The paths in a list with commas or spaces. Throws an Error that says what to type if one can match nothing in any catalogue. */
export function parseKeep(text: string, catalogues: readonly Catalogue[]): string[] {
  const paths = (text.match(PATH) ?? []).map((path) => path.trim()).filter(Boolean);
  if (paths.length === 1 && paths[0]?.toLowerCase() === 'none') return [];
  if (paths.length === 0) throw new Error('give a path such as replicas or image, or none');
  if (paths.length > MAX_PATHS) throw new Error(`give at most ${MAX_PATHS} paths`);
  for (const path of paths) {
    if (path.length > MAX_PATH_LENGTH) throw new Error(`a path has at most ${MAX_PATH_LENGTH} characters`);
    if (catalogues.some((catalogue) => selectorsFor([path], catalogue).length > 0)) continue;
    throw new Error(`no spec has a field ${JSON.stringify(path)}. The nearest is ${nearest(path, catalogues)}`);
  }
  return paths;
}

/** What the paths select in one catalogue. They may be in any API's spelling, and the result is in that of `api`. */
export function selectorsFor(paths: readonly string[], { fields, aliases }: Catalogue, api = 0): Selector[] {
  const expand = (path: string): readonly string[] =>
    Object.hasOwn(aliases, path.toLowerCase()) ? (aliases[path.toLowerCase()] ?? []) : [path];
  return paths.flatMap(expand).flatMap((path) => {
    const typed = segments(path);
    if (typed.includes('')) return [];
    return fields.flatMap((spellings) => {
      const keys = spellings.map((template) => match(template.split('.'), typed)).find(Boolean);
      return keys ? [toSelector(spellings[api] ?? '', keys)] : [];
    });
  });
}

/** A block and the fields in it. `inner` holds their paths, parted by spaces. */
export function block(path: string, inner: string): string[] {
  return [
    path,
    ...inner
      .split(/\s+/)
      .filter(Boolean)
      .map((name) => `${path}.${name}`),
  ];
}

function segments(path: string): string[] {
  return [...path.matchAll(SEGMENT)].map(([, segment = '']) => unquote(segment.trim()));
}

function unquote(segment: string): string {
  return segment.startsWith('"') ? (unlessThrown(() => JSON.parse(segment) as string) ?? '') : segment;
}

/** What was typed for each name and key in the template, or undefined if the path is another. */
function match([part, ...template]: string[], typed: string[]): string[] | undefined {
  const [first] = typed;
  if (part === undefined || first === undefined) return part === first ? [] : undefined;
  if (part === KEY) return [typed.join('.')];
  if (part !== NAME)
    return first === '*' || first.toLowerCase() === part.toLowerCase() ? match(template, typed.slice(1)) : undefined;
  // A name may hold dots, but only where a field follows it: a mistyped field must not pass for the end of a name.
  const longest = template.length > 0 ? typed.length - 1 : 1;
  for (let length = 1; length <= longest; length++) {
    if (length > 1 && /^(\*|tasks|services)$/i.test(typed[length - 1] ?? '')) break;
    const keys = match(template, typed.slice(length));
    if (keys) return [typed.slice(0, length).join('.'), ...keys];
  }
  return undefined;
}

function toSelector(template: string, keys: readonly string[]): Selector {
  const left = [...keys];
  return template
    .split('.')
    .map((part) => (part === NAME || part === KEY ? { key: left.shift() ?? '*' } : { field: part }));
}

/** People leave out the start of a path, or add a `Spec.` to it, so the ends of paths are compared too. */
function nearest(path: string, catalogues: readonly Catalogue[]): string {
  const typed = segments(path);
  const templates = catalogues.flatMap(({ aliases, fields }) => [
    ...Object.keys(aliases),
    ...fields.flat(),
    ...Object.values(aliases).flatMap((paths) => paths.map((each) => each.replaceAll('*', NAME))),
  ]);
  const withStart = templates.filter((each) => each.toLowerCase().startsWith(`${typed[0]?.toLowerCase()}.`));
  const hasStart = withStart.length > 0;
  const readings = hasStart ? [typed] : [typed, typed.slice(1)];
  let best = { path: '', cost: Infinity };
  for (const [dropped, words] of readings.filter(({ length }) => length > 0).entries()) {
    for (const template of (hasStart ? withStart : templates).map((each) => each.split('.'))) {
      for (const [start, part] of template.entries()) {
        if (part === NAME || part === KEY || (hasStart && start > 0)) continue;
        const filled = template.map((each, at) => {
          if (each === KEY) return words.slice(at - start).join('.') || '*';
          return each === NAME ? (at > start && words[at - start]) || '*' : each;
        });
        const ending = filled.slice(start).join('.').toLowerCase();
        // The last word names the field, so it counts for more than the way there. Any word would pass for a key.
        const field = template.at(-1) ?? '';
        const last = field === KEY ? 4 : 2 * distance(words.at(-1)?.toLowerCase() ?? '', field.toLowerCase());
        const cost = distance(words.join('.').toLowerCase(), ending) + last + 2.5 * dropped + start / 100;
        if (cost < best.cost) best = { path: filled.join('.'), cost };
      }
    }
  }
  return best.path.replace(/[^ -~]/g, '?');
}
