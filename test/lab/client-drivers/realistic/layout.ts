// Where the checked fields live in a realistic spec, and how to read and write them there.
import { FILE_VALUE, type Spec } from '../../guarded-cluster/history.ts';

/** A key, or the test that finds an element of a list. */
type Step = string | ((element: any) => boolean);

export interface Place {
  path: Step[];
  /** The path for `Specgate-Keep`. */
  keep?: string;
  /** What the spec holds for a write's id. */
  store(id: string): string | number;
  /** Undefined if no write has set the field. */
  load(stored: any, field: string): string | undefined;
  /** What a file has there until a write sets the field. By default, nothing. */
  initial?: string | number;
}

/** `a.b.Name=web.c` passes through the element of the list `b` that has that name, and `Env.TZ=` ends at a variable. */
function steps(path: string | string[]): Step[] {
  return (Array.isArray(path) ? path : path.split('.')).map((step) => {
    const [key, value] = step.split('=');
    if (value === undefined) return step;
    return value ? (element) => element[key] === value : (element) => element.startsWith(step);
  });
}

export function text(path: string | string[], keep?: string, prefix = '', initial?: string): Place {
  const load = (stored?: string) => (!stored || stored === initial ? undefined : stored.replace(prefix, ''));
  return { path: steps(path), keep, initial, load, store: (id) => prefix + id };
}

/** Up to 1 is a default, 2 is a file's own value, and the field's writes count up from 3. */
export function count(path: string, keep?: string, initial?: number): Place {
  return {
    path: steps(path),
    keep,
    initial,
    store: (id) => (id === FILE_VALUE ? 2 : 2 + Number(/\d+$/.exec(id)[0])),
    load: (stored, field) => (stored > 2 ? `${field}${stored - 2}` : Number(stored) === 2 ? FILE_VALUE : undefined),
  };
}

const child = (parent, step: Step) => (typeof step === 'string' ? parent?.[step] : parent?.find(step));

function put(root, path: Step[], value) {
  const parent = path.slice(0, -1).reduce((outer, step) => child(outer, step) ?? (outer[step as string] = {}), root);
  const last = path.at(-1);
  if (typeof last === 'string') {
    if (value === undefined) delete parent[last];
    else parent[last] = value;
    return;
  }
  const at = parent.findIndex(last);
  parent.splice(at < 0 ? parent.length : at, 1, ...(value === undefined ? [] : [value]));
}

/** The first path at which a stored spec lacks what a file says. Lists may be in any order, and a zero may be left out. */
function firstDifference(file, stored): string | undefined {
  if (typeof file !== 'object') return (file ? String(file) === String(stored) : !Number(stored ?? 0)) ? undefined : '';
  if (Array.isArray(file)) {
    const isStored = (element) => stored.some((each) => firstDifference(element, each) === undefined);
    return file.length === stored?.length && file.every(isStored) ? undefined : '';
  }
  for (const key in file) {
    const inner = firstDifference(file[key], stored?.[key]);
    if (inner !== undefined) return `.${key}${inner}`;
  }
  return undefined;
}

/** `template` gives a new copy of an object's file, before any write. */
export function layout(places: Record<string, Place>, template: (name: string) => any) {
  const entries = Object.entries(places);

  function edit(whole, spec: Spec) {
    for (const [field, { path, store, initial }] of entries)
      put(whole, path, spec[field] ? store(spec[field]) : initial);
    return whole;
  }

  function fieldsOf(whole): Spec {
    const values = entries.map(([field, { path, load }]) => [field, load(path.reduce(child, whole), field)]);
    return Object.fromEntries(values.filter(([, id]) => id !== undefined));
  }

  const file = (name: string, spec: Spec = {}) => edit(template(name), spec);

  /** No write changes the rest of the spec. Damage there shows as one more field, which the checker finds nobody wrote. */
  function read(name: string, stored): Spec {
    const spec = fieldsOf(stored);
    const damage = firstDifference(file(name, spec), stored);
    return damage === undefined ? spec : { ...spec, damaged: damage };
  }

  return { edit, fieldsOf, file, read };
}
