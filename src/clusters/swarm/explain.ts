// What Swarm itself can tell `specgate explain`: a service's previous spec, its update status and its last few tasks.
import { equal, type Json } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import { onlyReads } from '../../release/contract.ts';
import { type Explainable, type Explanation, healthOf, rolloutOf, type TimelineEntry } from '../explanation.ts';
import { errorOf } from './causes.ts';
import { compare } from './compare.ts';
import { nameOf, type Node, type Service, type Task } from './daemon.ts';
import { checkAllowanceMs } from './history.ts';
import { lastLinesOf } from './logs.ts';
import { namedIn, updateVerb } from './names.ts';
import { constraintsOf } from './placement.ts';
import { without } from './predict-stored.ts';
import { judgeNow } from './present.ts';
import type { Reading } from './readings.ts';
import { Session } from './session.ts';
import { mayComplete, monitorMs } from './specs.ts';
import { isRunning, oldestFirst, runs } from './tasks.ts';

interface DatedService extends Service {
  readonly CreatedAt: string;
  readonly UpdateStatus?: Service['UpdateStatus'] & { readonly StartedAt?: string };
}

/** A task that fails later than this had probably been running well, so its rollout is not to blame. */
const EARLY_FAILURE_MS = 60_000;
const STATES: Readonly<Record<string, string>> = {
  updating: 'running',
  rollback_started: 'rolling back',
  rollback_paused: 'rollback paused',
  rollback_completed: 'rolled back',
};

/** Every service and stack. */
export async function findSubjects(client: HttpClient, signal: AbortSignal): Promise<Explainable[]> {
  const session = new Session(client, onlyReads);
  const services = await session.daemon({ signal }).list<DatedService>('services');
  services.sort((a, b) => nameOf(a.Spec).localeCompare(nameOf(b.Spec)));
  const explaining = (chosen: DatedService[]) => async (logLines: number, deadline: AbortSignal) => {
    const daemon = session.daemon({ signal: deadline });
    const [{ tasks, at }, nodes] = await Promise.all([
      daemon.tasksOf({ service: chosen.map(({ ID }) => ID) }),
      daemon.list<Node>('nodes'),
    ]);
    const checks = await session.node.checksOf(tasks);
    // Swarm does not say whether a task that it has replaced ever passed its health check, so it may have been starting.
    const replaced = tasks.filter(({ Status }) => Status.State === 'shutdown');
    const earlierChecks = await session.node.checksOf(
      replaced.map((task) => ({ ...task, Status: { ...task.Status, State: 'starting' } })),
    );
    const explainOne = async (service: DatedService): Promise<Explanation> => {
      const own = oldestFirst(tasks.filter(({ ServiceID }) => ServiceID === service.ID));
      const [explanation, suspect] = explainService(
        service,
        { tasks: own, nodes, checks: { ...earlierChecks, ...checks } },
        at,
      );
      if (!suspect || logLines === 0) return explanation;
      return { ...explanation, logs: await lastLinesOf(suspect, logLines, session, deadline) };
    };
    return Promise.all(chosen.map(explainOne));
  };
  const stacks = new Set(services.flatMap(({ Spec }) => namedIn(Spec).stack ?? []));
  return [
    ...[...stacks].map((name): Explainable => {
      const members = services.filter(({ Spec }) => namedIn(Spec).stack === name);
      return { kind: 'stack', name, historyFilter: { stack: name }, explain: explaining(members) };
    }),
    ...services.map((service): Explainable => {
      const { ID: id, Spec } = service;
      const [name, { stack }] = [nameOf(Spec), namedIn(Spec)];
      const path = stack && name.startsWith(`${stack}_`) ? `${stack}/${name.slice(stack.length + 1)}` : undefined;
      return { kind: 'service', name, path, id, historyFilter: { id }, explain: explaining([service]) };
    }),
  ];
}

/** The tasks are oldest first, and `now` is the daemon's time. Also gives the task whose last lines would help. */
function explainService(
  service: DatedService,
  seen: Pick<Reading, 'tasks' | 'nodes' | 'checks'>,
  now: number,
): [Explanation, Task | undefined] {
  const { ID: id, Spec, UpdateStatus: status } = service;
  const { finding, judge } = judgeNow(service, seen, now);
  const health = healthOf(finding);

  const state = status?.State ? (STATES[status.State] ?? status.State) : 'none';
  const timeline: TimelineEntry[] = [
    { kind: 'create', time: iso(service.CreatedAt) },
    ...lastChanges(service, seen.tasks),
  ];
  if (status?.State && state !== 'running' && state !== 'rolling back')
    timeline.push({ kind: 'status only', time: iso(service.UpdatedAt), by: 'Swarm', note: `rollout ${state}` });
  const earlier = timeline.some(({ failure }) => failure) ? seen.tasks.findLast(hasFailed) : undefined;
  const explanation: Explanation = {
    kind: 'service',
    id,
    name: nameOf(Spec),
    stack: namedIn(Spec).stack,
    timeline,
    health,
    rollout: rolloutOf(state, finding),
    rollback: rollbackOf(service, seen, now),
    gaps: [],
  };
  return [explanation, health === 'failing' ? judge.lastFailure : earlier];
}

function rollbackOf(
  service: Service,
  { tasks, checks }: Pick<Reading, 'tasks' | 'checks'>,
  now: number,
): Explanation['rollback'] {
  const { Spec, PreviousSpec: previous, UpdateStatus: status } = service;
  if (!previous) return { detail: 'Swarm keeps no previous spec of this service' };
  if (status?.State?.startsWith('rollback')) return { detail: 'the previous spec is the one that was rolled back' };
  const { TaskTemplate: template, UpdateConfig } = previous;
  const own = tasks.filter((task) => runs(task, template) && equal(constraintsOf(task.Spec), constraintsOf(template)));
  if (own.some(hasFailed)) return { detail: 'a task failed under the previous spec' };
  const hasLasted = (task: Task): boolean => {
    const startedAfter = Date.parse(task.CreatedAt);
    // A task that has been replaced had passed its check only if the check would otherwise have stopped it.
    const lastedMs = isRunning(task)
      ? now - startedAfter
      : Date.parse(task.UpdatedAt) - startedAfter - checkAllowanceMs({ task, check: checks[task.ID], startedAfter });
    return Boolean(task.Status.ContainerStatus?.ContainerID) && lastedMs >= monitorMs(UpdateConfig);
  };
  if (!own.some(hasLasted)) return { detail: 'no task shows that the previous spec was healthy' };
  const command = `docker service rollback ${nameOf(Spec)}`;
  return { detail: 'the previous spec, whose tasks ran without a failure', command, ...compare(Spec, previous) };
}

function lastChanges(service: DatedService, tasks: readonly Task[]): TimelineEntry[] {
  const { Spec, PreviousSpec, UpdateStatus: status } = service;
  // A rollout starts right after its write, and each later change of its status moves UpdatedAt.
  const time = iso(status?.StartedAt ?? service.UpdatedAt);
  const wentBack = status?.State?.startsWith('rollback') ?? false;
  if (PreviousSpec) {
    const change = compare(PreviousSpec, Spec);
    const verb = updateVerb(change.changed, wentBack) as 'update' | 'scale' | 'restart' | 'rollback';
    const edit = change.changed.length > 0 ? 'edit' : 'status only';
    return [...abandonedEdit(service, tasks), { kind: verb === 'update' ? edit : verb, time, ...change }];
  }
  if (!wentBack) return [];

  // Swarm's own rollback forgets the spec that failed. Only the tasks that were made from it still have a part of it.
  const tried = tasks.filter((task) => iso(task.CreatedAt) >= time && !runs(task, Spec.TaskTemplate));
  const failed = tried.findLast(hasFailed);
  const witness = failed ?? tried.at(-1);
  const [good, bad] = [Spec.TaskTemplate, witness?.Spec].map((template) => template && ofTasks(template));
  const [there, back] = good && bad ? [compare(good, bad), compare(bad, good)] : [];
  const failure = `Swarm rolled it back${failed ? `: ${errorOf(failed)}` : ''}`;
  // Swarm keeps no time for its rollback. It came as the task failed, and not after the service's last change.
  const backAt = failed && [iso(failed.UpdatedAt), iso(service.UpdatedAt)].sort()[0];
  return [
    { kind: 'edit', time, ...there, failure },
    { kind: 'rollback', time: backAt, by: 'Swarm', ...back },
  ];
}

/**
 * Any write, even a scale, makes Swarm forget that a rollout failed. Its tasks still show it: one of the current
 * template, and then one of another that failed at once.
 */
function abandonedEdit({ Spec }: Service, tasks: readonly Task[]): TimelineEntry[] {
  const last = tasks.findLast((task) => !runs(task, Spec.TaskTemplate));
  if (!last || !Spec.TaskTemplate) return [];
  const start = tasks.findIndex((task) => runs(task, last.Spec));
  const [before, first] = [tasks[start - 1], tasks[start]];
  if (!before || !first || !runs(before, Spec.TaskTemplate) || !hasFailed(first)) return [];
  if (Date.parse(first.UpdatedAt) - Date.parse(first.CreatedAt) > EARLY_FAILURE_MS) return [];
  const change = compare(ofTasks(Spec.TaskTemplate), ofTasks(first.Spec));
  const failure = `its first task failed, and the earlier spec is back: ${errorOf(first)}`;
  return [{ kind: 'edit', time: iso(first.CreatedAt), ...change, failure }];
}

/** The part of a service's spec that its tasks have too. */
function ofTasks(template: Json): Json {
  return { TaskTemplate: without(without(template, ['Placement']), ['Runtime']) };
}

function hasFailed({ Status: { State }, Spec, JobIteration }: Task): boolean {
  return State === 'failed' || State === 'rejected' || (State === 'complete' && !JobIteration && !mayComplete(Spec));
}

/** Swarm's times have up to nine decimals. With exactly three, they sort as text. */
function iso(time: string): string {
  return new Date(time).toISOString();
}
