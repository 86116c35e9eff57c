// The one table of programs that the lab runs, and where each comes from when PATH lacks it.
import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const LAB = join(ROOT, '.lab');
export const BIN = join(LAB, 'bin');

export interface Source {
  debian?: string;
  /** A newer release of Debian to take the package from. The program must run on the machine's own libraries. */
  release?: string;
  /** Debian packages that hold the rest of the program. */
  parts?: string[];
  conda?: string;
  /** Where the package keeps it. Its last part is the name to look for on PATH. */
  file: string;
  /** It is large, and is fetched only if this variable is set. */
  onlyWith?: string;
  /** Not every copy on PATH will do. */
  accepts?: (path: string) => boolean;
}

const version = (pattern: RegExp) => (path: string) =>
  pattern.test(spawnSync(path, ['--version'], { encoding: 'utf8' }).stdout ?? '');
const isStatic = (path: string) => spawnSync('ldd', [path]).status !== 0;

export const PROGRAMS = {
  dockerd: { debian: 'docker.io', file: 'usr/sbin/dockerd' },
  containerd: { debian: 'containerd', file: 'usr/bin/containerd' },
  'containerd-shim-runc-v2': { debian: 'containerd', file: 'usr/bin/containerd-shim-runc-v2' },
  'dockerd-26': { debian: 'docker.io', release: 'trixie', file: 'usr/sbin/dockerd', accepts: version(/version 26\./) },
  // dockerd 26 needs this one, with the shim that lies beside it.
  'containerd-1.7': {
    debian: 'containerd',
    release: 'trixie',
    file: 'usr/bin/containerd',
    accepts: version(/ v?1\.7\./),
  },
  runc: { debian: 'runc', file: 'usr/sbin/runc' },
  tini: { debian: 'tini', file: 'usr/bin/tini-static' },
  busybox: { debian: 'busybox-static', file: 'bin/busybox', accepts: isStatic },
  docker: { debian: 'docker.io', file: 'usr/bin/docker' },
  'docker-20': { debian: 'docker.io', file: 'usr/bin/docker', accepts: version(/version 20\./) },
  'docker-29': { conda: 'docker-cli=29', file: 'bin/docker', accepts: version(/version 29\./) },
  buildx: { conda: 'docker-buildx', file: 'bin/docker-buildx' },
  'docker-py': { debian: 'python3-docker', file: 'dist-packages/docker/__init__.py' },
  nomad: { conda: 'nomad=1.11.3', file: 'bin/nomad', accepts: version(/v1\.11\.3\b/) },
  'nomad-1.3': { conda: 'nomad=1.3.14', file: 'bin/nomad', accepts: version(/v1\.3\.14\b/) },
  'nomad-1.4': { conda: 'nomad=1.4.9', file: 'bin/nomad', accepts: version(/v1\.4\.9\b/) },
  etcd: { debian: 'etcd-server', file: 'usr/bin/etcd' },
  'etcd-3.5': { debian: 'etcd-server', release: 'trixie', file: 'usr/bin/etcd', accepts: version(/Version: 3\.5\./) },
  etcdctl: { debian: 'etcd-client', file: 'usr/bin/etcdctl' },
  swift: { debian: 'python3-swift', file: 'usr/lib/python3/dist-packages/swift/__init__.py' },
  keystone: {
    debian: 'python3-keystone',
    file: 'usr/lib/python3/dist-packages/keystone/__init__.py',
    onlyWith: 'LAB_KEYSTONE',
  },
  memcached: { debian: 'memcached', file: 'usr/bin/memcached' },
  // These are never taken from PATH, where asking for the version would start an update check.
  'terraform-0.13': { conda: 'terraform=0.13.7', file: 'bin/terraform', accepts: () => false },
  'terraform-1': { conda: 'terraform=1.15.5', file: 'bin/terraform', accepts: () => false },
  opentofu: { conda: 'opentofu=1.11.5', file: 'bin/tofu', accepts: () => false },
  'docker-provider': { conda: 'terraform-provider-docker=4.2.0', file: 'linux_amd64/terraform-provider-docker_v4.2.0' },
  actionlint: { conda: 'actionlint', file: 'bin/actionlint' },
  grpcurl: { conda: 'grpcurl', file: 'bin/grpcurl' },
  'otel-tui': { conda: 'otel-tui', file: 'bin/otel-tui' },
  chromium: { debian: 'chromium', parts: ['chromium-common'], file: 'usr/lib/chromium/chromium' },
  tmux: { debian: 'tmux', file: 'usr/bin/tmux' },
  promtool: { debian: 'prometheus', file: 'usr/bin/promtool' },
  haproxy: { debian: 'haproxy', file: 'usr/sbin/haproxy' },
  ip: { debian: 'iproute2', file: 'bin/ip' },
  openssl: { debian: 'openssl', file: 'usr/bin/openssl' },
  ssh: { debian: 'openssh-client', file: 'usr/bin/ssh' },
  'ssh-keygen': { debian: 'openssh-client', file: 'usr/bin/ssh-keygen' },
  sshd: { debian: 'openssh-server', file: 'usr/sbin/sshd' },
  'systemd-analyze': { debian: 'systemd', file: 'usr/bin/systemd-analyze' },
  'systemd-tmpfiles': { debian: 'systemd', file: 'bin/systemd-tmpfiles' },
  'systemd-socket-activate': { debian: 'systemd', file: 'usr/bin/systemd-socket-activate' },
  libfaketime: { debian: 'libfaketime', file: 'faketime/libfaketimeMT.so.1' },
  'node-22': { conda: 'nodejs=22', file: 'bin/node', accepts: version(/^v22\./) },
  'node-24': { conda: 'nodejs=24', file: 'bin/node', accepts: version(/^v24\./) },
  'node-26': { conda: 'nodejs=26', file: 'bin/node', accepts: version(/^v26\./) },
} satisfies Record<string, Source>;

export type Program = keyof typeof PROGRAMS;

/** What a Swarm is made of. */
export const DAEMON: Program[] = ['ip', 'dockerd', 'containerd', 'containerd-shim-runc-v2', 'runc', 'tini', 'busybox'];

/** The daemons that the suites start. A vitest project names a newer one. */
export const DOCKERD = (process.env.LAB_DOCKERD ?? 'dockerd') as 'dockerd' | 'dockerd-26';
export const CONTAINERD = DOCKERD === 'dockerd' ? 'containerd' : 'containerd-1.7';
export const ETCD = (process.env.LAB_ETCD ?? 'etcd') as 'etcd' | 'etcd-3.5';

/** Commands that need less than everything, by the script they run. */
export const SUBSETS: Record<string, Program[]> = {
  'test/demo/main.ts': [...DAEMON, 'docker', 'nomad', 'swift', 'memcached', 'opentofu'],
  'test/bench/main.ts': [...DAEMON, 'haproxy', 'nomad', 'openssl', 'node-24', 'docker-29', 'ssh', 'ssh-keygen', 'sshd'],
  'test/robustness/measure/main.ts': [...DAEMON, 'docker-29', 'nomad'],
  'test/robustness/soak.ts': [...DAEMON, 'openssl', 'nomad', 'etcd', 'etcdctl'],
};

function isExecutable(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function onPath(command: string, accepts: Source['accepts'] = () => true) {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, command))
    .find((path) => isExecutable(path) && accepts(path));
}

const found = new Map<Program, string>();

export function find(name: Program): string | undefined {
  const { file, accepts }: Source = PROGRAMS[name];
  if (!found.has(name)) {
    const path = onPath(file.split('/').at(-1), accepts) ?? [join(BIN, name)].find(existsSync);
    if (path) found.set(name, path);
  }
  return found.get(name);
}

export function howToGet(name: Program) {
  const { debian, conda, onlyWith }: Source = PROGRAMS[name];
  if (onlyWith && !process.env[onlyWith]) return `${name} is missing: set ${onlyWith}=1 to fetch it`;
  const fetcher = debian ? 'apt-get' : 'micromamba';
  if (onPath(fetcher)) return `${name} is missing: ${fetcher} has not fetched ${debian ?? conda}; is the network up?`;
  return debian
    ? `${name} is missing: put it on PATH, or run where apt-get can download Debian's ${debian}`
    : `${name} is missing: put it on PATH, or install micromamba, which fetches ${conda} from conda-forge`;
}

/** The absolute path of a program. */
export function program(name: Program): string {
  const path = find(name);
  if (!path) throw new Error(howToGet(name));
  return path;
}
