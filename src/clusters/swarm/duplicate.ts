// Tells whether posting a body would leave a service's stored spec as it is.
import { mapField, withFields } from '../../json/edit.ts';
import { field, isObject, type Json } from '../../json/value.ts';
import { same } from '../../spec/compare.ts';
import { NETWORKS } from './common-shapes.ts';
import { asStored, olderThan, type Versioned, without } from './predict-stored.ts';
import { SERVICE } from './shapes.ts';

const TASK_NETWORKS = ['TaskTemplate', 'Networks'];
const TOP_NETWORKS = ['Networks'];

type NetworkId = (name: string) => Promise<string | undefined>;

export async function isDuplicate(
  body: Json,
  stored: Json,
  networkId: NetworkId,
  call: Versioned = {},
): Promise<boolean> {
  const sent = asStored(body, call);
  // Daemons differ in the zeros that they show, so the stored spec is put in the same form.
  const storedForm = asStored(stored);
  if (!same(lessNetworks(sent), lessNetworks(storedForm), SERVICE)) return false;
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

function lessNetworks(spec: Json): Json {
  return without(without(spec, TASK_NETWORKS), TOP_NETWORKS);
}

/** Clients send names where Swarm stores ids. */
async function sameNetworks(sent: Json, stored: Json, networkId: NetworkId): Promise<boolean> {
  if (!Array.isArray(sent) || !Array.isArray(stored) || sent.length !== stored.length) return false;
  return same(await withIds(sent, stored, networkId), stored, NETWORKS);
}

/** The spec as Swarm stores it, with its task's networks by id. A name that cannot be looked up stays. */
export async function withNetworkIds(spec: Json, stored: Json | undefined, networkId: NetworkId): Promise<Json> {
  const sent = field(spec, ...TASK_NETWORKS);
  if (!isObject(spec) || !Array.isArray(sent)) return spec;
  const Networks = await withIds(sent, field(stored, ...TASK_NETWORKS), networkId);
  return mapField(spec, 'TaskTemplate', (task) => withFields(task, { Networks }));
}

/** The networks with an id in place of each name that can be looked up. The ids in `stored` need no lookup. */
async function withIds(sent: Json[], stored: Json | undefined, networkId: NetworkId): Promise<Json[]> {
  const known = Array.isArray(stored) ? stored.map((network) => field(network, 'Target')) : [];
  const networks: Json[] = [];
  for (const network of sent) {
    const name = field(network, 'Target');
    const id = typeof name === 'string' && !known.includes(name) ? await networkId(name) : undefined;
    networks.push(id !== undefined && isObject(network) ? { ...network, Target: id } : network);
  }
  return networks;
}
