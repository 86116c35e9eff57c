// Readies a sparse job for the guard's merge. Where the rival changed something, the job is put in its stored form, so
// that the three sides compare. Everything else stays as sent, and gets its defaults from Nomad.
import { equal, field, isObject, type Json, type JsonObject } from '../../../json/value.ts';
import { type ListShape, memberShape, members, type Shape, type StructShape } from '../../../guard/shape.ts';
import { named } from '../job.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { equalsStored } from './equals-stored.ts';
import { BLOCKS } from './defaults.ts';
import { JOB } from './shapes.ts';
import { withCount } from './predict-stored.ts';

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

function fillValue(sides: Sides<Value>, name: string, shape: Shape): Value {
  const { sent, predicted, base, current } = sides;
  if (equal(base, current)) return sent;
  if (BLOCKS.has(name) && shape.type === 'struct' && [predicted, base, current].every(isObject)) {
    return fillFields(sides, shape) ?? sent;
  }
  const elements = shape.type === 'list' ? fillElements(sides, name, shape) : undefined;
  if (elements) return elements;
  if (equalsStored(predicted, base, name)) return base;
  return equalsStored(predicted, current, name) ? current : predicted;
}

function fillFields({ sent, predicted, base, current }: Sides<Value>, shape: StructShape): JsonObject | undefined {
  const [own, full, was, is] = [sent, predicted, base, current].map((side) => members(side, shape));
  if (!own || !full || !was || !is) return undefined;
  const filled = { ...(sent as JsonObject | null) };
  for (const [id, { name, value }] of new Map([...was, ...is])) {
    const old = was.get(id)?.value;
    const now = is.get(id)?.value;
    if (equal(old, now)) continue;
    const inner = { sent: own.get(id)?.value, predicted: full.get(id)?.value, base: old, current: now };
    filled[own.get(id)?.name ?? name] = fillValue(inner, id, memberShape(shape, id, value));
  }
  return filled;
}

function fillElements({ sent, predicted, base, current }: Sides<Value>, name: string, shape: ListShape): Value {
  const [full, was, is] = [predicted, base, current].map((side) => members(side, shape));
  // A file with no constraints has not deleted the list: Nomad fills it with those that services and signals imply.
  const elements = name === 'constraints' ? (sent ?? []) : sent;
  if (!full || !was || !is || !Array.isArray(elements)) return undefined;
  return [...full].map(([key, { value }], position) => {
    const own = elements[position] ?? null;
    // An element whose key comes from a default is given in its predicted form, so that the merge can match it.
    const inner = { sent: shape.key(own) === key ? own : value, predicted: value };
    const sides = { ...inner, base: was.get(key)?.value, current: is.get(key)?.value };
    return fillValue(sides, name, memberShape(shape, key, value)) ?? value;
  });
}
