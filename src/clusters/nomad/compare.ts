// How two specs of a job differ, as people may be shown it.
import { field, type Json, word } from '../../json/value.ts';
import { difference, type Difference } from '../../spec/difference.ts';
import { elementPath } from '../../spec/paths.ts';
import { blocks, countPath } from './job.ts';
import { JOB } from './shapes.ts';

export function compareSpecs(before: Json, after: Json): Required<Difference> {
  return difference(before, after, JOB, publicValues);
}

export function publicValues(spec: Json): Map<string, Json | undefined> {
  const values = new Map<string, Json | undefined>();
  for (const group of blocks(spec, 'TaskGroups')) {
    values.set(countPath(word(group, 'Name')), group.Count);
    const tasks = `${elementPath('TaskGroups', word(group, 'Name'))}.Tasks`;
    for (const task of blocks(group, 'Tasks'))
      values.set(`${elementPath(tasks, word(task, 'Name'))}.Config.image`, field(task, 'Config', 'image'));
  }
  return values;
}
