// What an update that has not been sent would do to a service.
import { isObject, type Json, type JsonObject, parseJson, stringifyJson } from '../../json/value.ts';
import { changedPaths } from '../../spec/compare.ts';
import type { Difference } from '../../spec/difference.ts';
import { editedPaths } from '../../spec/edited-paths.ts';
import { shortlist } from '../../spec/paths.ts';
import { comparable, compare } from './compare.ts';
import type { Service } from './daemon.ts';
import { isDuplicate, withNetworkIds } from './duplicate.ts';
import { asStored, type Versioned } from './predict-stored.ts';
import { SERVICE } from './shapes.ts';
import { isIdle } from './specs.ts';

export async function describeUpdate(
  next: JsonObject,
  { Spec }: Service,
  write: Versioned,
  networkId: (name: string) => Promise<string | undefined>,
): Promise<Difference & { isSame: boolean; restarts: boolean }> {
  const [before, sent] = [comparable(asStored(Spec)), comparable(asStored(next, write))];
  const after = await withNetworkIds(sent, before, networkId);
  // A default that is now spelled out means the same, but Swarm stores it, and may restart the tasks for it.
  const exact = changedPaths(unordered(before), unordered(after), SERVICE);
  if (exact.length === 0 && (await isDuplicate(next, Spec, networkId, write)))
    return { isSame: true, restarts: false, changed: [] };
  const edited = editedPaths(before, after, SERVICE);
  const paths = [
    ...edited,
    ...exact.filter((path) => !edited.some((other) => other.startsWith(path) || path.startsWith(other))),
  ];
  // Swarm keeps a task whose placement alone has changed, if its node still qualifies.
  const replacesTasks = (path: string): boolean => /^(TaskTemplate(?!\.Placement)|EndpointSpec)/.test(path);
  return {
    values: compare(before, after).values,
    changed: shortlist(paths),
    isSame: false,
    restarts: paths.some(replacesTasks) && !isIdle(Spec) && !isIdle(next),
  };
}

/** The CLI lists some things in the random order of a Go map. `isDuplicate` sees where an order has a meaning. */
function unordered(value: Json): Json {
  if (Array.isArray(value))
    return value
      .map((item) => stringifyJson(unordered(item)))
      .sort()
      .map((text) => parseJson(text));
  if (!isObject(value)) return value;
  const names = Object.keys(value).filter((name) => value[name] !== undefined);
  return Object.fromEntries(names.sort().map((name) => [name, unordered(value[name] ?? null)]));
}
