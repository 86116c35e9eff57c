// Changes to different fields of a job that may still collide. Each is a conflict.
import { named, type NamedList } from '../../../clusters/nomad/job.ts';
import { field, foldName, isObject, type Json, type JsonObject, word } from '../../../json/value.ts';
import { isAbsent } from '../../../spec/compare.ts';
import { elementPath } from '../../../spec/paths.ts';
import { equalsStored } from './equals-stored.ts';
import type { Sides } from './fill-sparse.ts';

/** A file may set these once for all groups. The stored job does not show whether it did. */
const GROUP_INHERITS = ['Update', 'ReschedulePolicy', 'Migrate'];
/** The CLI copies these from the job or the group into each task, so not even the request shows where they were. */
const TASK_INHERITS = ['Vault', 'Secrets'];
const CHECK_INHERITS = ['OnUpdate', 'TaskName'];

/** A job, group, task or service in the base, on one side of the merge and on the other. */
interface Three {
  readonly name?: string;
  readonly path: string;
  readonly was: JsonObject;
  readonly one: JsonObject;
  readonly other: JsonObject;
}

export function vetoes({ sent, predicted, base, current }: Sides): string[] {
  // A register is meant to run the job, so it collides with a rival's stop even though it never mentions Stop.
  const stop = differ(predicted, current, 'Stop') && differ(base, current, 'Stop') ? ['Stop'] : [];
  const byClient = { path: '', was: base, one: predicted, other: current };
  const byRival = { path: '', was: base, one: current, other: predicted };
  const eitherWay = [byClient, byRival].flatMap((job) => [
    ...newGroupMayInherit(job, sent),
    ...newTaskMayInherit(job),
    ...dependentFields(job),
  ]);
  // The client's new task inherits what it leaves out. A rival's is stored with all of its policy spelled out.
  const restarts = common(byRival, 'TaskGroups').filter(
    (group) => added(group, 'Tasks').length > 0 && otherChanged(group, 'RestartPolicy'),
  );
  return [
    ...stop,
    ...eitherWay,
    ...hiddenJobSettings(byRival, sent),
    ...restarts.map(({ path }) => `${path}.RestartPolicy`),
  ];
}

/** Whether a job says something in a place where Nomad does not store it, which the merge would not see. */
export function isIndirect(job: JsonObject): boolean {
  const tasks = [...named(job, 'TaskGroups').values()].flatMap((group) => [...named(group, 'Tasks').values()]);
  return tasks.some(
    (task) =>
      field(task, 'LogConfig', 'Enabled') === false ||
      [field(task, 'Identities') ?? []].flat().some((identity) => (field(identity, 'Name') || 'default') === 'default'),
  );
}

/** A change at the job's level would have reached every group that, in the client's file, has no value of its own. */
function newGroupMayInherit(job: Three, sent: JsonObject): string[] {
  if (added(job, 'TaskGroups').length === 0) return [];
  const groups = common(job, 'TaskGroups');
  const inFile = named(sent, 'TaskGroups');
  // Of all these settings, only two of Update are stored on the job too.
  if (otherChanged(job, 'Update')) return ['Update'];
  return GROUP_INHERITS.flatMap((policy) => {
    const settings = groups.flatMap(({ was, other }) => [was, other].flatMap((group) => keys(field(group, policy))));
    return [...new Set(settings)].flatMap((setting) => {
      const heirs = groups.filter(({ name }) => isAbsent(field(inFile.get(name), policy, setting)));
      const isInherited = heirs.every((group) => otherChanged(group, policy, setting));
      return isInherited ? heirs.map(({ path }) => `${path}.${policy}`) : [];
    });
  });
}

/**
 * A setting of the client's job that all of its groups override shows in none of them. The client may have changed it
 * if the rival's new group has another value.
 */
function hiddenJobSettings(byRival: Three, sent: JsonObject): string[] {
  // A stored job that is posted back has zeros there, and no group inherits anything from it.
  if (!isAbsent(field(sent, 'JobModifyIndex')) && field(sent, 'JobModifyIndex') !== 0) return [];
  const groups = common(byRival, 'TaskGroups').map(({ name }) => named(sent, 'TaskGroups').get(name));
  return added(byRival, 'TaskGroups').flatMap((newcomer) =>
    GROUP_INHERITS.flatMap((policy) => {
      const ofJob = field(sent, policy === 'ReschedulePolicy' ? 'Reschedule' : policy);
      const mayBeChanged = (setting: string): boolean =>
        !isAbsent(field(ofJob, setting)) &&
        groups.every((group) => !isAbsent(field(group, policy, setting))) &&
        !equalsStored(field(ofJob, setting), field(newcomer, policy, setting), setting);
      return keys(ofJob).some(mayBeChanged) ? [`${elementPath('TaskGroups', word(newcomer, 'Name'))}.${policy}`] : [];
    }),
  );
}

/** A block of the job or the group may have changed if every task changed that had the same as the new task has. */
function newTaskMayInherit(job: Three): string[] {
  const groups = common(job, 'TaskGroups');
  const inJob = groups.flatMap((group) => common(group, 'Tasks'));
  const newcomers = [
    ...groups.flatMap((group) =>
      added(group, 'Tasks').map((task) => ({ task, scopes: [common(group, 'Tasks'), inJob] })),
    ),
    ...added(job, 'TaskGroups').flatMap((group) =>
      [...named(group, 'Tasks').values()].map((task) => ({ task, scopes: [inJob] })),
    ),
  ];
  return newcomers.flatMap(({ task, scopes }) =>
    TASK_INHERITS.flatMap((block) =>
      scopes.flatMap((scope) => {
        // A task's own secrets are added to the job's, so two tasks with different lists may still share some.
        const peers = scope.filter(({ was }) => block === 'Secrets' || !differ(was, task, block));
        return peers.every((peer) => otherChanged(peer, block)) ? peers.map(({ path }) => `${path}.${block}`) : [];
      }),
    ),
  );
}

/** Where one side changed a field that gives another its meaning, and the other side changed that one. */
function dependentFields(job: Three): string[] {
  const groups = common(job, 'TaskGroups');
  const tasks = groups.flatMap((group) => common(group, 'Tasks'));
  const services = [...groups, ...tasks].flatMap((owner) => common(owner, 'Services'));
  const collide = (blocks: Three[], name: string, dependent: string): string[] =>
    blocks
      .filter(
        ({ was, one, other }) => differ(one, was, name) && differ(one, other, name) && differ(other, was, dependent),
      )
      .map(({ path }) => `${path}.${name}`);
  return [
    ...collide(tasks, 'Driver', 'Config'),
    ...CHECK_INHERITS.flatMap((name) => collide(services, name, 'Checks')),
  ];
}

/** What only the one side has. */
function added({ was, one, other }: Three, list: NamedList): JsonObject[] {
  const [old, others] = [named(was, list), named(other, list)];
  return [...named(one, list)].filter(([name]) => !old.has(name) && !others.has(name)).map(([, block]) => block);
}

/** What all three have. */
function common(parent: Three, list: NamedList): Three[] {
  const [ones, others] = [named(parent.one, list), named(parent.other, list)];
  return [...named(parent.was, list)].flatMap(([name, was]) => {
    const [one, other] = [ones.get(name), others.get(name)];
    if (typeof name !== 'string' || !one || !other) return [];
    return [{ name, path: elementPath(parent.path ? `${parent.path}.${list}` : list, name), was, one, other }];
  });
}

/** Whether the other side made a change there that the one side did not make too. */
function otherChanged({ was, one, other }: Three, ...path: string[]): boolean {
  return differ(other, was, ...path) && differ(other, one, ...path);
}

function differ(a: Json, b: Json, ...path: string[]): boolean {
  return !equalsStored(field(a, ...path), field(b, ...path), foldName(path.at(-1) ?? ''));
}

function keys(block: Json | undefined): string[] {
  return isObject(block) ? Object.keys(block) : [];
}
