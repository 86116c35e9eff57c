// The built specgate, run as a user would run it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './basics.ts';
import { api } from './http.ts';
import { type Options, run, start } from './process.ts';
import { PROGRAMS, type Program, program, ROOT } from './programs.ts';

/** LAB_SPECGATE names another build, to see that the test of a fix fails without it. */
export const SPECGATE =
  process.env.LAB_SPECGATE ?? join(ROOT, JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).bin.specgate);
/** The same program as one module for each source file, for a test that replaces one and for a profile that names them. */
export const UNBUNDLED = join(ROOT, 'dist/cli/main.js');

export interface SidecarOptions extends Options {
  /** The Node to run it on: a path, `node-22`, `node-24` or `node-26`. Defaults to $LAB_NODE, then to this one. */
  node?: string;
  /** Flags for that Node. */
  nodeArgs?: string[];
  /** The entry point of another build than this checkout's. */
  main?: string;
}

export type Sidecar = Awaited<ReturnType<typeof startSidecar>>;
export type DockerSidecar = Awaited<ReturnType<typeof startDockerSidecar>>;

/** The path of the Node that these options choose. */
export function runtime({ node = process.env.LAB_NODE ?? process.execPath }: SidecarOptions) {
  return node in PROGRAMS ? program(node as Program) : node;
}

function entry({ nodeArgs = [], main = nodeArgs.includes('--cpu-prof') ? UNBUNDLED : SPECGATE }: SidecarOptions) {
  return [...nodeArgs, main];
}

/** Runs any specgate command to its end. */
export function specgate(args: string[], options: SidecarOptions = {}) {
  return run(runtime(options), [...entry(options), ...args], options);
}

/** Runs `specgate serve ARGS` and waits until it is ready. */
export async function startSidecar(args: string[], options: SidecarOptions = {}) {
  const sidecar = start(runtime(options), [...entry(options), 'serve', ...args], {
    name: 'specgate',
    ...options,
  });
  /** The complete JSON log lines so far, or those with one `msg`. */
  const logs = (msg?: string): any[] =>
    sidecar.stderr
      .split('\n')
      .slice(0, -1)
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line))
      .filter((line) => msg === undefined || line.msg === msg);
  await sidecar.until('specgate to be ready', () => logs('ready')[0]);
  return Object.assign(sidecar, { logs });
}

/** A sidecar with a Docker front on a new unix socket. `host` is its DOCKER_HOST. */
export async function startDockerSidecar(upstream: string, args: string[] = [], options: SidecarOptions = {}) {
  const socket = join(tempDir(), 'specgate.sock');
  const host = `unix://${socket}`;
  const sidecar = await startSidecar(['--docker-listen', host, '--docker-upstream', upstream, ...args], options);
  return Object.assign(sidecar, { socket, host, api: api(host) });
}
