// The parts of a service's spec that merge the same way on both Swarm fronts: images, variables and networks.
import { equal, field, type Json } from '../../../json/value.ts';
import { list, oneValue, type Shape } from '../../../guard/shape.ts';

/** The CLI adds `:latest` to an untagged image whenever it updates a service. */
export const IMAGE: Shape = oneValue({
  normalize: (image) => (typeof image === 'string' && !/[:@][^/]*$/.test(image) ? `${image}:latest` : image),
});

/** A name, an `=` and a value. In padded base64, the first `=` is followed by another or by nothing. */
const ASSIGNMENT = /^[^=]*=\s*[^=\s]/;

/** An entry that assigns nothing may be a value typed in the wrong place, so no part of it shows in a path. */
export const ENV: Shape = list(variableName, {
  label: (entry) => (typeof entry === 'string' && ASSIGNMENT.test(entry) ? variableName(entry) : undefined),
});

/**
 * A service's networks can be given in its task template or, the deprecated way, at the top of its spec. Swarm ignores
 * the second list if the first has an entry, so an edit to one cannot be merged with a rival's edit to the other.
 * Returns the path of the rival's edit in that case. `body` is called only if the rival changed a list.
 */
export function crossedNetworks(
  [inTask, atTop]: readonly [string[], string[]],
  base: Json,
  current: Json,
  body: () => Json | undefined,
): string[] {
  const differ = (a: Json | undefined, b: Json, path: string[]): boolean =>
    !equal(field(a, ...path) ?? [], field(b, ...path) ?? []);
  const theirs = [inTask, atTop].filter((path) => differ(base, current, path));
  if (theirs.length === 0) return [];
  const sent = body();
  // Both sides made the same edit.
  if (!differ(sent, current, inTask) && !differ(sent, current, atTop)) return [];
  return theirs.filter((path) => differ(sent, base, path === inTask ? atTop : inTask)).map((path) => path.join('.'));
}

export function keyedBy(...path: string[]): (element: Json) => string | undefined {
  return (element) => {
    const key = field(element, ...path);
    return typeof key === 'string' ? key : undefined;
  };
}

function variableName(entry: Json): string | undefined {
  return typeof entry === 'string' ? entry.split('=', 1)[0] : undefined;
}
