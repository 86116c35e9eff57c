// Child processes. Each gets a process group, is ended by its id, and fails the test if it leaves anything behind.
import { type ChildProcess, spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { waitFor } from './basics.ts';
import { defer } from './cleanup.ts';
import { onPath } from './programs.ts';

export interface Options {
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Sent to stdin, which is then closed. */
  input?: string | Buffer;
  /** What to call it in a failure's output. */
  name?: string;
  /** The caller ends it. For a daemon that one test restarts and later tests still use. */
  kept?: boolean;
}

export type Process = ReturnType<typeof start>;

const running = new Map<ChildProcess, () => string>();
// With this, the kernel ends the child even if the test run itself is killed.
const tether = onPath('setpriv') ? ['setpriv', '--pdeathsig', 'KILL'] : [];

/** The last lines of every process that is still running. */
export function recentOutput() {
  return [...running.values()].map((tail) => tail()).join('');
}

/** The members of a process group, less those that have exited and only wait to be reaped. */
function members(group: number) {
  if (process.platform !== 'linux') return [];
  return readdirSync('/proc').filter((pid) => {
    try {
      const [state, , itsGroup] = readFileSync(`/proc/${Number(pid)}/stat`, 'utf8')
        .split(') ')
        .at(-1)
        .split(' ');
      return Number(itsGroup) === group && state !== 'Z';
    } catch {
      return false;
    }
  });
}

async function expectGone(group: number, name: string) {
  try {
    process.kill(-group, 0);
  } catch {
    return;
  }
  await waitFor('children to end', () => members(group).length === 0, 5000).catch(() => {
    const leaked = members(group).join(', ');
    process.kill(-group, 'SIGKILL');
    throw new Error(`${name} left processes behind: ${leaked}`);
  });
}

export function start(command: string, args: string[] = [], options: Options = {}) {
  const { name = [command, ...args].join(' '), cwd, input } = options;
  const [file, ...rest] = [...tether, command, ...args];
  const child = spawn(file, rest, { cwd, env: { ...process.env, ...options.env }, detached: true });
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);

  const ended = (event: string) =>
    new Promise<number>((resolve) => {
      child.on(event, (code, signal) => resolve(code ?? 128 + constants.signals[signal]));
      child.on('error', () => resolve(127));
    });
  const gone = ended('exit').then(() => expectGone(child.pid, name));
  // A leak is thrown by stop().
  gone.catch(() => {});

  const self = {
    child,
    pid: child.pid,
    stdout: '',
    stderr: '',
    /** The exit code, or 128 plus the signal, once all output is in. */
    exited: ended('close').finally(() => running.delete(child)),
    isRunning: () => running.has(child),
    tail: () => {
      const text = (self.stdout.slice(-2000) + self.stderr.slice(-2000)).trimEnd();
      return text && `--- ${name}\n${text}\n`;
    },
    /** waitFor() that fails at once, with the output, if the process ends first. */
    async until<T>(what: string, check: () => T | Promise<T>, timeoutMs?: number): Promise<T> {
      const outcome = await waitFor(what, async () => (self.isRunning() ? await check() : 'ended'), timeoutMs);
      const value =
        outcome === 'ended'
          ? await Promise.resolve()
              .then(check)
              .catch(() => undefined)
          : outcome;
      if (!value) throw new Error(`exited ${await self.exited} before ${what}\n${self.tail()}`);
      return value as T;
    },
    async stop(signal: NodeJS.Signals = 'SIGTERM', graceMs = 15_000) {
      child.kill(signal);
      const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
      await gone.finally(() => clearTimeout(timer));
      return self.exited;
    },
  };
  child.on('error', (error) => (self.stderr += error.message));
  child.stdout.setEncoding('utf8').on('data', (text) => (self.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (self.stderr += text));
  running.set(child, self.tail);
  if (!options.kept) defer(() => self.stop());
  return self;
}

/** Runs a command to its end, whatever its exit code. */
export async function run(command: string, args: string[] = [], options: Options = {}) {
  const started = start(command, args, { input: '', ...options });
  const code = await started.exited;
  return { code, stdout: started.stdout, stderr: started.stderr };
}

/** Runs a command that has to succeed, and returns its trimmed output. */
export async function must(command: string, args: string[] = [], options: Options = {}) {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${[command, ...args].join(' ')} exited ${code}\n${stdout}${stderr}`);
  return stdout.trim();
}
