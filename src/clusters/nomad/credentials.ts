// A task may hold the password of its registry. A record leaves it out, and takes it from Nomad again when needed.
import { mapField, withFields } from '../../json/edit.ts';
import { equal, field, type Json, type JsonObject, parseJson, word } from '../../json/value.ts';

const WITHHELD = 'withheld by specgate';

/** The `auth` block of one task. */
interface Login {
  /** As in `web.main`. */
  readonly task: string;
  readonly registry: string;
  readonly auth: Json;
}

export function withoutPasswords(job: JsonObject): JsonObject {
  return mapLogins(job, () => WITHHELD);
}

export function hasPasswords(json: string | undefined): json is string {
  if (json === undefined || !/"auth"\s*:/i.test(json)) return false;
  return loginsOf(parseJson(json) as JsonObject).some(({ auth }) => auth !== WITHHELD);
}

export function mayLackPasswords(json: string): boolean {
  return json.includes(WITHHELD);
}

/**
 * `sources` are versions of the same job, the best first. A password is never given to another registry, and one that
 * no version has stays withheld.
 */
export function withPasswords(job: JsonObject, sources: readonly JsonObject[]): JsonObject {
  const known = sources.flatMap(loginsOf);
  return mapLogins(job, ({ task, registry, auth }) => {
    if (auth !== WITHHELD) return auth;
    return known.find((other) => other.task === task && other.registry === registry)?.auth ?? WITHHELD;
  });
}

/** Undefined if no password of the job is withheld. */
export function describeMissingPasswords(job: JsonObject): string | undefined {
  const tasks = loginsOf(job).flatMap(({ task, auth }) => (auth === WITHHELD ? task : []));
  if (tasks.length === 0) return undefined;
  return `no record holds the \`auth\` block of task ${tasks.join(', ')}, and Nomad no longer has it`;
}

export function withoutMissingPasswords(job: JsonObject): JsonObject {
  return mapLogins(job, ({ auth }) => (auth === WITHHELD ? undefined : auth));
}

function loginsOf(job: JsonObject): Login[] {
  const logins: Login[] = [];
  mapLogins(job, (login) => void logins.push(login));
  return logins;
}

function mapLogins(job: JsonObject, authFor: (login: Login) => Json | undefined): JsonObject {
  const inTask = (owner: JsonObject, task: string): JsonObject =>
    mapField(owner, 'Config', (config) => {
      const auth = field(config, 'auth');
      if (!auth || equal(auth, [])) return config;
      const registry = /^(?:\w+:\/\/)?(localhost|[^/]*[.:][^/]*)\//.exec(word(config, 'image'))?.[1] ?? '';
      return withFields(config, { auth: authFor({ task, registry, auth }) });
    });
  return mapField(job, 'TaskGroups', (group) => {
    const nameOf = (part: JsonObject): string => `${word(group, 'Name')}.${word(part, 'Name')}`;
    const withTasks = mapField(group, 'Tasks', (task) => inTask(task, nameOf(task)));
    // Nomad makes a task of a Connect sidecar, and keeps the block that it was made from too.
    return mapField(withTasks, 'Services', (service) =>
      mapField(service, 'Connect', (connect) =>
        mapField(connect, 'SidecarTask', (task) => inTask(task, `${nameOf(service)} (sidecar)`)),
      ),
    );
  });
}
