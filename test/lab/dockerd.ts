// One real dockerd with a folder and namespaces of its own. The network namespace outlives restarts of the daemon.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import type { AddressInfo, Server } from 'node:net';
import { basename, delimiter, dirname, join } from 'node:path';
import { closeLater, tempDir } from './basics.ts';
import { defer } from './cleanup.ts';
import { api } from './http.ts';
import { startHost } from './lan.ts';
import { must, type Process, start } from './process.ts';
import { CONTAINERD, DOCKERD, program } from './programs.ts';

/** Holds a busybox and its applets in /bin. */
export const IMAGE = 'busybox:lab';

export type Daemon = Awaited<ReturnType<typeof startDaemon>>;

async function imageTar(dir: string) {
  const bin = join(dir, 'image/bin');
  mkdirSync(bin, { recursive: true });
  copyFileSync(program('busybox'), join(bin, 'busybox'));
  for (const applet of (await must(program('busybox'), ['--list'])).split('\n')) {
    if (applet !== 'busybox') symlinkSync('busybox', join(bin, applet));
  }
  await must('tar', ['-C', join(dir, 'image'), '-cf', join(dir, 'image.tar'), '.']);
  return readFileSync(join(dir, 'image.tar'));
}

/** A killed daemon leaves its containers' empty control groups. */
function removeCgroups(name: string) {
  const remove = (path: string) => {
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (entry.isDirectory()) remove(join(path, entry.name));
    }
    rmdirSync(path);
  };
  for (const controller of ['', ...readdirSync('/sys/fs/cgroup')]) {
    const path = join('/sys/fs/cgroup', controller, name);
    if (existsSync(path)) remove(path);
  }
}

/** `config` is added to daemon.json, and `hosts` to the addresses it listens on. */
export async function startDaemon({ hostname = 'manager', config = {}, hosts = [] as string[] } = {}) {
  const dir = tempDir();
  const socket = join(dir, 'docker.sock');
  const host = `unix://${socket}`;
  const settings = {
    hosts: [host, ...hosts],
    'data-root': join(dir, 'data'),
    'exec-root': join(dir, 'exec'),
    pidfile: join(dir, 'pid'),
    'deprecated-key-path': join(dir, 'key.json'),
    'cgroup-parent': `/${basename(dir)}`,
    'exec-opts': ['native.cgroupdriver=cgroupfs'],
    'storage-driver': 'vfs',
    'shutdown-timeout': 1,
    'log-level': 'warn',
    'init-path': program('tini'),
    bridge: 'none',
    iptables: false,
    'ip-forward': false,
    'ip-masq': false,
    'userland-proxy': false,
    ...config,
  };
  writeFileSync(join(dir, 'daemon.json'), JSON.stringify(settings));
  defer(() => removeCgroups(basename(dir)));

  const { netPid, nsenter } = await startHost(hostname);

  const client = api(host);
  let current: Process;
  // The end of the PID namespace takes containerd and every container with it.
  const kill = () => current.stop('SIGKILL');

  async function boot() {
    // Ids repeat in a new PID namespace, so an old pid file would name a live process.
    for (const file of ['pid', 'exec/containerd/containerd.pid']) rmSync(join(dir, file), { force: true });
    const unshare = ['unshare', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
    const dockerd = [program('tini'), '--', program(DOCKERD), '--config-file', join(dir, 'daemon.json')];
    const script = 'mount -t tmpfs tmpfs /run && exec "$@"';
    const path = [dirname(realpathSync(program(CONTAINERD))), process.env.PATH, '/usr/sbin', '/sbin'];
    current = start('nsenter', [...nsenter, ...unshare, 'sh', '-c', script, 'sh', ...dockerd], {
      name: `dockerd on ${hostname}`,
      // Otherwise every task first tries to pull its image from Docker Hub.
      env: { DOCKER_SERVICE_PREFER_OFFLINE_IMAGE: '1', PATH: path.join(delimiter) },
      kept: true,
    });
    await current.until('dockerd to answer', async () => (await client.get('/_ping')).status === 200, 60_000);
  }

  defer(kill);
  const [tar] = await Promise.all([imageTar(dir), boot()]);
  await client.ok('POST', `/images/create?fromSrc=-&repo=${IMAGE}`, tar, { 'Content-Type': 'application/x-tar' });

  /** Binds a server of this process to a port on the daemon's loopback. A child opens the socket and hands it over. */
  async function listenInside(server: Server) {
    const script = `const s = net.createServer().listen(0, '127.0.0.1', () => process.send(0, s, () => process.exit()))`;
    const child = spawn('nsenter', [...nsenter, process.execPath, '-e', script], { stdio: [0, 1, 2, 'ipc'] });
    const [[, handle]] = await Promise.all([once(child, 'message'), once(child, 'exit')]);
    closeLater(server);
    await once(server.listen(handle), 'listening');
    return (server.address() as AddressInfo).port;
  }

  return {
    dir,
    socket,
    host,
    controlSocket: join(dir, 'exec/swarm/control.sock'),
    api: client,
    /** A process in the daemon's network namespace, for `ip link set DEVICE netns PID`. */
    netPid,
    nsenter,
    /** A command prefix that also enters the daemon's mount and PID namespaces, for a program that shares mounts with it. */
    beside() {
      const pid = `--pid=/proc/${current.pid}/ns/pid_for_children`;
      return [
        'nsenter',
        '--target',
        String(current.pid),
        '--net',
        '--uts',
        '--mount',
        pid,
        'setpriv',
        '--pdeathsig',
        'KILL',
      ];
    },
    listenInside,
    /** What the daemon has logged since it last started. */
    log: () => current.stderr,
    kill,
    /** Starts the daemon again after kill(). */
    boot,
  };
}
