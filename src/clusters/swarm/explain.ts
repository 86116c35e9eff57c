// What Swarm itself can tell `specgate explain`: a service's previous spec, its update status and its last few tasks.
import { field, type Json } from '../../json/value.ts';
import type { HttpClient } from '../../relay/http/client.ts';
import type { Explainable, Explanation, TimelineEntry } from '../explanation.ts';
import { errorOf } from './causes.ts';
import { compare } from './compare.ts';
import { Daemon, nameOf, type Service, type Task } from './daemon.ts';
import { namedIn, updateVerb } from './names.ts';
import { without } from './predict-stored.ts';
import { mayComplete } from './specs.ts';
import { isUnplaced, runs } from './tasks.ts';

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
  const services = await new Daemon(client, { signal }).list<DatedService>('services');
  services.sort((a, b) => nameOf(a.Spec).localeCompare(nameOf(b.Spec)));
  const explaining = (chosen: DatedService[]) => async (deadline: AbortSignal) => {
    const tasks = await new Daemon(client, { signal: deadline }).list<Task>('tasks', {
      service: chosen.map(({ ID }) => ID),
    });
    tasks.sort((a, b) => Date.parse(a.CreatedAt) - Date.parse(b.CreatedAt));
    const tasksOf = ({ ID }: Service): Task[] => tasks.filter(({ ServiceID }) => ServiceID === ID);
    return chosen.map((service) => explainService(service, tasksOf(service)));
  };
  const stacks = new Set(services.flatMap(({ Spec }) => namedIn(Spec).stack ?? []));
  return [
    ...[...stacks].map((name): Explainable => {
      const members = services.filter(({ Spec }) => namedIn(Spec).stack === name);
      return { kind: 'stack', name, historyFilter: { stack: name }, explain: explaining(members) };
    }),
    ...services.map((service): Explainable => {
      const { ID: id, Spec } = service;
      return { kind: 'service', name: nameOf(Spec), id, historyFilter: { id }, explain: explaining([service]) };
    }),
  ];
}

/** `tasks` are oldest first. */
function explainService(service: DatedService, tasks: readonly Task[]): Explanation {
  const { ID: id, Spec, PreviousSpec, UpdateStatus: status } = service;
  const name = nameOf(Spec);
  const state = status?.State ? (STATES[status.State] ?? status.State) : 'none';
  const changes: TimelineEntry[] = [{ kind: 'create', time: iso(service.CreatedAt) }, ...lastChanges(service, tasks)];
  const failure = failureOf(service, tasks);
  const timeline = changes.map((entry) => (failure && entry === changes.at(-1) ? { ...entry, failure } : entry));
  if (status?.State && state !== 'running' && state !== 'rolling back')
    timeline.push({ kind: 'status only', time: iso(service.UpdatedAt), by: 'Swarm', note: `rollout ${state}` });
  // After a rollback by hand, the previous spec is the one that failed, and a second rollback would bring it back.
  const isPreviousBad = tasks.some(
    (task) => hasFailed(task) && runs(task, PreviousSpec?.TaskTemplate) && !runs(task, Spec.TaskTemplate),
  );
  const previous = `the previous spec${isPreviousBad ? ', under which a task failed' : ''}`;
  return {
    kind: 'service',
    id,
    name,
    stack: namedIn(Spec).stack,
    timeline,
    rollout: { state, ...describeTasks(service, tasks) },
    rollback: PreviousSpec
      ? { detail: previous, command: `docker service rollback ${name}`, ...compare(Spec, PreviousSpec) }
      : { detail: 'Swarm keeps no previous spec of this service' },
    gaps: [],
  };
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

/** Why the current spec does not run, if it does not. */
function failureOf(service: DatedService, tasks: readonly Task[]): string | undefined {
  const { Spec, UpdateStatus: status } = service;
  const troubled = tasks.findLast((task) => runs(task, Spec.TaskTemplate) && hasError(task));
  if (status?.State?.endsWith('paused'))
    return `Swarm paused it: ${troubled ? errorOf(troubled) : (status.Message ?? 'a task failed')}`;
  const { up, wanted } = countTasks(service, tasks);
  const isRecent = troubled && iso(troubled.UpdatedAt) >= iso(status?.StartedAt ?? service.UpdatedAt);
  return troubled && isRecent && up < wanted ? `${up} of ${wanted} tasks run: ${errorOf(troubled)}` : undefined;
}

function describeTasks(service: Service, tasks: readonly Task[]): { detail: string; error?: string } {
  const { up, wanted } = countTasks(service, tasks);
  const count = `${up} of ${wanted} tasks ${service.JobStatus ? 'have completed' : 'run the current spec'}`;
  const last = tasks.findLast(hasError);
  if (!last) return { detail: count };
  const whose = runs(last, service.Spec.TaskTemplate) ? '' : ', under another spec';
  const detail = `${count}; the last task error was at ${iso(last.UpdatedAt).slice(0, 19)}Z${whose}`;
  return { detail, error: errorOf(last) };
}

function countTasks({ Spec, JobStatus }: Service, tasks: readonly Task[]): { up: number; wanted: number } {
  const run = JobStatus?.JobIteration?.Index ?? 0;
  const live = tasks.filter(
    ({ DesiredState, JobIteration }) => !/^(shutdown|remove)$/.test(DesiredState) && (JobIteration?.Index ?? 0) === run,
  );
  const goal = JobStatus ? 'complete' : 'running';
  const asked =
    field(Spec, 'Mode', 'Replicated', 'Replicas') ?? field(Spec, 'Mode', 'ReplicatedJob', 'TotalCompletions');
  return {
    up: live.filter((task) => task.Status.State === goal && runs(task, Spec.TaskTemplate)).length,
    wanted: Number(asked ?? live.length),
  };
}

/** A task that no node can take is pending, and has the reason as its error. */
function hasError(task: Task): boolean {
  return hasFailed(task) || isUnplaced(task);
}

function hasFailed({ Status: { State }, Spec, JobIteration }: Task): boolean {
  return State === 'failed' || State === 'rejected' || (State === 'complete' && !JobIteration && !mayComplete(Spec));
}

/** Swarm's times have up to nine decimals. With exactly three, they sort as text. */
function iso(time: string): string {
  return new Date(time).toISOString();
}
