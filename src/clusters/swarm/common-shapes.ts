// The parts of a service's spec that merge the same way on both Swarm fronts: images, variables and networks.
import { equal, field, type Json } from '../../json/value.ts';
import { list, oneValue, type Shape } from '../../spec/shape.ts';

const DOCKER_HUB = /^((index\.)?docker\.io\/(?![^/]*[.:][^/]*\/|localhost\/))?(library\/(?!.*\/))?/;
const TAG_OR_DIGEST = /[:@][^/]*$/;
/** Swarm's ids are 25 digits in base 36. */
const ID = /^[0-9a-z]{25}$/;

/** Whenever it updates a service, the CLI adds `:latest` to an untagged image and shortens a name on Docker Hub. */
export const IMAGE: Shape = oneValue({
  normalize(image) {
    if (typeof image !== 'string') return image;
    const name = image.replace(DOCKER_HUB, '');
    return TAG_OR_DIGEST.test(name) ? name : `${name}:latest`;
  },
});

/** Whether registry credentials for one of two images are also meant for the other. */
export function sameRepository(a: Json | undefined, b: Json | undefined): boolean {
  const repository = (image: Json | undefined): Json | undefined =>
    typeof image === 'string' ? image.replace(DOCKER_HUB, '').replace(TAG_OR_DIGEST, '') : image;
  return equal(repository(a), repository(b));
}

/** Networks merge by id. A list that still holds a name is one value, since the name may stand for any of the ids. */
export const NETWORKS: Shape = list(
  (network) => {
    const target = field(network, 'Target');
    return typeof target === 'string' && ID.test(target) ? target : undefined;
  },
  { element: oneValue({ inside: oneValue() }) },
);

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

/** A config's key. The one that holds a credential spec has no file, and a service has at most one such. */
export function configKey(...fileName: string[]): (config: Json) => string {
  const name = keyedBy(...fileName);
  return (config) => name(config) ?? '';
}

function variableName(entry: Json): string | undefined {
  return typeof entry === 'string' ? entry.split('=', 1)[0] : undefined;
}
