// A service just before the command writes to it: whether it was down, and whether the write would stop a one-shot.
import { equal, field, type Json, type JsonObject, listAt } from '../../json/value.ts';
import { STALL_MS } from '../../release/verdicts.ts';
import type { Daemon, Service, Task } from './daemon.ts';
import { isDuplicate } from './duplicate.ts';
import { Failures } from './failures.ts';
import { History } from './history.ts';
import type { LocalNode } from './local-node.ts';
import { without } from './predict-stored.ts';
import { isJob, mayComplete, replicasOf } from './specs.ts';
import { hasEnded, isActive, isRunning, isWanted, placeOf, runs } from './tasks.ts';
import { declaredIn, labelledAs, workloadOf } from './workload.ts';

export interface Survey {
  readonly service: Service;
  readonly tasks: readonly Task[];
  /** By the daemon's clock. */
  readonly at: number;
}

/** Undefined if there is no such service. */
export async function survey(daemon: Daemon, ref: string): Promise<Survey | undefined> {
  const [service, listed] = await Promise.all([daemon.service(ref), daemon.tasksOf({ service: [ref] })]);
  return service && { service, at: listed.at, tasks: listed.tasks.filter(({ ServiceID }) => ServiceID === service.ID) };
}

/** A replica was missing, or had not yet outlasted the failures before it. */
export function wasDown({ service, tasks, at }: Survey): boolean {
  const { Spec } = service;
  const own = tasks.filter((task) => runs(task, Spec.TaskTemplate));
  const up = own.filter(isRunning);
  if (up.length < (replicasOf(Spec) ?? 1) || own.some((task) => isWanted(task) && !isRunning(task))) return true;
  const history = new History();
  history.note(own, {}, at);
  const isRecentFailure = (task: Task): boolean =>
    hasEnded(task) && task.Status.State !== 'shutdown' && at - Date.parse(task.UpdatedAt) <= STALL_MS;
  const failures = new Failures([], true);
  const failed = own.filter(isRecentFailure).map((task) => history.of(task));
  failures.update(failed, service, false);
  // The daemon tells its time in whole seconds, so a task can seem to have started after now.
  const ageMs = (task: Task): number => Math.max(0, at - Date.parse(task.UpdatedAt));
  return up.some((task) => ageMs(task) < failures.proofMs(placeOf(task, service), 0));
}

/** `sent` is the spec that is about to be written. Its label is the owner's latest word on what the service is. */
export async function runsOneShot(
  { service, tasks, at }: Survey,
  sent: Json | undefined,
  node: LocalNode,
): Promise<boolean> {
  const { Spec } = service;
  if (!tasks.some(isActive)) return false;
  const labelled = labelledAs(sent);
  if (labelled && labelled !== 'one-shot') return false;
  const declared = declaredIn(Spec) ?? (mayComplete(Spec.TaskTemplate) ? labelled : undefined);
  if (declared) return declared === 'one-shot';
  const history = new History();
  history.note(tasks, await node.checksOf(tasks), at);
  return workloadOf(Spec, { history, earlier: [], writtenAt: at }) === 'one-shot';
}

/** Any write to a job stops its tasks. Another service's stay if their template, ports and count do. */
export async function keepsTasks(daemon: Daemon, { Spec }: Service, sent: JsonObject | undefined): Promise<boolean> {
  if (!sent || isJob(Spec)) return false;
  const ofTasks = (spec: Json): Json =>
    ['Name', 'Labels', 'UpdateConfig', 'RollbackConfig'].reduce((rest, name) => without(rest, [name]), spec);
  // The order of these means nothing to a comparison of specs, but Swarm replaces a task for it.
  const order = (spec: Json): Json => {
    const container = field(spec, 'TaskTemplate', 'ContainerSpec');
    return [field(container, 'Env') ?? [], listAt(container, 'Mounts').map((each) => field(each, 'Target') ?? '')];
  };
  const endpoint = { EndpointSpec: { Mode: 'vip' } };
  const [posted, stored] = [ofTasks({ ...endpoint, ...sent }), ofTasks({ ...endpoint, ...Spec })];
  return equal(order(sent), order(Spec)) && isDuplicate(posted, stored, (name) => daemon.networkId(name));
}
