// What to do with a write that the upstream refused as stale: a pure function of policy, base, current and write.
import { changedPaths, same } from '../spec/compare.ts';
import { equal, type Json, type JsonObject } from '../json/value.ts';
import { merge } from '../spec/merge.ts';
import { shortlist } from '../spec/paths.ts';
import type { Shape } from '../spec/shape.ts';

export const POLICIES = ['strict', 'spec', 'merge'] as const;
export type Policy = (typeof POLICIES)[number];

/** A policy as people type it, or undefined if it names none. */
export function parsePolicy(text: string): Policy | undefined {
  return POLICIES.find((policy) => policy === text.trim().toLowerCase());
}

/** An object at one version. */
export interface Snapshot {
  /** Opaque: compared for equality, never counted. */
  readonly version: string;
  readonly spec: Json;
  /** What this write depends on besides the spec, by name. It must be unchanged, and such a write is never merged. */
  readonly pinned?: JsonObject;
}

/** The client's side of a merge. */
export interface Edit<Stored extends Snapshot = Snapshot> {
  /** The spec that the client sent, or undefined if it cannot be read. Called only when it is needed. */
  spec(base: Stored, current: Stored): Json | undefined;
  /** The paths, if any, at which the front knows that this request cannot carry the rival's change. */
  veto?(base: Stored, current: Stored): string[];
}

/** `paths` are the rival's changes: those that collide in a conflict, those that were kept in a merge. */
export type Decision =
  | { readonly outcome: 'rebased' | 'unknown-base'; readonly paths: [] }
  | { readonly outcome: 'conflict'; readonly paths: string[]; readonly reason?: string }
  | { readonly outcome: 'merged'; readonly paths: string[]; readonly spec: Json };

export function decide(
  policy: Policy,
  base: Snapshot | undefined,
  current: Snapshot,
  { shape, edit }: { readonly shape: Shape; readonly edit?: Edit },
): Decision {
  if (!base) return { outcome: policy === 'strict' ? 'conflict' : 'unknown-base', paths: [] };
  const pins = Object.keys({ ...base.pinned, ...current.pinned });
  const movedPins = pins.filter((name) => !equal(base.pinned?.[name], current.pinned?.[name]));
  const changed = changedPaths(base.spec, current.spec, shape).concat(movedPins);
  if (policy === 'strict') return conflict(changed);
  if (changed.length === 0) return { outcome: 'rebased', paths: [] };

  const body = policy === 'merge' && pins.length === 0 ? edit?.spec(base, current) : undefined;
  if (body === undefined) {
    const harmless = movedPins.length === 0 && saysTheSame(base.spec, current.spec, shape);
    return harmless ? { outcome: 'rebased', paths: [] } : conflict(changed);
  }
  const vetoed = edit?.veto?.(base, current) ?? [];
  const merged = merge(base.spec, current.spec, body, shape);
  if (merged.outcome === 'conflict') return conflict([...merged.paths, ...vetoed]);
  return vetoed.length > 0 ? conflict(vetoed) : { outcome: 'merged', spec: merged.spec, paths: shortlist(changed) };
}

function saysTheSame(base: Json, current: Json, shape: Shape): boolean {
  return shape.type === 'struct' && shape.comparedByMeaning === true && same(base, current, shape);
}

function conflict(paths: string[]): Decision {
  return { outcome: 'conflict', paths: shortlist(paths) };
}
