// How two specs differ, as `specgate explain` may show it.
import type { Json } from '../json/value.ts';
import { editedPaths } from './edited-paths.ts';
import { shortlist } from './paths.ts';
import type { Shape } from './shape.ts';

/** Gives a spec's images and counts, by path. */
export type PublicValues = (spec: Json) => ReadonlyMap<string, Json | undefined>;

export function difference(before: Json, after: Json, shape: Shape, publicValues: PublicValues): Required<Difference> {
  const changed = shortlist(editedPaths(before, after, shape));
  const [old, now] = [publicValues(before), publicValues(after)];
  const values = changed.flatMap((path) => {
    const [from, to] = [old.get(path), now.get(path)];
    return isPlain(from) && isPlain(to) ? { path, from: String(from), to: String(to) } : [];
  });
  return { changed, values };
}

function isPlain(value: Json | undefined): value is string | number {
  return typeof value === 'string' || typeof value === 'number';
}

export interface Difference {
  /** Absent if the fields are not known. */
  readonly changed?: readonly string[];
  /** For those of the fields that are an image or a count. No other value is ever shown. */
  readonly values?: readonly { readonly path: string; readonly from: string; readonly to: string }[];
}
