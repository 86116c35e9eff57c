// The three-way merge: applies the rival's change (base to current) to the client's body. When in doubt, conflict.
import { changedPaths, isAbsent, same } from './compare.ts';
import { equal, type Json } from '../json/value.ts';
import { childPath } from './paths.ts';
import { emptyIsAbsent, type Member, type Members, memberShape, members, orFallback, type Shape } from './shape.ts';

type Value = Json | undefined;

export type Merge =
  { readonly outcome: 'merged'; readonly spec: Json } | { readonly outcome: 'conflict'; readonly paths: string[] };

export function merge(base: Json, current: Json, body: Json, shape: Shape): Merge {
  const paths: string[] = [];
  const spec = mergeValue(base, current, body, shape, '', paths) ?? null;
  return paths.length > 0 ? { outcome: 'conflict', paths } : { outcome: 'merged', spec };
}

/** For a rollback, whose revision wins each conflict. */
export function mergeOverriding(base: Json, current: Json, body: Json, shape: Shape): Json {
  return mergeValue(base, current, body, shape, '', []) ?? null;
}

function mergeValue(base: Value, current: Value, body: Value, shape: Shape, path: string, conflicts: string[]): Value {
  if (equal(base, current)) return body;
  if (shape.type === 'counter') {
    const [was, is, asked] = [base, current, body].map(toCount);
    if (was !== undefined && is !== undefined && asked !== undefined) return mergeCounts(was, is, asked);
  } else if (canDescend(base, current, body, shape)) {
    const [was, is, sent] = [base, current, body].map((value) => members(orFallback(value, shape), shape));
    if (was && is && sent) {
      const merged = mergeMembers(was, is, sent, shape, path, conflicts);
      // To the upstream an empty block can differ from none, so one that a side left out does not come back empty.
      const vanished = (isAbsent(current) || isAbsent(body)) && same(merged, undefined, shape);
      if (!vanished) return merged;
      return isAbsent(current) || same(base, current, shape) ? current : body;
    }
  }
  if (same(body, base, shape) || same(body, current, shape)) return current;
  if (same(base, current, shape)) return body;
  for (const changed of changedPaths(base, current, shape, path)) conflicts.push(changed);
  return body;
}

/**
 * False where one side deleted an ancestor of the other's change, or both created a block and chose its defaults.
 * Clients leave out a list or a map once it is empty, so that only removes its entries.
 */
function canDescend(base: Value, current: Value, body: Value, shape: Shape): boolean {
  return emptyIsAbsent(shape) || [base, current, body].every((value) => !isAbsent(orFallback(value, shape)));
}

function mergeMembers(
  base: Members,
  current: Members,
  body: Members,
  shape: Shape,
  path: string,
  conflicts: string[],
): Json {
  // Reordering a list restarts tasks, so a list keeps the current order, and what the client added goes last.
  const order = shape.type === 'list' ? [current, body, base] : [body, current, base];
  const merged = new Map<string, Value>();
  const kept: Member[] = [];
  for (const side of order) {
    for (const [id, member] of side) {
      if (merged.has(id)) continue;
      const [was, is, sent] = [base.get(id)?.value, current.get(id)?.value, body.get(id)?.value];
      const value = equal(was, is)
        ? sent
        : mergeValue(
            was,
            is,
            sent,
            memberShape(shape, id, is ?? was),
            childPath(path, shape, current.get(id) ?? member),
            conflicts,
          );
      merged.set(id, value);
      if (value !== undefined) kept.push({ name: member.name, value });
    }
  }
  if (shape.type === 'list') return kept.map(({ value }) => value);
  return Object.fromEntries(kept.map(({ name, value }) => [name, value]));
}

/** Two clients that ask at once post the same number, and both must count. One that leaves it out asks for nothing. */
function mergeCounts(base: bigint, current: bigint, body: bigint): Json {
  const asked = body !== base && body !== 0n;
  const count = !asked ? current : body > current ? body : current + 1n;
  return count <= Number.MAX_SAFE_INTEGER ? Number(count) : count;
}

function toCount(value: Value): bigint | undefined {
  if (isAbsent(value)) return 0n;
  const whole = typeof value === 'bigint' || (typeof value === 'number' && Number.isSafeInteger(value));
  return whole && value >= 0 ? BigInt(value) : undefined;
}
