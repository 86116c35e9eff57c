// Makes Swarm move an object's version while its spec stays the same, at a moment that the test chooses.
import { waitFor } from './basics.ts';
import { IMAGE } from './dockerd.ts';
import type { Api } from './http.ts';

interface Manager {
  api: Api;
  nodeId: string;
}

let count = 0;
export const unique = (prefix: string) => `${prefix}-${++count}`;

/** A service with no tasks unless `replicas` says so. `extra` replaces top-level fields. */
export function serviceSpec(name: string, { replicas = 0, ...extra }: Record<string, any> = {}): any {
  return {
    Name: name,
    Labels: {},
    TaskTemplate: { ContainerSpec: { Image: IMAGE, Command: ['sleep', '86400'], StopGracePeriod: 1e6 } },
    Mode: { Replicated: { Replicas: replicas } },
    UpdateConfig: { Parallelism: 1, Monitor: 1e8 },
    ...extra,
  };
}

/** Creates a service and returns it as inspect shows it. */
export async function createService(api: Api, spec = serviceSpec(unique('web'))) {
  const { ID } = await api.ok('POST', '/services/create', spec);
  return api.read(`/services/${ID}`);
}

/** Reads the object at `path`, changes its spec and writes it, again if need be. Returns the object afterwards. */
export async function edit(api: Api, path: string, change: (spec: any) => unknown = () => {}) {
  for (;;) {
    const { Spec, Version } = await api.read(path);
    change(Spec);
    const reply = await api.post(`${path}/update?version=${Version.Index}`, Spec);
    if (reply.status === 200) return api.read(path);
    if (!reply.text.includes('out of sequence')) throw new Error(`${path}: ${reply.status} ${reply.text}`);
  }
}

/** Any kind of object: writes the same spec again. On a service this also overwrites PreviousSpec. */
export const touch = (api: Api, path: string) => edit(api, path);

export function runningTasks(api: Api, service: string, expected = 1): Promise<any[]> {
  const filters = encodeURIComponent(JSON.stringify({ service: [service], 'desired-state': ['running'] }));
  return waitFor(`${expected} running tasks of ${service}`, async () => {
    const tasks = (await api.read(`/tasks?filters=${filters}`)).filter((task) => task.Status.State === 'running');
    return tasks.length === expected && tasks;
  });
}

export function rolloutState(api: Api, service: string, state: string) {
  return waitFor(`the rollout of ${service} to be ${state}`, async () => {
    const current = await api.read(`/services/${service}`);
    return current.UpdateStatus?.State === state && current;
  });
}

/**
 * A service in the middle of a rollout, which waits for a node label. Its version stays put until finish() lets the
 * rollout complete.
 */
export async function heldRollout({ api, nodeId }: Manager, spec = serviceSpec(unique('web'), { replicas: 1 })) {
  const { ID: id } = await createService(api, spec);
  await runningTasks(api, id);
  const label = unique('gate');
  await edit(api, `/services/${id}`, ({ TaskTemplate }) => {
    TaskTemplate.Placement = { Constraints: [`node.labels.${label}==open`] };
  });
  await rolloutState(api, id, 'updating');
  return {
    id: id as string,
    name: spec.Name as string,
    path: `/services/${id}`,
    async finish() {
      await edit(api, `/nodes/${nodeId}`, (node) => (node.Labels[label] = 'open'));
      return rolloutState(api, id, 'completed');
    },
  };
}

/** The node: Swarm records an attachment on it when it gets its first task on an overlay network. */
export async function moveNode({ api, nodeId }: Manager) {
  const version = async () => (await api.read(`/nodes/${nodeId}`)).Version.Index;
  const before = await version();
  const { Id } = await api.ok('POST', '/networks/create', { Name: unique('net'), Driver: 'overlay' });
  const spec = serviceSpec(unique('attached'), { replicas: 1 });
  spec.TaskTemplate.Networks = [{ Target: Id }];
  await createService(api, spec);
  await waitFor('the node to change', async () => (await version()) !== before);
}

/** The swarm object: the join tokens are outside its spec. */
export async function moveSwarm({ api }: Manager) {
  const { Spec, Version } = await api.read('/swarm');
  await api.ok('POST', `/swarm/update?version=${Version.Index}&rotateWorkerToken=true`, Spec);
}
