// The parts of a stored job that Nomad may have added when it admitted the job. These are only guesses: plans.ts has
// the server confirm each one. A merge leaves the confirmed parts out, and Nomad makes them again for the merged job.
import { blocks } from '../../../clusters/nomad/job.ts';
import { mapField, withFields } from '../../../json/edit.ts';
import { field, isObject, type Json, type JsonObject, stringifyJson, word } from '../../../json/value.ts';

/** Says whether to leave out the part with this id. Equal parts in the same place have the same id in any version. */
type Drop = (id: string) => boolean;
/** The same question about a part of one group, task or service. */
type DropPart = (...part: (Json | undefined)[]) => boolean;

const IMPLIED_ATTRIBUTE = /^\$\{attr\.(consul\.|vault\.|nomad\.|plugins\.|os\.signals\})/;
/** Those for identities and for a Consul partition. Nomad adds its other constraints only where they are missing. */
const REPEATED_CONSTRAINT = /^\$\{attr\.(nomad\.version\} >= 1\.7\.0-a$|consul\..*partition\})/;
const IMPLICIT_IDENTITY = /^(consul|vault)_/;
const PROXY_KIND = /^connect-(proxy|ingress|terminating|mesh):/;
const PROXY_PORT = /^connect-(proxy|mesh)-/;
const CHECK_PORT = /^svc_.*_ck_[0-9a-f]{6}$/;
const TERMINATING_PORT = /^connect-terminating-/;

/** The ids of the parts that may be generated. */
export function candidates(job: JsonObject): string[] {
  const ids = new Set<string>();
  walk(job, (id) => {
    ids.add(id);
    return false;
  });
  return [...ids];
}

/** Whether a stored job has a constraint that Nomad would add a second time if the job were posted back as it is. */
export function repeatsConstraints(job: JsonObject): boolean {
  return blocks(job, 'TaskGroups').some((group) =>
    blocks(group, 'Constraints').some((constraint) =>
      REPEATED_CONSTRAINT.test(`${word(constraint, 'LTarget')} ${word(constraint, 'RTarget')}`),
    ),
  );
}

export function withoutParts(job: JsonObject, ids: ReadonlySet<string>): JsonObject {
  return walk(job, (id) => ids.has(id));
}

function walk(job: JsonObject, drop: Drop): JsonObject {
  return mapField(job, 'TaskGroups', (group) =>
    walkGroup(group, (...part) => drop(stringifyJson([word(group, 'Name'), ...part.map((each) => each ?? null)]))),
  );
}

function walkGroup(stored: JsonObject, drop: DropPart): JsonObject {
  const isProxy = (task: JsonObject): boolean => PROXY_KIND.test(word(task, 'Kind'));
  let group = filter(withoutImplied(stored, drop), 'Tasks', (task) => isProxy(task) && drop('task', task));
  group = mapField(group, 'Tasks', (task) => (isProxy(task) ? task : walkTask(task, within(drop, 'task', task))));
  group = mapField(group, 'Services', (service) => walkService(service, within(drop, 'service', service)));

  // A port that Nomad made for a check or a gateway goes with the reference to it.
  const [before, after] = [stored, group].map(portReferences);
  const sidecarPorts = blocks(stored, 'Services').map((service) => field(service, 'Connect', 'SidecarService', 'Port'));
  return mapField(group, 'Networks', (network) =>
    filter(network, 'DynamicPorts', (port) => {
      const label = word(port, 'Label');
      if (before?.has(label) && !after?.has(label)) return true;
      return field(port, 'To') === -1 && (PROXY_PORT.test(label) || sidecarPorts.includes(label)) && drop('port', port);
    }),
  );
}

function walkTask(stored: JsonObject, drop: DropPart): JsonObject {
  let task = filter(
    withoutImplied(stored, drop),
    'Identities',
    (identity) => IMPLICIT_IDENTITY.test(word(identity, 'Name')) && drop('identity', identity),
  );
  const kind = word(task, 'Kind');
  if (kind.startsWith('connect-native:') && drop('kind', kind)) task = withFields(task, { Kind: '' });
  return mapField(task, 'Services', (service) => walkService(service, within(drop, 'service', service)));
}

function walkService(stored: JsonObject, drop: DropPart): JsonObject {
  let service = stored;
  if (word(service, 'Provider') !== 'nomad') {
    // Nomad writes both names over whatever a file gives.
    service = mapField(service, 'Identity', (identity) => withFields(identity, { Name: '', ServiceName: '' }));
    const identity = field(service, 'Identity');
    if (isObject(identity) && drop('identity', identity)) service = withFields(service, { Identity: null });
  }
  if (TERMINATING_PORT.test(word(service, 'PortLabel')) && drop('port'))
    service = withFields(service, { PortLabel: '' });
  return withoutBindings(withoutExposed(service, drop), drop);
}

/** For a check with `expose`, Nomad adds a path to the sidecar's proxy, and a port if the check names none. */
function withoutExposed(service: JsonObject, drop: DropPart): JsonObject {
  const dropped = blocks(service, 'Checks').filter((check) => field(check, 'Expose') === true && drop('expose', check));
  if (dropped.length === 0) return service;
  const isOfDropped = (path: JsonObject): boolean =>
    dropped.some(
      (check) => word(check, 'PortLabel') === word(path, 'ListenerPort') && word(check, 'Path') === word(path, 'Path'),
    );
  const unbound = mapField(service, 'Checks', (check) =>
    dropped.includes(check) && CHECK_PORT.test(word(check, 'PortLabel')) ? withFields(check, { PortLabel: '' }) : check,
  );
  return mapPath(unbound, ['Connect', 'SidecarService', 'Proxy', 'Expose'], (expose) =>
    filter(expose, 'Paths', isOfDropped),
  );
}

/** In a bridge network, Nomad chooses the addresses of a gateway that names none. */
function withoutBindings(service: JsonObject, drop: DropPart): JsonObject {
  return mapPath(service, ['Connect', 'Gateway', 'Proxy'], (proxy) =>
    field(proxy, 'EnvoyGatewayNoDefaultBind') === true && drop('bindings', field(proxy, 'EnvoyGatewayBindAddresses'))
      ? withFields(proxy, { EnvoyGatewayNoDefaultBind: false, EnvoyGatewayBindAddresses: null })
      : proxy,
  );
}

function withoutImplied(owner: JsonObject, drop: DropPart): JsonObject {
  return filter(
    owner,
    'Constraints',
    (constraint) => IMPLIED_ATTRIBUTE.test(word(constraint, 'LTarget')) && drop('constraint', constraint),
  );
}

function portReferences(group: JsonObject): Set<string> {
  const users = blocks(group, 'Services').flatMap((service) => [service, ...blocks(service, 'Checks')]);
  return new Set(users.map((user) => word(user, 'PortLabel')));
}

function within(drop: DropPart, kind: string, owner: JsonObject): DropPart {
  return (...part) => drop(kind, word(owner, 'Name'), ...part);
}

/** Without the blocks of a list that match. An emptied list becomes null, as Nomad stores it. */
function filter(owner: JsonObject, list: string, matches: (block: JsonObject) => boolean): JsonObject {
  const all = field(owner, list);
  if (!Array.isArray(all)) return owner;
  const rest = all.filter((block) => !isObject(block) || !matches(block));
  return rest.length === all.length ? owner : withFields(owner, { [list]: rest.length > 0 ? rest : null });
}

function mapPath(block: JsonObject, [name, ...rest]: string[], change: (inner: JsonObject) => JsonObject): JsonObject {
  return name === undefined ? change(block) : mapField(block, name, (inner) => mapPath(inner, rest, change));
}
