// Changes to different fields of a job that may still collide. Each is a conflict.
import { field, type Json, type JsonObject } from '../../../json/value.ts';
import { elementPath } from '../../../guard/paths.ts';
import { named } from '../job.ts';
import { equalsStored } from './equals-stored.ts';
import type { Sides } from './fill-sparse.ts';

/** A file may set these once for all groups. The stored job does not show whether it did. */
const INHERITED = ['Update', 'ReschedulePolicy', 'Migrate'];

export function vetoes({ predicted, base, current }: Sides): string[] {
  // A register is meant to run the job, so it collides with a rival's stop even though it never mentions Stop.
  const stop = differ(predicted, current, 'Stop') && differ(base, current, 'Stop') ? ['Stop'] : [];
  return [...stop, ...oneWay(base, predicted, current), ...oneWay(base, current, predicted)];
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

/** Where what one side added or changed may depend on what the other changed. */
function oneWay(base: JsonObject, one: JsonObject, other: JsonObject): string[] {
  const addsGroup = adds(base, one, other, 'TaskGroups');
  return common(base, one, other, 'TaskGroups').flatMap(({ path, was, mine, theirs }) => {
    const policies = [...(addsGroup ? INHERITED : []), ...(adds(was, mine, theirs, 'Tasks') ? ['RestartPolicy'] : [])];
    const drivers = common(was, mine, theirs, 'Tasks').filter(
      (task) =>
        differ(task.mine, task.was, 'Driver') &&
        differ(task.mine, task.theirs, 'Driver') &&
        differ(task.theirs, task.was, 'Config'),
    );
    return [
      ...policies.filter((name) => differ(theirs, was, name) && differ(theirs, mine, name)),
      ...drivers.map((task) => `${task.path}.Driver`),
    ].map((rest) => `${path}.${rest}`);
  });
}

function adds(base: Json, one: Json, other: Json, list: 'TaskGroups' | 'Tasks'): boolean {
  const old = named(base, list);
  const theirs = named(other, list);
  return [...named(one, list).keys()].some((name) => !old.has(name) && !theirs.has(name));
}

/** The groups or tasks that all three sides have. */
function common(base: Json, one: Json, other: Json, list: 'TaskGroups' | 'Tasks') {
  const ones = named(one, list);
  const others = named(other, list);
  return [...named(base, list)].flatMap(([name, was]) => {
    const mine = ones.get(name);
    const theirs = others.get(name);
    if (typeof name !== 'string' || !mine || !theirs) return [];
    return [{ path: elementPath(list, name), was, mine, theirs }];
  });
}

function differ(a: Json, b: Json, name: string): boolean {
  return !equalsStored(field(a, name), field(b, name), name.toLowerCase());
}
