// Gives a spec the stored spelling of every part that it does not change: the order of keyed lists, and defaults.
import type { Json } from '../json/value.ts';
import { isAbsent, same } from './compare.ts';
import { memberShape, members, type Shape } from './shape.ts';

/** Says the same as `sent`. The elements that `sent` adds to a list go last. */
export function preserveStoredForm(sent: Json | undefined, stored: Json | undefined, shape: Shape): Json | undefined {
  if (same(sent, stored, shape)) return stored;
  const [asked, held] = [members(sent, shape), members(stored, shape)];
  if (isAbsent(sent) || isAbsent(stored) || !asked || !held) return sent;
  const entries = [...new Map([...held, ...asked])].flatMap(([id, member]): [string, Json][] => {
    const value = preserveStoredForm(asked.get(id)?.value, held.get(id)?.value, memberShape(shape, id, member.value));
    return value === undefined ? [] : [[member.name, value]];
  });
  return shape.type === 'list' ? entries.map(([, value]) => value) : Object.fromEntries(entries);
}
