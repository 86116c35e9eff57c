// Makes changed copies of JSON objects whose field names may be in any letter case, as Go's decoder allows.
import { field, isObject, type Json, type JsonObject, spellingIn } from './value.ts';

/** Sets fields, under the spelling that they already have. */
export function withFields(object: JsonObject, fields: JsonObject): JsonObject {
  const copy = { ...object };
  for (const [name, value] of Object.entries(fields)) {
    const spelled = spellingIn(object, name);
    if (spelled !== undefined || value !== undefined) copy[spelled ?? name] = value;
  }
  return copy;
}

/** Changes the block in a field, or each of a list of blocks. */
export function mapField(
  object: JsonObject,
  name: string,
  change: (block: JsonObject, position: number) => JsonObject,
): JsonObject {
  const value = field(object, name);
  if (typeof value !== 'object' || value === null) return object;
  const each = (block: Json, position: number): Json => (isObject(block) ? change(block, position) : block);
  return withFields(object, { [name]: Array.isArray(value) ? value.map(each) : each(value, 0) });
}

/** A copy without these exact names. A field that is spelled in another case stays, and so counts as a difference. */
export function without(object: JsonObject, names: ReadonlySet<string>): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([name]) => !names.has(name)));
}
