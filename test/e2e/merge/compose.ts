// Sparse stack files, made of every service key that `docker stack deploy` turns into a spec.
import type { Random } from '../../lab/random.ts';

/** One thing that a person edits. Edits of two subjects never collide, and two different edits of one always do. */
interface Subject {
  /** Each is a part of a service. `PORT` stands for a number that no other service publishes. */
  values: object[];
  /** For each value, the flags of `service update` that add it. */
  flags?: string[];
}

/** The chosen value of each subject that a service has. */
export type Choices = Record<string, number | undefined>;

const nest = (path: string, value) => path.split('.').reduceRight((inner, name) => ({ [name]: inner }), value);
const key = (path: string, values: unknown[], ...flags: string[]): Subject => ({
  values: values.map((value) => nest(path, value)),
  flags,
});
const flag = (path: string, name: string, values: (string | number)[]) =>
  key(path, values, ...values.map((value) => `--${name}=${value}`));
const entry = (path: string, values: unknown[], ...flags: string[]) =>
  key(
    path,
    values.map((value) => [value]),
    ...flags,
  );

const rollout = (kind: string) => ({
  [`${kind} parallelism`]: flag(`deploy.${kind}_config.parallelism`, `${kind}-parallelism`, [0, 1, 2]),
  [`${kind} delay`]: flag(`deploy.${kind}_config.delay`, `${kind}-delay`, ['0s', '3s', '1m']),
  [`${kind} action`]: flag(`deploy.${kind}_config.failure_action`, `${kind}-failure-action`, ['pause', 'continue']),
  [`${kind} monitor`]: flag(`deploy.${kind}_config.monitor`, `${kind}-monitor`, ['5s', '1s', '20s']),
  [`${kind} ratio`]: flag(`deploy.${kind}_config.max_failure_ratio`, `${kind}-max-failure-ratio`, [0.1, 0.3]),
  [`${kind} order`]: flag(`deploy.${kind}_config.order`, `${kind}-order`, ['stop-first', 'start-first']),
});

export const SUBJECTS: Record<string, Subject> = {
  image: key('image', ['app:2', 'docker.io/library/app:3', 'registry.invalid:5000/team/app']),
  command: key('command', ['serve --fast', ['sleep', '1'], []]),
  entrypoint: key('entrypoint', ['/init', ['sh', '-c']], '--entrypoint=/init'),
  hostname: flag('hostname', 'hostname', ['one', '{{.Node.Hostname}}']),
  user: flag('user', 'user', ['1000', 'nobody:nogroup']),
  working_dir: flag('working_dir', 'workdir', ['/srv', '/']),
  init: key('init', [true, false], '--init'),
  tty: key('tty', [true, false], '--tty'),
  stdin_open: key('stdin_open', [true, false]),
  read_only: key('read_only', [true, false], '--read-only'),
  isolation: flag('isolation', 'isolation', ['default', 'process']),
  stop_signal: flag('stop_signal', 'stop-signal', ['SIGINT', 'SIGQUIT']),
  stop_grace_period: flag('stop_grace_period', 'stop-grace-period', ['10s', '1m30s', '0s']),
  credential_spec: key('credential_spec', [{ file: 'a.json' }, { registry: 'b' }, { config: 'gmsa' }]),
  'variable A': key('environment.A', ['1', 2, ''], '--env-add=A=1', '--env-add=A=2', '--env-add=A='),
  'variable Z': key('environment.Z', ['a=b', null], '--env-add=Z=a=b'),
  env_file: key('env_file', ['one.env', ['two.env']]),
  'container label': key('labels.team', ['a', ''], '--container-label-add=team=a'),
  'service label': key('deploy.labels.tier', ['a', 'b'], '--label-add=tier=a', '--label-add=tier=b'),
  'another service label': key('deploy.labels.Tier', ['a', 80], '--label-add=Tier=a'),
  sysctl: key(
    'sysctls',
    [{ 'net.core.somaxconn': 512 }, { 'net.core.somaxconn': '9' }],
    '--sysctl-add=net.core.somaxconn=512',
  ),
  'ulimit nofile': key('ulimits.nofile', [64, { soft: 64, hard: 128 }], '--ulimit-add=nofile=64'),
  'ulimit core': key('ulimits.core', [1, 2], '--ulimit-add=core=1'),
  'cap_add NET_ADMIN': entry('cap_add', ['NET_ADMIN'], '--cap-add=NET_ADMIN'),
  'cap_add CHOWN': entry('cap_add', ['chown'], '--cap-add=CHOWN'),
  cap_drop: entry('cap_drop', ['MKNOD'], '--cap-drop=MKNOD'),
  dns: key('dns', ['10.0.0.2', ['10.0.0.9', '10.0.0.1'], ['10.0.0.1', '10.0.0.9']]),
  dns_search: key('dns_search', ['a.test', ['z.test', 'b.test']]),
  extra_hosts: key(
    'extra_hosts',
    [{ db: '10.0.0.3' }, ['z:10.0.0.5', 'a:10.0.0.4'], ['a:10.0.0.4', 'z:10.0.0.5']],
    '--host-add=db:10.0.0.3',
  ),
  logging: key(
    'logging',
    [{ driver: 'local' }, { options: { 'max-size': '1m' } }, { driver: 'json-file', options: { 'max-file': 3 } }],
    '--log-driver=local',
  ),
  'health test': key('healthcheck.test', ['true', ['CMD', 'false'], ['NONE']], '--health-cmd=true'),
  'health interval': key('healthcheck.interval', ['5s', '1m']),
  'health timeout': key('healthcheck.timeout', ['1s', '2s']),
  'health retries': key('healthcheck.retries', [0, 3, 5]),
  'health start_period': key('healthcheck.start_period', ['10s', '20s']),
  'health disable': key('healthcheck.disable', [false]),
  'volume /b': entry('volumes', [
    'logs:/b',
    'logs:/b:ro',
    { type: 'volume', source: 'logs', target: '/b', volume: { nocopy: true } },
  ]),
  'volume /a': entry('volumes', ['data:/a', '/a', 'nfs:/a']),
  'bind /etc': entry(
    'volumes',
    [
      '/etc:/etc:ro',
      '/etc:/etc:rslave',
      { type: 'bind', source: '/opt', target: '/etc', consistency: 'cached', bind: {} },
    ],
    '--mount-add=type=bind,src=/etc,dst=/etc,ro',
  ),
  'tmpfs /run': entry(
    'volumes',
    [
      { type: 'tmpfs', target: '/run' },
      { type: 'tmpfs', target: '/run', tmpfs: { size: 4096 } },
    ],
    '--mount-add=type=tmpfs,dst=/run',
  ),
  'secret z': entry(
    'secrets',
    ['z', { source: 'z', mode: 0o400 }, { source: 'z', uid: '1', gid: '1' }],
    '--secret-add=z',
  ),
  'secret a': entry(
    'secrets',
    [
      { source: 'a', target: 'key' },
      { source: 'a2', target: 'key' },
    ],
    '--secret-add=source=a,target=key',
  ),
  'config z': entry('configs', ['z', { source: 'z', mode: 0o440 }], '--config-add=z'),
  'config a': entry(
    'configs',
    [
      { source: 'a', target: '/conf' },
      { source: 'a2', target: '/conf' },
    ],
    '--config-add=source=a,target=/conf',
  ),
  'port 80': entry('ports', ['PORT:80'], '--publish-add=PORT:80'),
  'port 9': entry('ports', [9], '--publish-add=target=9'),
  'port 53': entry(
    'ports',
    [{ target: 53, protocol: 'udp', mode: 'host' }],
    '--publish-add=target=53,protocol=udp,mode=host',
  ),
  'port range': entry('ports', ['7000-7001/udp']),
  'network back': key(
    'networks.back',
    [null, { aliases: ['db'] }, { aliases: ['cache'] }],
    '--network-add=name=back,alias=NAME',
  ),
  'network front': key('networks.front', [null, { aliases: ['www'] }], '--network-add=name=front,alias=NAME'),
  endpoint_mode: flag('deploy.endpoint_mode', 'endpoint-mode', ['vip', 'dnsrr']),
  replicas: flag('deploy.replicas', 'replicas', [0, 1, 2]),
  'cpu limit': flag('deploy.resources.limits.cpus', 'limit-cpu', ['0.5', '2']),
  'memory limit': flag('deploy.resources.limits.memory', 'limit-memory', ['64M', '1G']),
  'pids limit': flag('deploy.resources.limits.pids', 'limit-pids', [10, 20]),
  'cpu reservation': flag('deploy.resources.reservations.cpus', 'reserve-cpu', ['0.1', '0.25']),
  'memory reservation': flag('deploy.resources.reservations.memory', 'reserve-memory', ['16M', '32M']),
  ...Object.fromEntries(
    ['ssd', 'gpu'].map((kind) => [
      `generic ${kind}`,
      entry(
        'deploy.resources.reservations.generic_resources',
        [1, 2].map((value) => ({ discrete_resource_spec: { kind, value } })),
        `--generic-resource-add=${kind}=1`,
      ),
    ]),
  ),
  'restart condition': flag('deploy.restart_policy.condition', 'restart-condition', ['any', 'on-failure', 'none']),
  'restart delay': flag('deploy.restart_policy.delay', 'restart-delay', ['5s', '0s', '30s']),
  'restart attempts': flag('deploy.restart_policy.max_attempts', 'restart-max-attempts', [0, 3, 4]),
  'restart window': flag('deploy.restart_policy.window', 'restart-window', ['1m', '2m']),
  'constraint role': entry(
    'deploy.placement.constraints',
    ['node.role==manager'],
    '--constraint-add=node.role==manager',
  ),
  'constraint zone': entry('deploy.placement.constraints', ['node.labels.zone != b']),
  preferences: key(
    'deploy.placement.preferences',
    [[{ spread: 'node.labels.a' }], [{ spread: 'node.labels.b' }, { spread: 'node.labels.a' }]],
    '--placement-pref-add=spread=node.labels.a',
  ),
  max_replicas_per_node: flag('deploy.placement.max_replicas_per_node', 'replicas-max-per-node', [1, 2]),
  ...rollout('update'),
  ...rollout('rollback'),
  // Only docker 29 reads these three.
  oom_score_adj: key('oom_score_adj', [100]),
  'health start_interval': key('healthcheck.start_interval', ['1s']),
  'network driver_opts': key('networks.side', [{ driver_opts: { a: '1' } }, { driver_opts: { a: 2 } }]),
};
const NEWER = ['oom_score_adj', 'health start_interval', 'network driver_opts'];

export const subjectsOf = (cli: string) =>
  Object.keys(SUBJECTS).filter((name) => cli === 'docker-29' || !NEWER.includes(name));

/** A subject's neighbours in the table tend to share its block, where a merge has the most to get wrong. */
export function neighbour(random: Random, names: string[], name: string) {
  return names.at((names.indexOf(name) + random.pick([-2, -1, 1, 2])) % names.length);
}

/** Whether Swarm takes a service of this mode with these choices. */
export function isValid(mode: string | undefined, choices: Choices) {
  const has = (pattern: RegExp) =>
    Object.keys(choices).some((name) => pattern.test(name) && choices[name] !== undefined);
  if (choices.endpoint_mode === 1 && has(/^port (80|9|range)/)) return false;
  if (mode?.startsWith('global') && has(/^replicas/)) return false;
  return !(mode?.endsWith('job') && has(/^(update|rollback) /));
}

function combine(a, b) {
  if (Array.isArray(a) && Array.isArray(b)) return [...a, ...b];
  if (!a || !b || typeof a !== 'object' || typeof b !== 'object') return b;
  return { ...a, ...Object.fromEntries(Object.keys(b).map((name) => [name, combine(a[name], b[name])])) };
}

export function service(fixed: object, choices: Choices) {
  const parts = Object.keys(SUBJECTS).flatMap((name) =>
    choices[name] === undefined ? [] : [SUBJECTS[name].values[choices[name]]],
  );
  const whole = parts.reduce(combine, { image: 'app', ...fixed }) as any;
  // Naming a network takes a service off the default one, which would be a second edit.
  return whole.networks ? combine(whole, { networks: { default: null } }) : whole;
}

export const EXTERNAL = {
  networks: ['back', 'front', 'side'],
  secrets: ['a', 'a2', 'z'],
  configs: ['a', 'a2', 'z', 'gmsa'],
};
export const ENV_FILES = { 'one.env': 'M=1\n', 'two.env': '# A comment\nM=2\n' };

export function stackFile(cli: string, services: object) {
  const external = (names: string[]) => Object.fromEntries(names.map((name) => [name, { external: true }]));
  return {
    version: cli === 'docker-29' ? '3.13' : '3.9',
    services,
    volumes: {
      data: null,
      logs: { labels: { backup: 'yes' } },
      nfs: { driver: 'local', driver_opts: { type: 'nfs' } },
    },
    ...Object.fromEntries(Object.entries(EXTERNAL).map(([kind, names]) => [kind, external(names)])),
  };
}
