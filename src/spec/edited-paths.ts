// The fields that a write changes, for its record.
import { same } from './compare.ts';
import { childPath } from './paths.ts';
import { memberShape, membersBeside, type Shape } from './shape.ts';
import { equal, type Json } from '../json/value.ts';

/** Unlike the guard's `changedPaths`, this sees past what clients alter in passing, such as the order of a keyed list. */
export function editedPaths(before: Json | undefined, after: Json | undefined, shape: Shape, path = ''): string[] {
  if (same(before, after, shape)) return [];
  const inside = (shape.type === 'value' && shape.inside) || shape;
  const [old, now] = [membersBeside(before, after, inside), membersBeside(after, before, inside)];
  if (!old || !now) return [path];
  const paths: string[] = [];
  for (const [id, member] of new Map([...old, ...now])) {
    const [was, is] = [old.get(id)?.value, now.get(id)?.value];
    if (equal(was, is)) continue;
    const child = childPath(path, inside, member);
    for (const found of editedPaths(was, is, memberShape(inside, id, member.value), child)) paths.push(found);
  }
  return paths.length > 0 ? paths : [path];
}
