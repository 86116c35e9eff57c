// How two specs of a service differ, as people may be shown it.
import { field, isObject, type Json } from '../../json/value.ts';
import { difference, type Difference } from '../../spec/difference.ts';
import { without } from './predict-stored.ts';
import { SERVICE } from './shapes.ts';

const PUBLIC_PATHS = ['TaskTemplate.ContainerSpec.Image', 'Mode.Replicated.Replicas'];

export function compare(before: Json, after: Json): Required<Difference> {
  const publicValues = (spec: Json): Map<string, Json | undefined> =>
    new Map(PUBLIC_PATHS.map((path) => [path, field(spec, ...path.split('.'))]));
  return difference(before, after, SERVICE, publicValues);
}

/** Older clients put a service's networks at the top of its spec, and `vip` is the mode of a service that names none. */
export function comparable(spec: Json): Json {
  const rest = field(spec, 'EndpointSpec', 'Mode') === 'vip' ? without(spec, ['EndpointSpec', 'Mode']) : spec;
  const task = field(rest, 'TaskTemplate');
  if (!isObject(rest) || !isObject(task) || rest.Networks === undefined) return rest;
  return { ...rest, Networks: undefined, TaskTemplate: { ...task, Networks: task.Networks ?? rest.Networks } };
}
