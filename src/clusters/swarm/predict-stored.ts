// What dockerd makes of a posted service spec. It decodes the body into Go structs and converts those to SwarmKit's, so
// a read shows defaults that were never sent, and lacks empty values that were.
import { equal, foldName, isObject, type Json, type JsonObject } from '../../json/value.ts';

type Value = Json | undefined;
/** What is stored for one field. A value of the wrong type is left as it is, so it never passes for a stored one. */
type Rule = (sent: Value) => Value;
/** `apiVersion` is as in `1.41`. Without one, the daemon speaks its newest. */
export type Versioned = { readonly apiVersion?: string };

const CONTAINER = 'TaskTemplate.ContainerSpec';

/** Under an API version before 1.N the daemon silently drops these fields from a body. `*` is each element. */
const SINCE: [minor: number, paths: string[]][] = [
  [40, [`${CONTAINER}.Sysctls`, `${CONTAINER}.Privileges.CredentialSpec.Config`, `${CONTAINER}.Configs.*.Runtime`]],
  [40, ['TaskTemplate.Placement.MaxReplicas']],
  [41, [`${CONTAINER}.CapabilityAdd`, `${CONTAINER}.CapabilityDrop`, `${CONTAINER}.Ulimits`]],
  [41, ['TaskTemplate.Resources.Limits.Pids', 'Mode.ReplicatedJob', 'Mode.GlobalJob']],
  [
    44,
    [`${CONTAINER}.Privileges.Seccomp`, `${CONTAINER}.Privileges.AppArmor`, `${CONTAINER}.Privileges.NoNewPrivileges`],
  ],
  [44, [`${CONTAINER}.Healthcheck.StartInterval`]],
  [46, [`${CONTAINER}.OomScoreAdj`, `${CONTAINER}.Mounts.*.TmpfsOptions.Options`]],
  [52, ['TaskTemplate.Resources.SwapBytes', 'TaskTemplate.Resources.MemorySwappiness']],
];
const SINCE_AS_NAMES = SINCE.map(([minor, paths]) => [minor, paths.map((path) => path.split('.'))] as const);

/**
 * The spec that a read would show once the daemon has accepted this body, under the API version of `call` or else its
 * newest. A field that is not known here is kept as it was sent, since a newer daemon may store it. Two things are left
 * to the daemon: turning the names of networks into ids and, before API 1.30, pinning the image to a digest.
 * Services that run a plugin, which only an experimental daemon accepts, are not modelled.
 */
export function asStored(body: Json, call: Versioned = { apiVersion: undefined }): Json {
  let carried = body;
  for (const [minor, paths] of SINCE_AS_NAMES) {
    if (olderThan(call, minor)) for (const path of paths) carried = without(carried, path);
  }
  return SERVICE(carried) ?? null;
}

/** The fields that a request cannot carry under its API version. */
export function droppedPaths(call: Versioned): string[] {
  return SINCE.filter(([minor]) => olderThan(call, minor)).flatMap(([, paths]) => paths);
}

/** The value less the field at this path, in whatever case it is spelled. `*` is each element. */
export function without(value: Json, path: readonly string[], depth = 0): Json {
  const name = path[depth];
  if (name === '*') return Array.isArray(value) ? value.map((element) => without(element, path, depth + 1)) : value;
  if (name === undefined || !isObject(value)) return value;
  // Most specs lack most of the fields that are asked for, so a copy is made only when something goes.
  let rest = value;
  for (const key of Object.keys(value)) {
    if (key.length !== name.length || foldName(key) !== foldName(name)) continue;
    const member = value[key];
    const kept = depth + 1 < path.length && member !== undefined ? without(member, path, depth + 1) : undefined;
    if (kept !== undefined && kept === member) continue;
    if (rest === value) rest = { ...value };
    if (kept === undefined) delete rest[key];
    else rest[key] = kept;
  }
  return rest;
}

/** A block that may be left out, and is stored even if it is empty. Fields without a rule keep their zero, too. */
function block(rules: Record<string, Rule>): Rule {
  const fields = Object.entries(rules);
  const spellings = new Map(fields.map(([name]) => [foldName(name), name]));
  const applyRules = (given: JsonObject): JsonObject => {
    const stored: JsonObject = {};
    for (const [name, rule] of fields) {
      const value = rule(given[name]);
      if (value !== undefined && value !== null) stored[name] = value;
    }
    return stored;
  };
  return (sent) => {
    if (!isObject(sent)) return sent ?? undefined;
    const names = Object.keys(sent);
    if (names.every((name) => Object.hasOwn(rules, name))) return applyRules(sent);
    // Go combines the values of a field that is spelled in two ways, and that is not imitated here.
    if (new Set(names.map(foldName)).size !== names.length) return sent;
    const given = Object.entries(sent).filter(([, value]) => value !== undefined && value !== null);
    const respelled = given.map(([name, value]): [string, Value] => [spellings.get(foldName(name)) ?? name, value]);
    const unknown = given.filter(([name]) => !spellings.has(foldName(name)));
    return { ...applyRules(Object.fromEntries(respelled)), ...Object.fromEntries(unknown) };
  };
}

function listOf(element: Rule): Rule {
  return (sent) => {
    if (!Array.isArray(sent)) return sent;
    return sent.length > 0 ? sent.map((item) => element(item) ?? null) : undefined;
  };
}

/** Left out of a read if it holds this value. */
function omitted(zero: Json): Rule {
  return (sent) => (equal(sent, zero) ? undefined : sent);
}

/** Takes this value if it was left out. A zero that was sent stays. */
function filled(fallback: Json): Rule {
  return (sent) => sent ?? fallback;
}

/** One of a few words, of which the empty one stands for the default. */
function choice(fallback: string): Rule {
  return (sent) => (sent === '' ? fallback : (sent ?? fallback));
}

/** A choice that the daemon takes in any letter case. */
function anyCase(fallback: string): Rule {
  return (sent) => choice(fallback)(typeof sent === 'string' ? sent.toLowerCase() : sent);
}

/** A pointer in Go: a zero is stored, and means something else than leaving the field out. */
const OPTIONAL: Rule = (sent) => sent;
const TEXT = omitted('');
const NUMBER = omitted(0);
const FLAG = omitted(false);
const TEXTS = listOf(filled(''));

/** Go reads a null entry as an empty string, so the key is stored. */
const TEXT_MAP: Rule = (sent) => {
  if (!isObject(sent)) return sent;
  const values = Object.values(sent);
  if (values.length > 0 && values.every((value) => typeof value === 'string')) return sent;
  const entries = Object.entries(sent).filter(([, value]) => value !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries.map(([key, value]) => [key, value ?? ''])) : undefined;
};

const DRIVER = block({ Name: TEXT, Options: TEXT_MAP });
const NETWORKS = listOf(block({ Target: TEXT, Aliases: TEXTS, DriverOpts: TEXT_MAP }));
const FILE = block({ Name: filled(''), UID: filled(''), GID: filled(''), Mode: filled(0) });

const BIND_FIELDS = {
  NonRecursive: FLAG,
  CreateMountpoint: FLAG,
  ReadOnlyNonRecursive: FLAG,
  ReadOnlyForceRecursive: FLAG,
};

/** Unlike other blocks, this one is not stored if it is empty. */
const BIND_OPTIONS: Rule = (sent) =>
  equal(block({ ...BIND_FIELDS, Propagation: TEXT })(sent), {})
    ? undefined
    : block({ ...BIND_FIELDS, Propagation: anyCase('rprivate') })(sent);

const MOUNT = block({
  Type: anyCase('bind'),
  Source: TEXT,
  Target: TEXT,
  ReadOnly: FLAG,
  // Compose files may set Consistency, but the daemon does not pass it on to SwarmKit's mount.
  Consistency: (sent) => (typeof sent === 'string' ? undefined : sent),
  BindOptions: BIND_OPTIONS,
  VolumeOptions: block({ NoCopy: FLAG, Labels: TEXT_MAP, Subpath: TEXT, DriverConfig: DRIVER }),
  TmpfsOptions: block({ SizeBytes: NUMBER, Mode: NUMBER, Options: listOf(OPTIONAL) }),
  // SwarmKit has no place for this block, which the CLI sends empty with a cluster volume.
  ClusterOptions: omitted({}),
});

const PRIVILEGES = block({
  CredentialSpec: block({ Config: filled(''), File: filled(''), Registry: filled('') }),
  SELinuxContext: block({
    Disable: filled(false),
    User: filled(''),
    Role: filled(''),
    Type: filled(''),
    Level: filled(''),
  }),
  Seccomp: block({ Mode: choice('default'), Profile: TEXT }),
  AppArmor: block({ Mode: choice('default') }),
  // Daemons that know this field show it when it is false. Leaving it out suits those that do not, too.
  NoNewPrivileges: FLAG,
});

const CONTAINER_SPEC = block({
  Image: TEXT,
  Labels: TEXT_MAP,
  Command: TEXTS,
  Args: TEXTS,
  Hostname: TEXT,
  Env: TEXTS,
  Dir: TEXT,
  User: TEXT,
  Groups: TEXTS,
  Privileges: PRIVILEGES,
  Init: OPTIONAL,
  StopSignal: TEXT,
  TTY: FLAG,
  OpenStdin: FLAG,
  ReadOnly: FLAG,
  Mounts: listOf(MOUNT),
  StopGracePeriod: OPTIONAL,
  Healthcheck: block({
    Test: TEXTS,
    Interval: NUMBER,
    Timeout: NUMBER,
    StartPeriod: NUMBER,
    StartInterval: NUMBER,
    Retries: NUMBER,
  }),
  Hosts: TEXTS,
  DNSConfig: block({ Nameservers: TEXTS, Search: TEXTS, Options: TEXTS }),
  Secrets: listOf(block({ File: FILE, SecretID: filled(''), SecretName: filled('') })),
  Configs: listOf(block({ File: FILE, Runtime: OPTIONAL, ConfigID: filled(''), ConfigName: filled('') })),
  Isolation: anyCase('default'),
  Sysctls: TEXT_MAP,
  CapabilityAdd: TEXTS,
  CapabilityDrop: TEXTS,
  Ulimits: listOf(block({ Name: filled(''), Hard: filled(0), Soft: filled(0) })),
  OomScoreAdj: NUMBER,
});

const GENERIC_RESOURCE = block({
  NamedResourceSpec: block({ Kind: TEXT, Value: TEXT }),
  DiscreteResourceSpec: block({ Kind: TEXT, Value: NUMBER }),
});

const TASK = block({
  ContainerSpec: CONTAINER_SPEC,
  Resources: block({
    Limits: block({ NanoCPUs: NUMBER, MemoryBytes: NUMBER, Pids: NUMBER }),
    Reservations: block({ NanoCPUs: NUMBER, MemoryBytes: NUMBER, GenericResources: listOf(GENERIC_RESOURCE) }),
    SwapBytes: OPTIONAL,
    MemorySwappiness: OPTIONAL,
  }),
  RestartPolicy: block({ Condition: choice('any'), Delay: OPTIONAL, MaxAttempts: filled(0), Window: OPTIONAL }),
  Placement: block({
    Constraints: TEXTS,
    Preferences: listOf(block({ Spread: block({ SpreadDescriptor: filled('') }) })),
    MaxReplicas: NUMBER,
    Platforms: listOf(block({ Architecture: TEXT, OS: TEXT })),
  }),
  Networks: NETWORKS,
  LogDriver: DRIVER,
  ForceUpdate: filled(0),
  Runtime: choice('container'),
});

/** The daemon holds a ratio in 32 bits, and prints the fewest digits that give those bits back. */
const RATIO: Rule = (sent) => {
  if (typeof sent !== 'number') return sent ?? 0;
  const held = Math.fround(sent);
  for (let digits = 1; digits <= 9; digits++) {
    const printed = Number(held.toPrecision(digits));
    if (Math.fround(printed) === held) return printed;
  }
  return sent;
};

// Parallelism is 1 if the whole block is left out, but 0, which means all at once, if only the field is.
const ROLLOUT = block({
  Parallelism: filled(0),
  Delay: NUMBER,
  FailureAction: choice('pause'),
  Monitor: NUMBER,
  MaxFailureRatio: RATIO,
  Order: choice('stop-first'),
});

const REPLICATED_JOB: Rule = (sent) => {
  const job = block({ MaxConcurrent: filled(1), TotalCompletions: OPTIONAL })(sent);
  return isObject(job) ? { TotalCompletions: job.MaxConcurrent, ...job } : job;
};

const MODES = block({
  Replicated: block({ Replicas: filled(1) }),
  Global: OPTIONAL,
  ReplicatedJob: REPLICATED_JOB,
  GlobalJob: OPTIONAL,
});

const MODE: Rule = (sent) => {
  const mode = MODES(sent ?? {});
  return equal(mode, {}) ? { Replicated: { Replicas: 1 } } : mode;
};

const PORT = block({
  Name: TEXT,
  Protocol: anyCase('tcp'),
  TargetPort: NUMBER,
  PublishedPort: NUMBER,
  PublishMode: anyCase('ingress'),
});

const SERVICE = block({
  Name: TEXT,
  Labels: (sent) => TEXT_MAP(sent) ?? {},
  TaskTemplate: TASK,
  Mode: MODE,
  UpdateConfig: ROLLOUT,
  RollbackConfig: ROLLOUT,
  Networks: NETWORKS,
  EndpointSpec: block({ Mode: choice('vip'), Ports: listOf(PORT) }),
});

/** Whether a request is made under an API version before 1.`minor`. */
export function olderThan({ apiVersion }: Versioned, minor: number): boolean {
  if (apiVersion === undefined) return false;
  const askedMajor = Number.parseInt(apiVersion, 10) || 0;
  const askedMinor = Number(/\.(\d*)/.exec(apiVersion)?.[1] ?? 0);
  return askedMajor < 1 || (askedMajor === 1 && askedMinor < minor);
}
