// The fields that a write changes, for its record.
import { same } from '../../guard/compare.ts';
import { childPath } from '../../guard/paths.ts';
import { memberShape, members, type Shape } from '../../guard/shape.ts';
import type { Json } from '../../json/value.ts';

/** Unlike the guard's `changedPaths`, this sees past what clients alter in passing, such as the order of a keyed list. */
export function editedPaths(before: Json | undefined, after: Json | undefined, shape: Shape, path = ''): string[] {
  if (same(before, after, shape)) return [];
  const inside = (shape.type === 'value' && shape.inside) || shape;
  const [old, now] = [members(before, inside), members(after, inside)];
  if (!old || !now) return [path];
  const paths = [...new Map([...old, ...now])].flatMap(([id, member]) =>
    editedPaths(
      old.get(id)?.value,
      now.get(id)?.value,
      memberShape(inside, id, member.value),
      childPath(path, inside, member),
    ),
  );
  return paths.length > 0 ? paths : [path];
}
