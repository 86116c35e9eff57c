// Fills in the defaults of a job as the CLI sends it, so that it can be compared with a stored one: a job of 18 values
// may be stored with 165. Lists keep their order. What Nomad generates is not predicted, see generated.ts.
import { posix } from 'node:path';
import { blocks, specOf } from '../../../clusters/nomad/job.ts';
import { mapField, withFields, without } from '../../../json/edit.ts';
import { field, foldName, isObject, type Json, type JsonObject, word } from '../../../json/value.ts';
import { isAbsent } from '../../../spec/compare.ts';
import { BLOCKS, GATEWAY_PROXY, POLICIES, SERVICE, UPDATE, ZERO_IS_UNSET } from './defaults.ts';
import { isVerbatimEdit } from './verbatim.ts';

/** `stored` is any stored version of the same job. */
export function predictStored(sent: JsonObject, stored: JsonObject): JsonObject {
  const spec = specOf(sent);
  if (isVerbatimEdit(spec, stored)) return spec;
  const { Region, Namespace, ID } = stored;
  const job = fill(withFields(spec, { Region, Namespace }), { Name: ID, Type: 'service' });
  const type = word(job, 'Type');
  const given = field(job, 'Update');
  const rolls = type === 'service' || type === 'system';
  const update = isObject(given) || rolls ? fill(given, UPDATE) : undefined;
  const pushed = isZeroed(given) ? undefined : update;
  const inherited = { Update: pushed, ReschedulePolicy: field(job, 'Reschedule'), Migrate: field(job, 'Migrate') };
  // Nomad moves the job's Update, Reschedule and Migrate down to its groups. On the job it keeps only two fields of
  // Update.
  const MaxParallel = field(update, 'MaxParallel');
  const Stagger = field(update, 'Stagger');
  const rest = { Update: MaxParallel ? { MaxParallel, Stagger } : {}, Reschedule: undefined, Migrate: undefined };
  const whole = mapField(withFields(job, rest), 'TaskGroups', (group) => storedGroup(group, job, inherited));
  return withDefaults(whole, 'job') as JsonObject;
}

/** Whether a job's Update spells out zero for everything, as that of a stored batch job does. No group inherits it. */
function isZeroed(update: Json | undefined): boolean {
  if (!isObject(update) || Object.values(update).some(Boolean)) return false;
  return Object.keys(UPDATE).every((name) => !isAbsent(field(update, name)));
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
  const inherited = field(group, 'RestartPolicy');
  let task = withFields(sent, {
    RestartPolicy: fill(field(sent, 'RestartPolicy'), isObject(inherited) ? inherited : {}),
    Resources: storedResources(sent),
    Identity: fill(field(sent, 'Identity'), { Name: 'default', Audience: ['nomadproject.io'] }),
  });
  task = mapField(task, 'Templates', (template) =>
    word(template, 'ChangeMode') === 'signal' ? fill(template, { ChangeSignal: 'SIGHUP' }) : template,
  );
  for (const name of ['Templates', 'Vault', 'Identity', 'Identities']) task = mapField(task, name, withUpperCaseSignal);
  task = mapField(task, 'Artifacts', (artifact) => {
    const file = word(artifact, 'GetterMode') === 'file' ? posix.basename(word(artifact, 'GetterSource')) : '';
    return fill(artifact, { RelativeDest: `local/${file}` });
  });
  return mapField(task, 'Services', (service) => storedService(service, word(sent, 'Name'), group, job));
}

function storedResources(task: JsonObject): JsonObject {
  const resources = field(task, 'Resources');
  return fill(resources, { CPU: isAbsent(field(resources, 'Cores')) ? 100 : 0 });
}

function withUpperCaseSignal(block: JsonObject): JsonObject {
  const signal = word(block, 'ChangeSignal');
  return signal ? withFields(block, { ChangeSignal: signal.toUpperCase() }) : block;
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
  // A Connect native service in a group of one task belongs to that task.
  const isNative = field(sent, 'Connect', 'Native') === true;
  const [only, another] = isNative ? blocks(group, 'Tasks') : [];
  const owner = task ?? (another ? undefined : field(only, 'Name'));
  let service = fill(withFields(withoutCheckRestart(sent), { Name, Namespace }), { ...SERVICE, TaskName: owner });
  service = mapField(service, 'Connect', storedConnect);
  const inherited = {
    Name: `service: ${JSON.stringify(Name)} check`,
    TaskName: field(service, 'TaskName'),
    OnUpdate: field(service, 'OnUpdate'),
  };
  return mapField(service, 'Checks', (check) => withCheckRestart(fill(check, inherited), field(sent, 'CheckRestart')));
}

/** Nomad keeps a service's CheckRestart only in its checks. Without checks it stays, for any that a rival adds. */
export function withoutCheckRestart(service: JsonObject): JsonObject {
  return blocks(service, 'Checks').length > 0 ? withFields(service, { CheckRestart: undefined }) : service;
}

/** A check's own fields win over its service's, unless they are zero. Only Grace has a zero that counts. */
function withCheckRestart(check: JsonObject, ofService: Json | undefined): JsonObject {
  if (!isObject(ofService)) return check;
  const own = (name: string): Json | undefined => field(check, 'CheckRestart', name);
  const CheckRestart = {
    Limit: own('Limit') || field(ofService, 'Limit'),
    Grace: own('Grace') ?? field(ofService, 'Grace'),
    IgnoreWarnings: own('IgnoreWarnings') || field(ofService, 'IgnoreWarnings'),
  };
  return withFields(check, { CheckRestart });
}

function storedConnect(sent: JsonObject): JsonObject {
  const connect = mapField(sent, 'SidecarTask', (task) => withFields(task, { Resources: storedResources(task) }));
  return mapField(connect, 'Gateway', (gateway) =>
    withFields(gateway, { Proxy: withoutAddressNames(fill(field(gateway, 'Proxy'), GATEWAY_PROXY)) }),
  );
}

/** The CLI repeats the key of each bind address as its Name, which Nomad does not store. */
function withoutAddressNames(proxy: JsonObject): JsonObject {
  return mapField(proxy, 'EnvoyGatewayBindAddresses', (addresses) =>
    Object.keys(addresses).reduce(
      (all, key) => mapField(all, key, (address) => without(address, new Set(['Name']))),
      addresses,
    ),
  );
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
    if (value === 0) return ZERO_IS_UNSET.has(name);
    return isAbsent(value) || value === '' || (Array.isArray(value) && value.length === 0);
  });
  return withFields(isObject(block) ? block : {}, Object.fromEntries(missing));
}
