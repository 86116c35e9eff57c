// Whether a predicted part of a job says the same as a stored one, which spells out every zero.
import { isAbsent } from '../../../spec/compare.ts';
import { equal, isObject, type Json, type JsonObject, own } from '../../../json/value.ts';
import { memberShape, members, type Shape, struct } from '../../../spec/shape.ts';
import { BLOCKS, MAPS_OF_BLOCKS } from './defaults.ts';

type Value = Json | undefined;

const STRUCT = struct({});
/** For these fields zero differs from absent: a template's owner is root at zero, and the agent's user if left out. */
const ZERO_COUNTS = new Set(['uid', 'gid', 'maxconnections', 'maxpendingrequests', 'maxconcurrentrequests']);
/** Blocks that say nothing by being there. Nomad makes the first two to hold the path of an exposed check. */
const EMPTY_IS_ABSENT = new Set(['proxy', 'expose', 'meshgateway']);

/** `name` is the folded name of the field, in a block whose defaults are known, that holds the two values. */
export function equalsStored(predicted: Value, stored: Value, name: string): boolean {
  if (equal(predicted, stored)) return true;
  const entry = MAPS_OF_BLOCKS.get(name);
  if (entry && isObject(predicted) && isObject(stored)) return entriesEqualStored(predicted, stored, entry);
  if (EMPTY_IS_ABSENT.has(name) && isAbsent(predicted) !== isAbsent(stored) && isObject(predicted ?? stored)) {
    return equalsStored(predicted ?? {}, stored ?? {}, name);
  }
  if (BLOCKS.has(name) && isObject(predicted) && isObject(stored)) return blockEqualsStored(predicted, stored);
  if (BLOCKS.has(name) && Array.isArray(predicted) && Array.isArray(stored)) {
    return (
      predicted.length === stored.length && predicted.every((element, i) => equalsStored(element, stored[i], name))
    );
  }
  const isZero = (value: Value): boolean => isEmpty(value) || (!value && !ZERO_COUNTS.has(name));
  // A block that is there, however empty, is not one that is absent.
  return isZero(predicted) && isZero(stored) && !(BLOCKS.has(name) && (isObject(predicted) || isObject(stored)));
}

/** The predicted value, with each part that says the same as the stored one replaced by that. */
export function spelledAsStored(predicted: Value, stored: Value, name: string, shape: Shape): Value {
  if (equalsStored(predicted, stored, name)) return stored;
  const inside = (shape.type === 'value' && shape.inside) || shape;
  const [wanted, kept] = [members(predicted, inside), members(stored, inside)];
  if (!BLOCKS.has(name) || !wanted || !kept) return predicted;
  if (inside.type === 'list') {
    return [...wanted].map(
      ([key, { value }]) => spelledAsStored(value, kept.get(key)?.value, name, memberShape(inside, key, value)) ?? null,
    );
  }
  if (!isObject(predicted) || !isObject(stored)) return predicted;
  const spelled: JsonObject = {};
  for (const [id, member] of new Map([...wanted, ...kept])) {
    const [value, old] = [wanted.get(id)?.value, kept.get(id)?.value];
    spelled[member.name] = spelledAsStored(value, old, id, memberShape(inside, id, value ?? old));
  }
  return spelled;
}

function blockEqualsStored(predicted: JsonObject, stored: JsonObject): boolean {
  const left = members(predicted, STRUCT);
  const right = members(stored, STRUCT);
  if (!left || !right) return false;
  const ids = new Set([...left.keys(), ...right.keys()]);
  return [...ids].every((id) => equalsStored(left.get(id)?.value, right.get(id)?.value, id));
}

function entriesEqualStored(predicted: JsonObject, stored: JsonObject, name: string): boolean {
  const keys = new Set([...Object.keys(predicted), ...Object.keys(stored)]);
  return [...keys].every((key) => equalsStored(own(predicted, key), own(stored, key), name));
}

function isEmpty(value: Value): boolean {
  return isAbsent(value) || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
}
