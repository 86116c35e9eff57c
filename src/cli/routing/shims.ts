// The scripts that stand first on the command's PATH, in place of docker, nomad and their like. A shim decides nothing:
// it shows its call to `run`, and executes the line that it gets back. It is sh with named pipes, since a second Node
// would take longer to start than most calls take.
import { execFileSync } from 'node:child_process';
import { constants, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { delimiter, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { type Command, shellQuote } from '../../fronts/clients.ts';
import { UsageError } from '../../settings/setting.ts';
import { isProgram } from './folder.ts';

/** A program with the environment in which it starts. */
export interface ShimCall extends Command {
  readonly env: NodeJS.ProcessEnv;
}

export interface ShimOptions {
  readonly folder: string;
  readonly names: readonly string[];
  /** The command's environment. A call is taken to have it too, but for `variables`, which its shim reports. */
  readonly env: NodeJS.ProcessEnv;
  readonly variables: readonly string[];
  /** What to execute in place of the call, under the same process id. If it rejects, the call fails with that message. */
  readonly route: (call: ShimCall, pid: number) => Promise<ShimCall>;
}

const FIFO_FLAGS = constants.O_RDWR | constants.O_NONBLOCK;

/** Returns the PATH that has the shims first. */
export function installShims(options: ShimOptions): string | undefined {
  const { folder, env } = options;
  // A script that tests whether a program is installed must get the true answer.
  const names = options.names.filter((name) => findProgram(name, env.PATH));
  if (names.length === 0) return env.PATH;
  const mkfifo = findProgram('mkfifo', ['/usr/bin', '/bin', env.PATH].join(delimiter));
  if (!mkfifo) throw new UsageError(`the command's calls of ${names.join(', ')} cannot be guarded without mkfifo`);
  const variables = [...new Set(['PATH', ...options.variables])];
  for (const name of names) {
    // Each has its own folder, so that a program can lose its own shim and keep the others.
    mkdirSync(shimFolder(folder, name), { recursive: true });
    writeFileSync(join(shimFolder(folder, name), name), script(name, folder, mkfifo, variables), { mode: 0o700 });
  }
  const calls = join(folder, 'calls');
  execFileSync(mkfifo, [calls]);
  const input = new Socket({ fd: openSync(calls, FIFO_FLAGS), writable: false }).unref();
  // An answer fails only if its shim has been killed meanwhile.
  createInterface({ input }).on('line', (pid) => void answer(pid, { ...options, variables }).catch(() => undefined));
  return [...names.map((name) => shimFolder(folder, name)), env.PATH].join(delimiter);
}

export function findProgram(name: string, path = '', cwd = '.'): string | undefined {
  return path
    .split(delimiter)
    .map((folder) => resolve(cwd, folder, name))
    .find(isProgram);
}

/** `run` must never start a shim of its own, since it could not answer while it waits. */
export function withoutShims(folder: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const others = env.PATH?.split(delimiter).filter((entry) => !entry.startsWith(shimFolder(folder, '')));
  return { ...env, PATH: others?.join(delimiter) };
}

function shimFolder(folder: string, name: string): string {
  return join(folder, 'shims', name);
}

// The script's own variables start with sg_, since assigning to one that the caller exported would change it for the
// program. The pipe is open before `run` hears of the call, so that the answer cannot be lost.
function script(name: string, folder: string, mkfifo: string, variables: readonly string[]): string {
  const values = variables.map((variable) => `"\${${variable}+=}\${${variable}-}"`).join(' ');
  return `#!/bin/sh
sg_folder=${shellQuote(folder)} sg_newline='
'
sg_call=$sg_folder/call-$$
${shellQuote(mkfifo)} -m 666 "$sg_call.answer" || exit 126
(umask 0; printf '%s\\0' ${name} "$PWD" ${values} "$@" >"$sg_call") || exit 126
{ echo $$ >"$sg_folder/calls"; IFS= read -r sg_answer; } <>"$sg_call.answer" || exit 126
eval "$sg_answer"
`;
}

async function answer(pid: string, options: ShimOptions): Promise<void> {
  const request = join(options.folder, `call-${Number(pid)}`);
  const output = new Socket({ fd: openSync(`${request}.answer`, FIFO_FLAGS), readable: false });
  const words = readFileSync(request, 'utf8').split('\0').slice(0, -1);
  for (const file of [request, `${request}.answer`]) rmSync(file);
  const line = await lineFor(words, Number(pid), options).catch(
    (error: Error) => `printf 'specgate: %s\\n' ${shellQuote(error.message)} >&2; exit 126`,
  );
  output.on('error', () => undefined).write(`${line.replaceAll('\n', `'"$sg_newline"'`)}\n`, () => output.destroy());
}

async function lineFor([name = '', cwd, ...words]: string[], pid: number, options: ShimOptions): Promise<string> {
  const { folder, variables, route } = options;
  const reported = variables.map((variable, at) => [variable, words[at] ? words[at].slice(1) : undefined]);
  const env: NodeJS.ProcessEnv = { ...options.env, ...Object.fromEntries(reported) };
  const args = words.slice(variables.length);
  // A wrapper further down PATH may itself look for the program, and must not find this shim again.
  const entries = (env.PATH ?? '').split(delimiter);
  const own = shimFolder(folder, name);
  const program = findProgram(name, entries.slice(entries.lastIndexOf(own) + 1).join(delimiter), cwd);
  if (!program) return `echo '${name}: command not found' >&2; exit 127`;
  const PATH = entries.filter((entry) => entry !== own).join(delimiter);
  const routed = await route({ program, args, cwd, env: { ...env, PATH } }, pid);

  const changes = variables
    .filter((variable) => routed.env[variable] !== env[variable])
    .map((variable) => {
      const value = routed.env[variable];
      return value === undefined ? `unset ${variable}` : `export ${variable}=${shellQuote(value)}`;
    });
  return [...changes, `exec ${shellQuote(program)} ${spell(routed.args, args)}`].join('; ');
}

/** An argument that stays is named by its place, so that it keeps its bytes even if they are not UTF-8. */
function spell(args: readonly string[], given: readonly string[]): string {
  let next = 0;
  const words = args.map((arg) => {
    const at = given.indexOf(arg, next);
    if (at < 0) return shellQuote(arg);
    next = at + 1;
    return `"\${${next}}"`;
  });
  return words.join(' ');
}
