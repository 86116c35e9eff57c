// Two ways to compare specs: exactly, to name what changed, and by meaning, to see past what clients alter in passing.
import { equal, type Json } from '../json/value.ts';
import { childPath } from './paths.ts';
import { emptyIsAbsent, inferShape, type Member, memberShape, membersBeside, orFallback, type Shape } from './shape.ts';

/** The paths at which two specs differ. Empty only if they are exactly equal. */
export function changedPaths(before: Json | undefined, after: Json | undefined, shape: Shape, path = ''): string[] {
  if (equal(before, after)) return [];
  if (shape.type === 'value' && shape.inside) return changedPaths(before, after, shape.inside, path);
  const old = membersBeside(before, after, shape);
  const now = membersBeside(after, before, shape);
  if (!old || !now) return [path];
  const paths: string[] = [];
  const visit = (id: string, member: Member): void => {
    const was = old.get(id)?.value;
    const is = now.get(id)?.value;
    if (equal(was, is)) return;
    for (const found of changedPaths(was, is, memberShape(shape, id, is ?? was), childPath(path, shape, member)))
      paths.push(found);
  };
  for (const [id, member] of now) visit(id, member);
  for (const [id, member] of old) if (!now.has(id)) visit(id, member);
  // What is left is a change of order, or an empty block that came or went.
  return paths.length > 0 ? paths : [path];
}

/** Whether two values say the same, whatever the case of their field names and the order of their keyed lists. */
export function same(a: Json | undefined, b: Json | undefined, shape: Shape): boolean {
  if (equal(a, b)) return true;
  if (shape.type === 'counter') return (a ?? 0) === (b ?? 0);
  if (shape.type === 'value') {
    const [x, y] = [a, b].map((value) => (isAbsent(value) ? shape.fallback : (shape.normalize?.(value) ?? value)));
    const inside = shape.inside ?? inferShape(x ?? y);
    return inside.type === 'value' ? equal(x, y) : same(x, y, inside);
  }
  const [x, y] = [orFallback(a, shape), orFallback(b, shape)];
  if (isAbsent(x) !== isAbsent(y) && !emptyIsAbsent(shape)) return false;
  const left = membersBeside(x, y, shape);
  const right = membersBeside(y, x, shape);
  if (!left || !right) return false;
  for (const [id, { value }] of left) {
    const other = right.get(id)?.value;
    if (!same(value, other, memberShape(shape, id, value ?? other))) return false;
  }
  for (const [id, { value }] of right) {
    if (!left.has(id) && !same(undefined, value, memberShape(shape, id, value))) return false;
  }
  return true;
}

export function isAbsent(value: Json | undefined): value is undefined | null {
  return value === undefined || value === null;
}
