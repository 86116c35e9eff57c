// A Docker task may hold the password of its registry. A record leaves it out, and takes it from Nomad again when needed.
import { mapField, withFields } from '../../json/edit.ts';
import { equal, field, type Json, type JsonObject, parseJson, stringifyJson, word } from '../../json/value.ts';
import { named } from './job.ts';

const WITHHELD = 'withheld by specgate';

export function withoutPasswords(job: JsonObject): JsonObject {
  return mapAuth(job, () => WITHHELD);
}

export function hasPasswords(json: string | undefined): json is string {
  return (
    json !== undefined &&
    /"auth"\s*:/i.test(json) &&
    !equal(withoutPasswords(parseJson(json) as JsonObject), parseJson(json))
  );
}

export function lacksPasswords(job: Json): boolean {
  return stringifyJson(job).includes(WITHHELD);
}

/** `sources` are versions of the same job, the best first. A password is never given to another registry. */
export function withPasswords(job: JsonObject, sources: readonly JsonObject[]): JsonObject {
  return mapAuth(job, (group, task) => {
    if (field(task, 'Config', 'auth') !== WITHHELD) return field(task, 'Config', 'auth');
    const namesakes = sources.map((source) =>
      named(named(source, 'TaskGroups').get(group.Name), 'Tasks').get(task.Name),
    );
    return field(
      namesakes.find((other) => field(other, 'Config', 'auth') && registryOf(other) === registryOf(task)),
      'Config',
      'auth',
    );
  });
}

function mapAuth(job: JsonObject, authFor: (group: JsonObject, task: JsonObject) => Json | undefined): JsonObject {
  return mapField(job, 'TaskGroups', (group) =>
    mapField(group, 'Tasks', (task) =>
      field(task, 'Config', 'auth')
        ? mapField(task, 'Config', (config) => withFields(config, { auth: authFor(group, task) }))
        : task,
    ),
  );
}

function registryOf(task: Json | undefined): string {
  return /^(localhost|[^/]*[.:][^/]*)\//.exec(word(field(task, 'Config'), 'image'))?.[1] ?? '';
}
