// What a job file may say, block by block, as people write it. Nomad's community edition refuses `multiregion`, `numa`,
// `schedule` and a task's `scaling`, so those are not here.

/** Which wording each feature has in one file. A feature that is not listed is left out. */
export type Choices = {
  type: 'service' | 'batch' | 'system' | 'sysbatch';
  bridge: boolean;
  has: Record<string, number>;
};

export interface Feature {
  /** The block of the skeleton in job-file.ts that it goes into. */
  at: string;
  /** Any two of them collide. `;` stands for a new line, and `@{` for the start of one of Nomad's own variables. */
  wordings: string[];
  /** Whether Nomad accepts it in this file. */
  fits?: (file: Choices) => boolean;
}

const service = ({ type }: Choices) => type === 'service';
const batch = ({ type }: Choices) => type.endsWith('batch');
const counted = ({ type }: Choices) => !type.startsWith('sys');
const bridge = (file: Choices) => file.bridge;
const hasAny = (file: Choices, ...names: string[]) => names.some((name) => name in file.has);

const values = (at: string, key: string, ...all: unknown[]): Feature => ({
  at,
  wordings: all.map((value) => `${key} = ${JSON.stringify(value)}`),
});
const blocks = (at: string, head: string, ...bodies: string[]): Feature => ({
  at,
  wordings: bodies.map((body) => `${head} {; ${body}; }`),
});
const only = (fits: Feature['fits'], feature: Feature): Feature => ({ ...feature, fits });
const rule = (attribute: string, operator: string, value: string) =>
  `attribute = "@{${attribute}}"; operator = "${operator}"; value = "${value}"`;

const RUNS = 'driver = "docker"; config {; image = "busybox:1"; }';
const TCP = 'type = "tcp"; interval = "10s"; timeout = "2s"';
const HTTP = 'type = "http"; path = "/health"; interval = "10s"; timeout = "2s"';
const upstream = (port: number) => `upstreams {; destination_name = "db"; local_bind_port = ${port}; }`;
const sidecar = (body: string, more = '') => `connect {; sidecar_service {; ${body}; }; ${more}; }`;
const gateway = (body: string) => `connect {; gateway {; ${body}; }; }`;
const listener = (port: number) => `ingress {; listener {; port = ${port}; service {; name = "web"; }; }; }`;
const securedListener = (name: string) =>
  `ingress {; tls {; enabled = true; sds {; cluster_name = "sds"; cert_resource = "${name}"; }; }; listener {; port = 8443; protocol = "http"; service {; name = "web"; hosts = ["web.invalid"]; request_headers {; add {; Via = "door"; }; }; response_headers {; set {; Server = "door"; }; }; }; }; }`;
const secret = (path: string) => `provider = "nomad"; path = "${path}"`;

/** The wording of `connect` with a transparent proxy, which must be the only Connect service of its group. */
const TRANSPARENT = 3;
const OTHER_CONNECT = ['exposed', 'ingress', 'secured', 'terminating', 'mesh'];

// biome-ignore format: one feature to a line
export const FEATURES: Record<string, Feature> = {
  priority: values('job', 'priority', 60, 70),
  datacenters: values('job', 'datacenters', ['dc1'], ['dc1', 'dc2']),
  nodePool: values('job', 'node_pool', 'all', 'edge'),
  allAtOnce: values('job', 'all_at_once', true),
  team: values('meta', 'team', 'a', 'b'),
  tier: values('meta', 'tier', '1', ''),
  kernel: blocks('job', 'constraint', rule('attr.kernel.name', '=', 'linux'), rule('attr.kernel.name', '!=', 'windows')),
  distinct: only(counted, blocks('job', 'constraint', 'distinct_hosts = true')),
  jobAffinity: only(counted, blocks('job', 'affinity', rule('meta.rack', '=', 'r1'), `${rule('meta.rack', '=', 'r1')}; weight = -20`)),
  jobSpread: only(counted, blocks('job', 'spread', 'attribute = "@{node.datacenter}"', 'attribute = "@{node.datacenter}"; target "dc1" {; percent = 70; }')),
  ui: blocks('job', 'ui', 'description = "One"', 'description = "Two"; link {; label = "Docs"; url = "https://docs.invalid"; }'),
  periodic: only(batch, blocks('job', 'periodic', 'crons = ["0 0 1 1 *"]', 'cron = "0 0 2 1 *"; prohibit_overlap = true; time_zone = "Europe/Paris"', 'crons = ["@yearly"]; enabled = false')),
  parameterized: only(batch, blocks('job', 'parameterized', 'meta_optional = ["who"]', 'payload = "required"; meta_required = ["who"]', 'payload = "forbidden"')),
  maxParallel: only(service, values('jobUpdate', 'max_parallel', 2, 3)),
  stagger: only(service, values('jobUpdate', 'stagger', '10s', '20s')),
  autoRevert: only(service, values('jobUpdate', 'auto_revert', true)),
  jobMigrate: only(service, blocks('job', 'migrate', 'min_healthy_time = "20s"', 'min_healthy_time = "30s"')),
  jobReschedule: only(counted, blocks('job', 'reschedule', 'delay = "40s"', 'delay = "50s"')),
  jobVault: only((file) => !hasAny(file, 'groupVault', 'taskVault'), blocks('job', 'vault', 'role = "a"', 'role = "b"')),
  jobSecret: blocks('job', 'secret "shared"', secret('shared/a'), secret('shared/b')),
  worker: blocks('job', 'group "worker"', `task "work" {; ${RUNS}; user = "a"; }`, `task "work" {; ${RUNS}; user = "b"; kill_signal = "SIGQUIT"; service {; }; }`),
  native: blocks('job', 'group "native"', ...['a', 'b'].map((tag) => `network {; port "rpc" {}; }; service {; name = "native"; port = "rpc"; tags = ["${tag}"]; connect {; native = true; }; check {; ${HTTP}; }; }; task "app" {; ${RUNS}; }`)),

  count: only(counted, values('group', 'count', 2, 3)),
  scaling: only(counted, blocks('group', 'scaling', 'min = 1; max = 5', 'min = 1; max = 9; policy {; cooldown = "1m"; check "cpu" {; query = "avg_cpu"; strategy "target-value" {; target = 70; }; }; }')),
  canary: only(service, values('groupUpdate', 'canary', 1, 2)),
  healthCheck: only(service, values('groupUpdate', 'health_check', 'task_states', 'manual')),
  groupMigrate: only(service, blocks('group', 'migrate', 'healthy_deadline = "6m"', 'healthy_deadline = "7m"')),
  groupReschedule: only(counted, blocks('group', 'reschedule', 'max_delay = "2h"', 'max_delay = "3h"')),
  attempts: values('restart', 'attempts', 0, 5),
  restartDelay: values('restart', 'delay', '20s', '25s'),
  disk: blocks('group', 'ephemeral_disk', 'size = 500', 'size = 600; sticky = true'),
  disconnect: only(counted, blocks('group', 'disconnect', 'lost_after = "1h"', 'lost_after = "2h"; replace = false; reconcile = "keep_original"')),
  groupDelay: values('group', 'shutdown_delay', '5s', '9s'),
  groupMeta: blocks('group', 'meta', 'role = "a"', 'role = "b"'),
  groupConsul: blocks('group', 'consul', ''),
  groupVault: only((file) => !hasAny(file, 'jobVault', 'taskVault'), blocks('group', 'vault', '', 'change_mode = "signal"; change_signal = "sigusr2"')),
  groupRule: blocks('group', 'constraint', rule('meta.disk', '=', 'ssd'), rule('meta.disk', '=', 'hdd')),
  nomadVersion: blocks('group', 'constraint', rule('attr.nomad.version', 'semver', '>= 1.9.0'), rule('attr.nomad.version', 'semver', '>= 1.10.0')),
  vaultVersion: blocks('group', 'constraint', rule('attr.vault.version', 'semver', '>= 1.15.0'), rule('attr.vault.version', 'semver', '>= 1.16.0')),
  groupAffinity: only(counted, blocks('group', 'affinity', rule('node.class', '=', 'big'), rule('node.class', '=', 'small'))),
  groupSpread: only(counted, blocks('group', 'spread', 'attribute = "@{meta.zone}"', 'attribute = "@{meta.zone}"; weight = 80')),
  hostVolume: blocks('group', 'volume "data"', 'type = "host"; source = "data"', 'type = "host"; source = "data"; read_only = true'),
  csiVolume: blocks('group', 'volume "disk"', ...['ext4', 'xfs'].map((type) => `type = "csi"; source = "disk"; access_mode = "multi-node-multi-writer"; attachment_mode = "file-system"; mount_options {; fs_type = "${type}"; }`)),
  adminPort: blocks('network', 'port "admin"', '', 'to = 9000'),
  staticPort: blocks('network', 'port "metrics"', 'static = 9100', 'static = 9200; host_network = "private"'),
  dns: blocks('network', 'dns', 'servers = ["192.0.2.1"]', 'servers = ["192.0.2.2"]; searches = ["internal"]'),
  hostname: only(bridge, values('network', 'hostname', 'a', 'b')),
  cni: only(bridge, blocks('network', 'cni', 'args = { zone = "a" }', 'args = { zone = "b" }')),

  tags: values('service', 'tags', ['a'], ['a', 'b']),
  canaryTags: values('service', 'canary_tags', ['new'], ['next']),
  serviceMeta: blocks('service', 'meta', 'version = "1"', 'version = "2"'),
  canaryMeta: blocks('service', 'canary_meta', 'version = "3"', 'version = "4"'),
  taggedAddresses: blocks('service', 'tagged_addresses', 'wan = "192.0.2.1"', 'wan = "192.0.2.2"'),
  weights: blocks('service', 'weights', 'passing = 5', 'passing = 7; warning = 2'),
  serviceIdentity: blocks('service', 'identity', 'aud = ["consul.io"]; ttl = "2h"', 'aud = ["mesh"]; ttl = "3h"'),
  checks: { at: 'service', wordings: [
    `check {; ${HTTP}; }`,
    `check {; ${HTTP}; header {; Accept = ["text/plain"]; }; }; check_restart {; limit = 3; }`,
    `check {; name = "alive"; ${HTTP}; check_restart {; grace = "1m"; }; }; check_restart {; limit = 2; ignore_warnings = true; }`,
    `on_update = "ignore"; check {; type = "grpc"; interval = "5s"; timeout = "1s"; }`,
  ] },
  connect: only((file) => file.bridge && (file.has.connect !== TRANSPARENT || !hasAny(file, ...OTHER_CONNECT)), { at: 'service', wordings: [
    sidecar(''),
    sidecar(`tags = ["mesh"]; proxy {; ${upstream(5432)}; config {; protocol = "http"; }; }`),
    sidecar('', 'sidecar_task {; resources {; cpu = 50; }; env {; LEVEL = "debug"; }; }'),
    sidecar('proxy {; transparent_proxy {; no_dns = true; exclude_uids = ["7"]; }; }'),
    sidecar('port = "envoy"; proxy {; expose {; path {; path = "/metrics"; protocol = "http"; local_path_port = 9100; listener_port = "http"; }; }; }'),
    sidecar('proxy {; upstreams {; destination_name = "far"; datacenter = "dc2"; local_bind_port = 5433; mesh_gateway {; mode = "local"; }; config {; connect_timeout_ms = 900; }; }; }'),
  ] }),
  exposed: only(bridge, blocks('group', 'service', ...['', 'port = "http"'].map((port) => `name = "api"; port = "9001"; ${sidecar('')}; check {; name = "up"; expose = true; ${port}; ${HTTP}; }`))),
  ingress: only(bridge, blocks('group', 'service', ...[8080, 8081].map((port) => `name = "edge"; port = "8080"; ${gateway(listener(port))}`))),
  secured: only(bridge, blocks('group', 'service', ...['a', 'b'].map((name) => `name = "door"; port = "8443"; ${gateway(`proxy {; envoy_gateway_no_default_bind = true; envoy_gateway_bind_addresses "door" {; address = "0.0.0.0"; port = 8443; }; }; ${securedListener(name)}`)}`))),
  terminating: only(bridge, blocks('group', 'service', ...['db', 'cache'].map((name) => `name = "exit"; ${gateway(`proxy {}; terminating {; service {; name = "${name}"; }; }`)}`))),
  mesh: only(bridge, blocks('group', 'service', ...['5s', '9s'].map((time) => `name = "wan"; port = "http"; ${gateway(`mesh {}; proxy {; connect_timeout = "${time}"; }`)}`))),
  side: blocks('group', 'task "side"', `${RUNS}; lifecycle {; hook = "prestart"; }`, `${RUNS}; lifecycle {; hook = "poststart"; sidecar = true; }; kill_signal = "SIGWINCH"`),
  listed: blocks('group', 'task "listed"', ...['', `check {; ${TCP}; }`].map((check) => `${RUNS}; service {; name = "listed"; port = "http"; ${check}; }`)),
  discovered: blocks('job', 'group "discovered"', ...['tags = ["a"]', `tags = ["b"]; check {; ${TCP}; }`].map((more) => `network {; port "web" {}; }; service {; provider = "nomad"; port = "web"; ${more}; }; task "app" {; ${RUNS}; }`)),

  args: values('config', 'args', ['-v'], ['-v', '-q']),
  mount: blocks('config', 'mount', 'type = "tmpfs"; target = "/a"', 'type = "tmpfs"; target = "/b"'),
  level: values('env', 'LEVEL', 'info', 'debug'),
  empty: values('env', 'EMPTY', '', 'x'),
  user: values('task', 'user', 'app', 'nobody'),
  leader: values('task', 'leader', true),
  killSignal: values('task', 'kill_signal', 'SIGINT', 'SIGTERM'),
  killTimeout: values('task', 'kill_timeout', '20s', '30s'),
  taskDelay: values('task', 'shutdown_delay', '3s', '4s'),
  taskMeta: blocks('task', 'meta', 'owner = "a"', 'owner = "b"'),
  taskRule: blocks('task', 'constraint', rule('attr.cpu.arch', '=', 'amd64'), rule('attr.cpu.arch', '=', 'arm64')),
  taskAffinity: only(counted, blocks('task', 'affinity', rule('meta.gpu', '=', 'a'), rule('meta.gpu', '=', 'b'))),
  taskRestart: blocks('task', 'restart', 'mode = "delay"'),
  cpu: { at: 'resources', wordings: ['cpu = 200', 'cpu = 500'] },
  memory: values('resources', 'memory', 64, 128),
  memoryMax: values('resources', 'memory_max', 512, 1024),
  device: blocks('resources', 'device "nvidia/gpu"', '', `count = 2; constraint {; ${rule('device.attr.memory', '>=', '2 GiB')}; }; affinity {; ${rule('device.model', '=', 'a')}; }`),
  logs: blocks('task', 'logs', 'max_files = 3', 'max_files = 4; max_file_size = 5'),
  taskConsul: blocks('task', 'consul', ''),
  taskVault: only((file) => !hasAny(file, 'jobVault', 'groupVault'), blocks('task', 'vault', 'role = "a"', 'role = "b"; env = false')),
  taskSecret: blocks('task', 'secret "db"', secret('db/a'), `${secret('db/b')}; config {; namespace = "default"; }`),
  identity: blocks('task', 'identity', 'file = true; filepath = "local/a"', 'file = true; filepath = "local/b"; env = true'),
  cloudIdentity: blocks('task', 'identity', 'name = "cloud"; aud = ["cloud"]; file = true; ttl = "1h"', 'name = "cloud"; aud = ["cloud"]; file = true; ttl = "2h"; change_mode = "signal"; change_signal = "sighup"'),
  vaultIdentity: blocks('task', 'identity', 'name = "vault_default"; aud = ["vault.io"]; ttl = "2h"', 'name = "vault_default"; aud = ["other"]; ttl = "3h"'),
  template: blocks('task', 'template', 'destination = "local/env"; data = "A=1"; env = true', 'destination = "local/env"; data = "A=2"; env = true; uid = 0; wait {; min = "2s"; max = "9s"; }'),
  signalled: blocks('task', 'template', ...['SIGHUP', 'sigusr1'].map((signal) => `destination = "local/conf"; data = "a"; change_mode = "signal"; change_signal = "${signal}"`)),
  scripted: blocks('task', 'template', ...['a', 'b'].map((name) => `destination = "local/run"; data = "a"; change_mode = "script"; change_script {; command = "/bin/${name}"; }`)),
  artifact: blocks('task', 'artifact', 'source = "https://files.invalid/a.tgz"', 'source = "https://files.invalid/b.tgz"; options {; archive = "false"; }; headers {; Accept = "*/*"; }'),
  fileArtifact: blocks('task', 'artifact', 'source = "https://files.invalid/tool"; mode = "file"', 'source = "https://mirror.invalid/tool"; mode = "file"; chown = true'),
  volumeMount: blocks('task', 'volume_mount', 'volume = "certs"; destination = "/certs"', 'volume = "certs"; destination = "/certs"; read_only = true'),
  taskService: blocks('task', 'service', 'port = "http"; tags = ["a"]', `port = "http"; tags = ["b"]; check {; type = "script"; command = "/bin/true"; interval = "10s"; timeout = "2s"; }; check_restart {; limit = 2; grace = "30s"; }`),
  action: blocks('task', 'action "flush"', 'command = "/bin/flush"', 'command = "/bin/flush"; args = ["-a"]'),
  payload: only(batch, blocks('task', 'dispatch_payload', 'file = "a.json"', 'file = "b.json"')),
  csiPlugin: blocks('task', 'csi_plugin', 'id = "disks"; type = "node"', 'id = "disks"; type = "monolith"; mount_dir = "/plugin"'),
};

const GROUPS = ['worker', 'native', 'discovered'];
const TASKS = ['side', 'listed'];
const OF_GROUPS = [
  'maxParallel',
  'stagger',
  'autoRevert',
  'jobMigrate',
  'jobReschedule',
  'canary',
  'healthCheck',
  'groupMigrate',
  'groupReschedule',
];
const OF_TASKS = ['jobVault', 'groupVault', 'taskVault', 'jobSecret', 'taskSecret'];

/**
 * Whether one feature is a group or task that comes or goes, and the other a setting that it may inherit. A stored job
 * does not show where a file had such a setting, so docs/nomad.md allows a conflict.
 */
export function mayInherit(heir: string, setting: string) {
  if (GROUPS.includes(heir)) return [...OF_GROUPS, ...OF_TASKS].includes(setting);
  return TASKS.includes(heir) && [...OF_TASKS, 'attempts', 'restartDelay'].includes(setting);
}
