// Predicts what Nomad would store for a job as the CLI sends it. The CLI sends only what the file says and Nomad fills
// in the defaults, so a job of 18 values may be stored with 165. Lists keep their order.
import { isAbsent } from '../../../guard/compare.ts';
import { field, foldName, isObject, type Json, type JsonObject } from '../../../json/value.ts';
import { specOf } from '../job.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { BLOCKS, POLICIES, UPDATE } from './defaults.ts';

/** `stored` is any stored version of the same job. */
export function predictStored(sent: JsonObject, { Region, Namespace, ID }: JsonObject): JsonObject {
  const job = fill(withFields(specOf(sent), { Region, Namespace }), { Name: ID, Type: 'service' });
  const type = word(job, 'Type');
  const given = field(job, 'Update');
  const rolls = type === 'service' || type === 'system';
  const update = isObject(given) || rolls ? fill(given, UPDATE) : undefined;
  const pushed = update && Object.values(update).some(Boolean) ? update : undefined;
  const inherited = { Update: pushed, ReschedulePolicy: field(job, 'Reschedule'), Migrate: field(job, 'Migrate') };
  // Nomad moves the job's Update, Reschedule and Migrate down to its groups. On the job it keeps only two fields of
  // Update.
  const MaxParallel = field(update, 'MaxParallel');
  const Stagger = field(update, 'Stagger');
  const rest = { Update: MaxParallel ? { MaxParallel, Stagger } : {}, Reschedule: undefined, Migrate: undefined };
  const whole = mapField(withFields(job, rest), 'TaskGroups', (group) => storedGroup(group, job, inherited));
  return withDefaults(whole, 'job') as JsonObject;
}

/** False for a job that Nomad would refuse for its type, such as `Service`. Its groups' defaults are then unknown. */
export function hasKnownType(sent: JsonObject): boolean {
  return Object.hasOwn(POLICIES, word(sent, 'Type') || 'service');
}

/** A group with Count and Scaling.Min spelled out, since each is the other's default. */
export function withCount(group: JsonObject): JsonObject {
  const Count = field(group, 'Count') ?? field(group, 'Scaling', 'Min') ?? 1;
  return mapField(withFields(group, { Count }), 'Scaling', (policy) => fill(policy, { Min: Count }));
}

function storedGroup(sent: JsonObject, job: JsonObject, inherited: JsonObject): JsonObject {
  const defaults = POLICIES[word(job, 'Type')];
  const policies = ['Update', 'ReschedulePolicy', 'Migrate', 'RestartPolicy'].map((name): [string, Json] => {
    const layers = [field(sent, name), inherited[name], defaults?.[name]].filter(isObject);
    if (name === 'Update' && layers.length > 0) layers.push(UPDATE);
    return [name, layers.length > 0 ? layers.reduce((upper, lower) => fill(upper, lower)) : null];
  });
  const group = withFields(withCount(sent), Object.fromEntries(policies));
  const withTasks = mapField(group, 'Tasks', (task) => storedTask(task, group, job));
  return mapField(withTasks, 'Services', (service) => storedService(service, undefined, group, job));
}

function storedTask(sent: JsonObject, group: JsonObject, job: JsonObject): JsonObject {
  const resources = field(sent, 'Resources');
  const inherited = field(group, 'RestartPolicy');
  let task = withFields(sent, {
    RestartPolicy: fill(field(sent, 'RestartPolicy'), isObject(inherited) ? inherited : {}),
    Resources: fill(resources, { CPU: isAbsent(field(resources, 'Cores')) ? 100 : 0 }),
    Identity: fill(field(sent, 'Identity'), { Name: 'default', Audience: ['nomadproject.io'] }),
  });
  task = mapField(task, 'Templates', (template) =>
    word(template, 'ChangeMode') === 'signal' ? fill(template, { ChangeSignal: 'SIGHUP' }) : template,
  );
  // Nomad derives the destination of a `file` artifact from its URL, which is not predicted here. Such an artifact has
  // no key, so the whole list is compared as one value.
  task = mapField(task, 'Artifacts', (artifact) =>
    word(artifact, 'GetterMode') === 'file' ? artifact : fill(artifact, { RelativeDest: 'local/' }),
  );
  return mapField(task, 'Services', (service) => storedService(service, word(sent, 'Name'), group, job));
}

function storedService(sent: JsonObject, task: string | undefined, group: JsonObject, job: JsonObject): JsonObject {
  const JOB = word(job, 'Name');
  const TASKGROUP = word(group, 'Name');
  const TASK = task ?? 'group';
  const names = { JOB, TASKGROUP, TASK, BASE: `${JOB}-${TASKGROUP}-${TASK}` };
  const Name = (word(sent, 'Name') || (task === undefined ? `${JOB}-${TASKGROUP}` : names.BASE)).replace(
    /\$\{(JOB|TASKGROUP|TASK|BASE)\}/g,
    (_match, name: keyof typeof names) => names[name],
  );
  const Namespace = word(sent, 'Provider') === 'nomad' ? job.Namespace : 'default';
  const service = fill(withFields(sent, { Name, Namespace }), { TaskName: task, OnUpdate: 'require_healthy' });
  const TaskName = field(service, 'TaskName');
  const OnUpdate = field(service, 'OnUpdate');
  return mapField(service, 'Checks', (check) => fill(check, { Name: `service: "${Name}" check`, TaskName, OnUpdate }));
}

function withDefaults(value: Json, name: string): Json {
  const defaults = BLOCKS.get(name);
  if (!defaults || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((element) => withDefaults(element, name));
  const block = fill(value, defaults);
  for (const [key, inner] of Object.entries(block)) {
    if (typeof inner === 'object' && inner !== null) block[key] = withDefaults(inner, foldName(key));
  }
  return block;
}

/** A copy with defaults for the fields that are left out or empty. */
function fill(block: Json | undefined, defaults: JsonObject = {}): JsonObject {
  const missing = Object.entries(defaults).filter(([name]) => {
    const value = field(block, name);
    return isAbsent(value) || value === '' || (Array.isArray(value) && value.length === 0);
  });
  return withFields(isObject(block) ? block : {}, Object.fromEntries(missing));
}

function word(block: JsonObject, name: string): string {
  const value = field(block, name);
  return typeof value === 'string' ? value : '';
}
