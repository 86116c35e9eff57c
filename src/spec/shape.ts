// How a front describes the spec of one kind: which parts are maps, keyed lists, counters or single values.
import { equal, foldName, isObject, type Json, type JsonObject, own } from '../json/value.ts';

export type Shape = StructShape | MapShape | ListShape | ValueShape | CounterShape;

/** Named fields, matched in any letter case. An object that no shape describes is one of these. */
export interface StructShape {
  readonly type: 'struct';
  readonly fields: ReadonlyMap<string, Shape>;
  /** Leaving it out means the same as giving it empty. Otherwise, whoever creates it chooses every field in it. */
  readonly emptyIsAbsent: boolean;
  /** The block of defaults that leaving it out stands for. */
  readonly fallback?: Json;
  /** Set on a whole spec that clients rewrite in passing: a rival's write that says the same as the base is no change. */
  readonly comparedByMeaning?: boolean;
}

/** Keys that users choose, matched exactly. Each entry is one value. */
export interface MapShape {
  readonly type: 'map';
}

/** A list whose elements have a key. A list that no shape describes is one value. */
export interface ListShape {
  readonly type: 'list';
  readonly key: (element: Json) => string | undefined;
  /**
   * What to call an element in a path, which shows it only if it looks like a name. Without it the path ends at the
   * list, since most keys are spec values.
   */
  readonly label?: (element: Json) => string | undefined;
  /** An element is one value, unless a struct describes it: then it is a container whose fields merge. */
  readonly element?: Shape;
}

/** One value, however much it holds: a oneof, a command line. */
export interface ValueShape {
  readonly type: 'value';
  /** Removes what clients alter in passing. */
  readonly normalize?: (value: Json) => Json;
  /** What leaving it out stands for. */
  readonly fallback?: Json;
  /** Describes the inside, for comparing and for naming paths. It is still taken whole or not at all. */
  readonly inside?: Shape;
}

/** A request made by raising a number. */
export interface CounterShape {
  readonly type: 'counter';
}

export function struct(
  fields: Record<string, Shape>,
  options: Partial<Omit<StructShape, 'type' | 'fields'>> = {},
): StructShape {
  const folded = Object.entries(fields).map(([name, shape]): [string, Shape] => [foldName(name), shape]);
  return { type: 'struct', fields: new Map(folded), emptyIsAbsent: false, ...options };
}

export function list(key: ListShape['key'], rest: Pick<ListShape, 'label' | 'element'> = {}): ListShape {
  return { type: 'list', key, ...rest };
}

export function oneValue(rest: Omit<ValueShape, 'type'> = {}): ValueShape {
  return { type: 'value', ...rest };
}

export const MAP: MapShape = { type: 'map' };
export const COUNTER: CounterShape = { type: 'counter' };
/** A list of strings whose order means nothing. */
export const SET: ListShape = list((element) => (typeof element === 'string' ? element : undefined));

const ANY_STRUCT = struct({});
const ANY_VALUE = oneValue();

/** The shape of a value that the front's table does not mention. */
export function inferShape(value: Json | undefined): Shape {
  return isObject(value) ? ANY_STRUCT : ANY_VALUE;
}

/** A child of a struct, map or keyed list. `name` is its spelling in an object, or its key in a list. */
export interface Member {
  readonly name: string;
  readonly value: Json;
}
export type Members = Map<string, Member>;

/** The children by their identity, or undefined where they have none: a wrong type, a repeated or missing key. */
export function members(value: Json | undefined, shape: Shape): Members | undefined {
  if (shape.type === 'value' || shape.type === 'counter') return undefined;
  const found: Members = new Map();
  if (value === undefined || value === null) return found;
  if (shape.type === 'list') {
    if (!Array.isArray(value)) return undefined;
    for (const element of value) {
      const name = shape.key(element);
      if (name === undefined || found.has(name)) return undefined;
      found.set(name, { name, value: element });
    }
    return found;
  }
  if (!isObject(value)) return undefined;
  for (const name of Object.keys(value)) {
    const id = shape.type === 'struct' ? foldName(name) : name;
    if (found.has(id)) return undefined;
    found.set(id, { name, value: value[name] ?? null });
  }
  return found;
}

/** As `members`, but a map leaves out the entries that `other` has too. Most of a large map is the same on both sides. */
export function membersBeside(value: Json | undefined, other: Json | undefined, shape: Shape): Members | undefined {
  return shape.type === 'map' && isObject(value) && isObject(other) ? unlike(value, other) : members(value, shape);
}

function unlike(map: JsonObject, other: JsonObject): Members {
  const found: Members = new Map();
  for (const name of Object.keys(map)) {
    const value = map[name] ?? null;
    if (!equal(value, own(other, name))) found.set(name, { name, value });
  }
  return found;
}

export function memberShape(parent: Shape, id: string, sample: Json | undefined): Shape {
  if (parent.type === 'struct') return parent.fields.get(id) ?? inferShape(sample);
  return (parent.type === 'list' && parent.element) || ANY_VALUE;
}

/** Whether leaving the value out says the same as giving it with no members. */
export function emptyIsAbsent(shape: Shape): boolean {
  return shape.type === 'struct' ? shape.emptyIsAbsent : shape.type === 'map' || shape.type === 'list';
}

/** The value, or the block of defaults that it stands for if it was left out. */
export function orFallback(value: Json | undefined, shape: Shape): Json | undefined {
  return value ?? (shape.type === 'struct' ? shape.fallback : undefined);
}
