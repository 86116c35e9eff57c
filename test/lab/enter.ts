// enter.ts COMMAND...: fetches the programs that the command needs, then runs it in a network namespace of its own,
// where nothing can reach a server or a credential that the lab did not make.
// A command that cleans up on a signal is run by `node --import tsx`: tsx's own command kills a child that takes 60 ms
// to notice one.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { BIN, find, LAB, onPath, PROGRAMS, type Program, ROOT, type Source, SUBSETS } from './programs.ts';

const command = process.argv.slice(2);
const wanted = command.map((word) => SUBSETS[word]).find(Boolean) ?? (Object.keys(PROGRAMS) as Program[]);
const isAskedFor = ({ onlyWith }: Source) => !onlyWith || process.env[onlyWith];
const missing = wanted.filter((name) => isAskedFor(PROGRAMS[name]) && !find(name));
if (missing.length > 0 && process.platform === 'linux') {
  mkdirSync(LAB, { recursive: true });
  const installer = [process.execPath, ...process.execArgv, join(ROOT, 'test/lab/install.ts')];
  spawnSync('flock', [join(LAB, 'lock'), ...installer, ...missing], { stdio: 'inherit' });
}

const isRoot = process.getuid?.() === 0;
const unshare = ['unshare', '--net', ...(isRoot ? [] : ['--map-root-user'])];
const inNamespace = [...unshare, 'sh', '-c', '"$0" link set lo up && exec "$@"', find('ip') ?? 'ip'];
const isolated = onPath('unshare') && spawnSync('unshare', [...inNamespace.slice(1), 'true']).status === 0;

const foreign =
  /^(DOCKER_|BUILDX_|BUILDKIT_|NOMAD_|ETCD_|ETCDCTL_|OS_|AWS_|TF_|SWIFT_|OTEL_|SPECGATE_|(https?|all|grpc)_proxy$)/i;
const scratch = mkdtempSync(join(tmpdir(), 'specgate-'));
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !foreign.test(name))),
  PATH: [process.env.PATH, join(ROOT, 'node_modules/.bin'), BIN].join(delimiter),
  DOCKER_CONFIG: scratch,
  // In a user namespace our uid reads as 0, and tsx would try to use the real root's folder in /tmp.
  ...(!isRoot && { TMPDIR: scratch }),
  LAB_NAMESPACE: isolated ? (isRoot ? 'root' : 'user') : 'none',
};

const [file, ...args] = isolated ? [...inNamespace, ...command] : command;
const child = spawn(file, args, { stdio: 'inherit', env });
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
try {
  const [code, signal] = await once(child, 'exit');
  process.exitCode = code ?? 128 + constants.signals[signal];
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
