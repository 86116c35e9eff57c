// Sorts a service's tasks by the place that they fill: a slot, or a global service's node.
import { equal, field, type Json } from '../../json/value.ts';
import type { Node, Service, Task } from './daemon.ts';
import { constraintsOf, eligibleNodes, meets } from './placement.ts';
import { isGlobal, replicasOf } from './specs.ts';
import { hasEnded, isOfThisRun, isWanted, oldestFirst, placeOf, runs } from './tasks.ts';
import type { Update } from './update.ts';

export interface Place {
  readonly id: string;
  /** The task of the service's spec that Swarm wants here. */
  readonly current?: Task;
  /** The latest task of that spec to have ended here, unless another spec's has been started since. */
  readonly ended?: Task;
  /** The tasks of other specs that Swarm still wants here. */
  readonly outdated: number;
}

type Write = Pick<Update, 'before' | 'stored' | 'tasks'>;

export function placesOf(
  service: Service,
  tasks: readonly Task[],
  nodes: readonly Node[],
  updates: readonly Write[],
): { readonly wanted: number; readonly places: readonly Place[] } {
  const { Spec, UpdateStatus } = service;
  const constraints = constraintsOf(Spec.TaskTemplate);
  const eligible = isGlobal(Spec) ? new Set(eligibleNodes(nodes, Spec).map(({ ID }) => ID)) : undefined;
  // A task does not show its ports, so after they have changed only Swarm can vouch for one from before.
  const withOldPorts = UpdateStatus?.CompletedAt ? [] : updates.filter(changesPorts);
  const old = new Set(withOldPorts.flatMap((update) => update.tasks.map(({ ID }) => ID)));
  // Swarm keeps a task whose placement alone has changed, if its node still qualifies.
  const isPlaced = (task: Task): boolean =>
    equal(constraintsOf(task.Spec), constraints) ||
    constraints.length === 0 ||
    nodes.some((node) => node.ID === task.NodeID && meets(node, constraints));
  const isOwn = (task: Task): boolean => runs(task, Spec.TaskTemplate) && isPlaced(task) && !old.has(task.ID);

  const places = new Map<string, Place>();
  for (const task of oldestFirst(tasks)) {
    const id = placeOf(task, service);
    if (task.DesiredState === 'remove' || !isOfThisRun(task, service) || eligible?.has(id) === false) continue;
    const place = places.get(id) ?? { id, outdated: 0 };
    const isLive = isWanted(task) && !hasEnded(task);
    if (!isOwn(task)) places.set(id, { ...place, ended: undefined, outdated: place.outdated + Number(isLive) });
    else if (isLive) places.set(id, { ...place, current: task });
    else places.set(id, { ...place, ended: hasEnded(task) ? task : undefined });
  }
  return { wanted: eligible?.size ?? replicasOf(Spec) ?? 0, places: [...places.values()] };
}

function changesPorts({ before, stored }: Write): boolean {
  const endpoint = (spec: Json): Json => [
    field(spec, 'EndpointSpec', 'Mode') ?? 'vip',
    field(spec, 'EndpointSpec', 'Ports') ?? [],
  ];
  return !equal(endpoint(before), endpoint(stored));
}
