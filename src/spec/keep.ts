// Fields that a caller does not own: gives a spec the live values there, and says where that changed it.
import { foldName, isObject, type Json } from '../json/value.ts';
import { isAbsent, same } from './compare.ts';
import { childPath } from './paths.ts';
import {
  inferShape,
  type ListShape,
  MAP,
  type Member,
  members,
  memberShape,
  orFallback,
  type Shape,
  struct,
} from './shape.ts';

type Value = Json | undefined;

/** A field by its name, or each entry of a map or keyed list whose key fits a pattern with `*`. */
export type Segment = { readonly field: string } | { readonly key: string };
export type Selector = readonly Segment[];

/** Where the walk stands. `changed` collects the paths of the result. */
interface Place {
  readonly shape: Shape;
  readonly path: string;
  readonly changed: string[];
}

/** Throws if `spec` has something else than a block, map or list on the way to a kept field. */
export function keepLive(selectors: readonly Selector[], spec: Json, live: Json, shape: Shape): Kept {
  const changed: string[] = [];
  let kept = spec;
  for (const selector of selectors) kept = keepValue(selector, kept, live, { shape, path: '', changed }) ?? null;
  return { spec: kept, paths: [...new Set(changed)] };
}

/** Returns `sent` itself if there is nothing to change. */
function keepValue([step, ...rest]: Selector, sent: Value, live: Value, place: Place): Value {
  const { shape } = place;
  if (!step) {
    if (!same(sent, live, shape)) place.changed.push(place.path);
    return isAbsent(sent) && isAbsent(live) ? sent : (live ?? undefined);
  }
  if (isAbsent(sent) && isAbsent(live)) return sent;
  const inside = shape.type === 'value' ? (shape.inside ?? inferShape(live ?? sent)) : shape;
  if ('field' in step) return keepField(step.field, rest, sent, live, place, inside);
  if (inside.type === 'list') return keepElements(step.key, rest, sent, live, { ...place, shape: inside });
  return keepEntries(step.key, sent, live, place);
}

function keepField(name: string, rest: Selector, sent: Value, live: Value, place: Place, inside: Shape): Value {
  const shape = inside.type === 'struct' ? inside : struct({});
  const id = foldName(name);
  // A block that is left out stands for its defaults. One that held only the kept field would set the others to zero.
  const [sentBlock, liveBlock] = [orFallback(sent, shape), orFallback(live, shape)];
  const own = membersOf(sentBlock, shape);
  const [mine, theirs] = [own.get(id), membersOf(liveBlock, shape).get(id)];
  const member = theirs ?? mine;
  if (!member) return sent;
  // A service has one mode and one runtime. If the caller chose another than the live one, there is nothing to keep.
  const isChoice = rest.length > 0 && 'field' in (rest[0] as Segment) && place.shape.type === 'value';
  const choseOther = isAbsent(mine?.value) && [...own.values()].some(({ value }) => isObject(value));
  if (isChoice && (choseOther || isAbsent(theirs?.value))) return sent;

  const child = { ...place, shape: memberShape(shape, id, member.value), path: childPath(place.path, shape, member) };
  const value = keepValue(rest, mine?.value, theirs?.value, child);
  return value === mine?.value ? sent : withMembers(sentBlock, liveBlock, [[mine?.name ?? member.name, value]]);
}

function keepEntries(pattern: string, sent: Value, live: Value, place: Place): Value {
  const [mine, theirs] = [membersOf(sent, MAP), membersOf(live, MAP)];
  const isKept = keyMatcher(pattern, [...theirs.values()]);
  const changes: [string, Value][] = [];
  for (const [key, member] of new Map([...mine, ...theirs])) {
    if (!isKept(member)) continue;
    const child = { ...place, shape: memberShape(MAP, key, member.value), path: childPath(place.path, MAP, member) };
    const value = keepValue([], mine.get(key)?.value, theirs.get(key)?.value, child);
    if (value !== mine.get(key)?.value) changes.push([key, value]);
  }
  return changes.length > 0 ? withMembers(sent, live, changes) : sent;
}

function keepElements(
  pattern: string,
  rest: Selector,
  sent: Value,
  live: Value,
  place: Place & { shape: ListShape },
): Value {
  const { shape } = place;
  const [mine, theirs] = [elementsOf(sent, shape), elementsOf(live, shape)];
  const isKept = keyMatcher(pattern, theirs);
  const find = (among: Member[], { name }: Member): Value => among.findLast((each) => each.name === name)?.value;
  const keep = (member: Member): Value => {
    const child = { ...place, shape: memberShape(shape, '', member.value), path: childPath(place.path, shape, member) };
    return keepValue(rest, find(mine, member), find(theirs, member), child);
  };

  if (rest.length > 0) {
    // An element that only the caller has is being created, and one that only the live spec has is being removed.
    const values = mine.map((each) => (isKept(each) && find(theirs, each) !== undefined ? keep(each) : each.value));
    return values.every((value, at) => value === mine[at]?.value) ? sent : (values as Json[]);
  }
  const matched = [...mine, ...theirs].filter(isKept);
  if (matched.length === 0) return sent;
  for (const member of matched) keep(member);
  // Each kept element takes its live position, since a new order restarts tasks.
  const values = mine.filter((each) => !isKept(each)).map(({ value }) => value);
  for (const [at, each] of theirs.entries()) if (isKept(each)) values.splice(at, 0, each.value);
  return values.length === 0 && isAbsent(live) ? undefined : values;
}

/** A copy with these members set or removed. A block that is left empty goes, if the live spec has none. */
function withMembers(sent: Value, live: Value, changes: readonly [string, Value][]): Value {
  const all = new Map([...Object.entries(isObject(sent) ? sent : {}), ...changes]);
  const entries = [...all].filter(([, value]) => value !== undefined);
  return entries.length === 0 && isAbsent(live) ? undefined : Object.fromEntries(entries);
}

function membersOf(value: Value, shape: Shape): Map<string, Member> {
  const found = members(value, shape);
  if (!found) throw new Error('a kept field lies in something that is not a block');
  return found;
}

/** Unlike `members`, this takes a repeated key, which Swarm accepts among variables. */
function elementsOf(value: Value, shape: ListShape): Member[] {
  if (isAbsent(value)) return [];
  if (!Array.isArray(value)) throw new Error('a kept field lies in something that is not a list');
  return value.map((element) => ({ name: shape.key(element) ?? '', value: element }));
}

/**
 * Letter case is ignored unless a live key fits as typed: `http_proxy` and `HTTP_PROXY` are two variables. Only the live
 * keys decide, so that a write and its base keep the same ones.
 */
function keyMatcher(pattern: string, live: readonly Member[]): (member: Member) => boolean {
  const fitsAsTyped = ({ name }: Member): boolean => fits(pattern, name);
  return live.some(fitsAsTyped) ? fitsAsTyped : ({ name }) => fits(pattern.toLowerCase(), name.toLowerCase());
}

/** Patterns come in headers too, so this avoids a regular expression, which could take very long on many stars. */
function fits(pattern: string, text: string): boolean {
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  if (last === undefined) return text === first;
  let at = first.length;
  for (const part of middle) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && at <= text.length - last.length;
}

export interface Kept {
  readonly spec: Json;
  /** Where the live value replaced another. */
  readonly paths: readonly string[];
}
