// What a job's spec says about how to judge it.
import { equal, field, isObject, type Json, type JsonObject, word } from '../../json/value.ts';
import { blocks, type Job } from './job.ts';

export const WAIT_KEY = 'specgate_wait';
/** Nomad's defaults, for a group without an `update` block and a template without a `wait` block. */
const DEFAULT_MS = { minHealthy: 10_000, healthyDeadline: 300_000, templateWait: 5_000 };

/** What the owner says that the job is. The key counts on the job, a group or a task, in that order. */
export function declaredKind({ spec }: Pick<Job, 'spec'>): string | undefined {
  const owners = [spec, ...blocks(spec, 'TaskGroups'), ...tasksOf(spec)];
  return owners.map((owner) => field(owner, 'Meta', WAIT_KEY)).find((value) => typeof value === 'string');
}

export function isOneShot(job: Pick<Job, 'spec' | 'isChild'>): boolean {
  if (isTemplate(job)) return false;
  const declared = declaredKind(job);
  return declared === 'complete' || (isBatch(job) && declared !== 'healthy' && declared !== 'none');
}

/** It runs nothing itself: Nomad makes a child of it for each launch or dispatch. */
export function isTemplate({ spec, isChild }: Pick<Job, 'spec' | 'isChild'>): boolean {
  return Boolean(spec.Periodic) || (Boolean(spec.ParameterizedJob) && !isChild);
}

export function isBatch({ spec }: Pick<Job, 'spec'>): boolean {
  return spec.Type === 'batch' || spec.Type === 'sysbatch';
}

export function isOnEveryNode({ spec }: Job): boolean {
  return spec.Type === 'system' || spec.Type === 'sysbatch';
}

export function isMultiregion({ spec }: Pick<Job, 'spec'>): boolean {
  return blocks(spec.Multiregion, 'Regions').length > 0;
}

/** Whether Nomad rolls the job out with a deployment, whose success alone marks a version as stable. */
export function needsDeployment({ spec }: Job): boolean {
  const isRolled = (group: JsonObject): boolean => group.Count !== 0 && Boolean(field(group, 'Update', 'MaxParallel'));
  return blocks(spec, 'TaskGroups').some(isRolled);
}

/** A task with a lifecycle hook runs once, unless it is a sidecar. */
export function isLasting(task: JsonObject | undefined): boolean {
  return !field(task, 'Lifecycle', 'Hook') || field(task, 'Lifecycle', 'Sidecar') === true;
}

/** Nomad writes durations in nanoseconds. Zero if there is none. */
export function durationMs(owner: Json | undefined, ...path: string[]): number {
  return Number(field(owner, ...path) ?? 0) / 1e6;
}

export function minHealthyMs(group: JsonObject): number {
  return durationMs(group, 'Update', 'MinHealthyTime') || DEFAULT_MS.minHealthy;
}

export function healthyDeadlineMs(group: JsonObject): number {
  return durationMs(group, 'Update', 'HealthyDeadline') || DEFAULT_MS.healthyDeadline;
}

/** The pauses that the group asks for between two signs of progress. */
export function pausesMs(group: JsonObject): number {
  const ofTasks = blocks(group, 'Tasks').map(
    (task) => durationMs(task, 'ShutdownDelay') + durationMs(task, 'KillTimeout'),
  );
  const longerDeadline = Math.max(0, healthyDeadlineMs(group) - DEFAULT_MS.healthyDeadline);
  const ofGroup = durationMs(group, 'ShutdownDelay') + durationMs(group, 'Update', 'Stagger');
  return minHealthyMs(group) + longerDeadline + ofGroup + Math.max(0, ...ofTasks);
}

/** How many checks Nomad itself runs for the group, if they count towards its health. Consul's cannot be read here. */
export function countChecks(group: JsonObject): number {
  if ((field(group, 'Update', 'HealthCheck') || 'checks') !== 'checks') return 0;
  const services = [group, ...blocks(group, 'Tasks')].flatMap((owner) => blocks(owner, 'Services'));
  return services.filter(({ Provider }) => Provider === 'nomad').flatMap((each) => blocks(each, 'Checks')).length;
}

/**
 * How long after a change of the variable at `path`, or of any, a template of the job may restart or signal its task.
 * Zero if none would.
 */
export function reactionMs({ spec }: Job, path?: string): number {
  // A path that is not a literal could be any, and a literal may be the prefix of a list.
  const mayRead = (text: string): boolean =>
    [...text.matchAll(/nomadVar\w*(?:\s+"\/?([^"@]*))?/g)].some(([, start = '']) => path?.startsWith(start) ?? true);
  const reacting = tasksOf(spec)
    .flatMap((task) => blocks(task, 'Templates'))
    .filter((each) => each.ChangeMode !== 'noop' && (each.SourcePath || mayRead(word(each, 'EmbeddedTmpl'))));
  const delayMs = (template: JsonObject): number =>
    (durationMs(template, 'Wait', 'Min') || DEFAULT_MS.templateWait) + durationMs(template, 'Splay');
  return Math.max(0, ...reacting.map(delayMs));
}

/** Whether two versions of a job run the same programs in the same way. */
export function haveSameTasks(one: Json | undefined, other: Json | undefined): boolean {
  const ofTask = (task: JsonObject): Json[] =>
    ['Name', 'Driver', 'Config', 'Env', 'Templates', 'Artifacts'].map((name) => task[name] ?? null);
  const tasks = (job: Json | undefined): Json =>
    blocks(job, 'TaskGroups').map((group) => blocks(group, 'Tasks').map(ofTask));
  return equal(tasks(one), tasks(other)) && equal(field(one, 'Meta'), field(other, 'Meta'));
}

/** The job's variables and arguments, any of which may be a password. */
export function privateValues({ spec }: Pick<Job, 'spec'>): string[] {
  const ofTask = (task: JsonObject): (Json | undefined)[] => [
    task.Env,
    ...['args', 'entrypoint', 'jvm_options', 'auth'].map((name) => field(task, 'Config', name)),
    // A program's path helps the reader. With a space in it, it holds arguments too.
    strings(field(task, 'Config', 'command')).filter((command) => /\s/.test(command)),
    blocks(task, 'Artifacts').map(({ GetterOptions, GetterHeaders }) => [GetterOptions ?? null, GetterHeaders ?? null]),
    blocks(task, 'Templates').flatMap((template) => assignedValues(word(template, 'EmbeddedTmpl'))),
  ];
  const metas = [spec, ...blocks(spec, 'TaskGroups'), ...tasksOf(spec)].map(({ Meta }) => Meta);
  return [...metas, ...tasksOf(spec).flatMap(ofTask)].flatMap(strings);
}

function assignedValues(text: string): string[] {
  return [...text.matchAll(/^[^=\n]*=(.*)$/gm)].map(([, value = '']) => value.trim().replace(/^(["'])(.*)\1$/, '$2'));
}

function strings(value: Json | undefined): string[] {
  if (typeof value === 'string') return [value];
  return Array.isArray(value) || isObject(value) ? Object.values(value).flatMap(strings) : [];
}

function tasksOf(spec: JsonObject): JsonObject[] {
  return blocks(spec, 'TaskGroups').flatMap((group) => blocks(group, 'Tasks'));
}
