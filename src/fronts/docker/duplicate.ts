// Tells whether posting a body would leave a service's stored spec as it is.
import { same } from '../../guard/compare.ts';
import { equal, field, isObject, type Json } from '../../guard/json.ts';
import { SERVICE } from './shapes.ts';

/** What the daemon stores, or ignores, whether a client sends it or not. `stack deploy` leaves these out. */
const DEFAULTS: [path: string[], value: Json][] = [
  [['TaskTemplate', 'Runtime'], 'container'],
  [['TaskTemplate', 'ContainerSpec', 'Isolation'], 'default'],
  [['TaskTemplate', 'ContainerSpec', 'Privileges', 'NoNewPrivileges'], false],
  [['EndpointSpec', 'Mode'], 'vip'],
];
const NETWORKS = ['TaskTemplate', 'Networks'];

export async function isDuplicate(
  body: Json,
  stored: Json,
  networkId: (name: string) => Promise<string | undefined>,
): Promise<boolean> {
  if (!same(essentials(body), essentials(stored), SERVICE)) return false;
  const [sent, held] = [field(body, ...NETWORKS) ?? [], field(stored, ...NETWORKS) ?? []];
  if (!Array.isArray(sent) || !Array.isArray(held) || sent.length !== held.length) return false;
  for (const [i, network] of sent.entries()) {
    const [name, id] = [field(network, 'Target'), field(held[i], 'Target')];
    if (!equal(without(network, ['Target']), without(held[i] ?? null, ['Target']))) return false;
    if (name !== id && (typeof name !== 'string' || (await networkId(name)) !== id)) return false;
  }
  return true;
}

function essentials(spec: Json): Json {
  const defaults = DEFAULTS.filter(([path, value]) => field(spec, ...path) === value);
  return defaults.reduce((rest, [path]) => without(rest, path), without(spec, NETWORKS));
}

/** A copy that lacks the field. One that is spelled in another case stays, and then counts as a difference. */
function without(value: Json, [name, ...rest]: string[]): Json {
  if (name === undefined || !isObject(value) || value[name] === undefined) return value;
  return { ...value, [name]: rest.length > 0 ? without(value[name], rest) : undefined };
}
