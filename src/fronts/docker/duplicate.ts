// Tells whether posting a body would leave a service's stored spec as it is.
import { same } from '../../guard/compare.ts';
import { equal, field, type Json } from '../../json/value.ts';
import { type Call, olderThan } from './routes.ts';
import { SERVICE } from './shapes.ts';
import { asStored, without } from './predict-stored.ts';

const TASK_NETWORKS = ['TaskTemplate', 'Networks'];
const TOP_NETWORKS = ['Networks'];
const ENDPOINT_MODE = ['EndpointSpec', 'Mode'];

type NetworkId = (name: string) => Promise<string | undefined>;

export async function isDuplicate(
  body: Json,
  stored: Json,
  networkId: NetworkId,
  call: Pick<Call, 'apiVersion'> = { apiVersion: undefined },
): Promise<boolean> {
  const sent = asStored(body, call);
  // Daemons differ in the zeros that they show, so the stored spec is put in the same form.
  const storedForm = asStored(stored);
  if (!same(essentials(sent), essentials(storedForm), SERVICE)) return false;
  // Before API 1.30 the daemon looks a tag up in its registry, where it may have moved.
  const image = field(sent, 'TaskTemplate', 'ContainerSpec', 'Image');
  if (olderThan(call, 30) && typeof image === 'string' && !image.includes('@')) return false;

  const matches = (sentAt: string[], storedAt: string[]): Promise<boolean> =>
    sameNetworks(field(sent, ...sentAt) ?? [], field(storedForm, ...storedAt) ?? [], networkId);
  // Before API 1.44, recent daemons move the deprecated top-level list into a task template that has none.
  const moved = olderThan(call, 44) && !field(sent, ...TASK_NETWORKS) && !field(storedForm, ...TOP_NETWORKS);
  if (moved) return matches(TOP_NETWORKS, TASK_NETWORKS);
  return (await matches(TASK_NETWORKS, TASK_NETWORKS)) && matches(TOP_NETWORKS, TOP_NETWORKS);
}

/** The spec less its networks, and less `vip`, which is also the mode of a service that has no EndpointSpec. */
function essentials(spec: Json): Json {
  const rest = without(without(spec, TASK_NETWORKS), TOP_NETWORKS);
  return field(rest, ...ENDPOINT_MODE) === 'vip' ? without(rest, ENDPOINT_MODE) : rest;
}

/** Clients send names where Swarm stores ids. */
async function sameNetworks(sent: Json, stored: Json, networkId: NetworkId): Promise<boolean> {
  if (!Array.isArray(sent) || !Array.isArray(stored) || sent.length !== stored.length) return false;
  for (const [i, network] of sent.entries()) {
    if (!equal(without(network, ['Target']), without(stored[i] ?? null, ['Target']))) return false;
    const name = field(network, 'Target');
    const id = field(stored[i], 'Target');
    if (typeof name !== 'string' || typeof id !== 'string') return false;
    if (name !== id && (await networkId(name)) !== id) return false;
  }
  return true;
}
