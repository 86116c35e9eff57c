// Readies a sparse job for the guard's merge. Where the rival changed something, the job is put in its stored form, so
// that the three sides compare. Everything else stays as sent, and gets its defaults from Nomad.
import { equal, field, foldName, isObject, type Json, type JsonObject, own } from '../../../json/value.ts';
import { type ListShape, memberShape, members, type Shape, type StructShape } from '../../../spec/shape.ts';
import { named } from '../../../clusters/nomad/job.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { equalsStored } from './equals-stored.ts';
import { BLOCKS, MAPS_OF_BLOCKS } from './defaults.ts';
import { JOB } from '../../../clusters/nomad/shapes.ts';
import { withCount, withoutCheckRestart } from './predict-stored.ts';

type Value = Json | undefined;

export interface Sides<T = JsonObject> {
  readonly sent: T;
  /** What Nomad would store for `sent`. */
  readonly predicted: T;
  readonly base: T;
  readonly current: T;
}

export function fillSparse(sides: Sides): Json {
  return fillValue({ ...sides, sent: withInheritedSpelledOut(sides) }, 'job', JOB) ?? null;
}

/**
 * A stored job with empty lists and maps where it has null. The merge takes null for a deleted block, and so would not
 * let one side remove the last element while the other adds one.
 */
export function withEmptyCollections(block: JsonObject, shape: Shape = JOB): JsonObject {
  if (shape.type !== 'struct') return block;
  const entries = Object.entries(block).map(([name, value]): [string, Value] => {
    const inner = shape.fields.get(foldName(name));
    if (inner?.type === 'map') return [name, value ?? {}];
    if (inner?.type !== 'list') return [name, value];
    const { element } = inner;
    if (!element || !Array.isArray(value)) return [name, value ?? []];
    return [name, value.map((each) => (isObject(each) ? withEmptyCollections(each, element) : each))];
  });
  return Object.fromEntries(entries);
}

/** Spells out what would otherwise be inherited from a value that the rival changed. */
function withInheritedSpelledOut({ sent, predicted, base, current }: Sides): JsonObject {
  const [wanted, was, is] = [predicted, base, current].map((job) => named(job, 'TaskGroups'));
  return mapField(sent, 'TaskGroups', (sparse) => {
    const [full, old, now] = [wanted, was, is].map((groups) => groups?.get(field(sparse, 'Name')));
    let group = equal(old, now) ? sparse : withCount(sparse);
    if (!equal(base.Update, current.Update)) group = withFields(group, { Update: field(full, 'Update') });
    if (equal(old?.RestartPolicy, now?.RestartPolicy)) return group;
    return mapField(group, 'Tasks', (task) => {
      const name = field(task, 'Name');
      // A task that the client adds takes the merged policy.
      const RestartPolicy = named(old, 'Tasks').has(name) && field(named(full, 'Tasks').get(name), 'RestartPolicy');
      return RestartPolicy ? withFields(task, { RestartPolicy }) : task;
    });
  });
}

/** If the rival's checks take the place of the client's, they must not inherit the client's `check_restart`. */
function withChecksSpelledOut(sides: Sides<Value>): Sides<Value> {
  const { sent, base, current } = sides;
  const isKept = equal(field(base, 'Checks'), field(current, 'Checks'));
  // fillFields then gives the checks in their predicted form, which has the client's `check_restart` in each.
  return isKept || !isObject(sent) ? sides : { ...sides, sent: withoutCheckRestart(sent) };
}

function fillValue(sides: Sides<Value>, name: string, shape: Shape): Value {
  const { sent, predicted, base, current } = sides;
  if (equal(base, current)) return sent;
  if (BLOCKS.has(name) && shape.type === 'struct' && [predicted, base, current].every(isObject)) {
    return fillFields(name === 'services' ? withChecksSpelledOut(sides) : sides, shape) ?? sent;
  }
  const elements = shape.type === 'list' ? fillElements(sides, name, shape) : undefined;
  if (elements) return elements;
  if (equalsStored(predicted, base, name)) return base;
  if (equalsStored(predicted, current, name)) return current;
  return shape.type === 'map' ? fillEntries(sides, name) : predicted;
}

function fillEntries({ predicted, base, current }: Sides<Value>, name: string): Value {
  const block = MAPS_OF_BLOCKS.get(name);
  if (!block || !isObject(predicted)) return predicted ?? {};
  const entries = Object.entries(predicted).map(([key, value]): [string, Value] => {
    const [was, is] = [base, current].map((side) => (isObject(side) ? own(side, key) : undefined));
    return [key, [was, is].find((stored) => equalsStored(value, stored, block)) ?? value];
  });
  return Object.fromEntries(entries);
}

function fillFields({ sent, predicted, base, current }: Sides<Value>, shape: StructShape): JsonObject | undefined {
  const [given, full, was, is] = [sent, predicted, base, current].map((side) => members(side, shape));
  if (!given || !full || !was || !is) return undefined;
  const filled = { ...(sent as JsonObject | null) };
  for (const [id, { name, value }] of new Map([...was, ...is])) {
    const old = was.get(id)?.value;
    const now = is.get(id)?.value;
    if (equal(old, now)) continue;
    const inner = { sent: given.get(id)?.value, predicted: full.get(id)?.value, base: old, current: now };
    filled[given.get(id)?.name ?? name] = fillValue(inner, id, memberShape(shape, id, value));
  }
  return filled;
}

function fillElements({ sent, predicted, base, current }: Sides<Value>, name: string, shape: ListShape): Value {
  const [full, was, is] = [predicted, base, current].map((side) => members(side, shape));
  const elements = sent ?? [];
  if (!full || !was || !is || !Array.isArray(elements)) return undefined;
  return [...full].map(([key, { value }], position) => {
    const given = elements[position] ?? null;
    // An element whose key comes from a default is given in its predicted form, so that the merge can match it.
    const inner = { sent: shape.key(given) === key ? given : value, predicted: value };
    const sides = { ...inner, base: was.get(key)?.value, current: is.get(key)?.value };
    return fillValue(sides, name, memberShape(shape, key, value)) ?? value;
  });
}
