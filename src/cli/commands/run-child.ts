// Runs a command as if nothing stood between it and whoever started us: same stdio, same signals, same end.
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Writable } from 'node:stream';
import { whenAborted } from '../../abort.ts';
import { inheritedDescriptors, isUnderNohup } from '../../node-workarounds/inherited.ts';
import type { Exit } from '../../release/report.ts';
import { startWatchdog } from './run-watchdog.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;

/** Read as this module loads, before the sidecar opens anything of its own. */
const DESCRIPTORS = [0, 1, 2, ...inheritedDescriptors()];
export const IGNORES_SIGHUP = isUnderNohup(process.env);

if (IGNORES_SIGHUP) process.on('SIGHUP', () => undefined);

/** Left by the last run of the command, when it is retried. */
let earlierListener: NodeJS.SignalsListener | undefined;

export interface ChildOptions {
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  /** A descriptor to read in place of ours. */
  readonly stdin?: number;
  readonly hidesStdout?: boolean;
  /** Kills it, and all that it has started. */
  readonly kill?: AbortSignal;
}

/** Rejects if the program cannot be started. */
export async function runChild(
  program: string,
  { args, env, stdin = 0, hidesStdout, kill }: ChildOptions,
): Promise<Exit> {
  let sentinel = startSentinel();
  const stdio = Array.from({ length: Math.max(...DESCRIPTORS) + 1 }, (_unused, fd) =>
    fd === 0 ? stdin : DESCRIPTORS.includes(fd) && !(fd === 1 && hidesStdout) ? fd : 'ignore',
  );
  const watchdog = startWatchdog();
  const child = IGNORES_SIGHUP
    ? spawn('/bin/sh', ['-c', 'trap "" HUP; exec "$@"', 'specgate', program, ...args], { stdio, env })
    : spawn(program, args, { stdio, env });
  if (child.pid) watchdog.watch(child.pid);
  let running = true;
  if (kill) void whenAborted(kill).then(() => running && watchdog.kill());
  // The listener stays after the command has ended, so that a late signal cannot cut the sidecar's shutdown short.
  const forward = (signal: NodeJS.Signals): void => {
    if (!running) return;
    const previous = sentinel;
    sentinel = startSentinel();
    void diedOf(previous, signal).then((wentToGroup) => {
      if (!wentToGroup) child.kill(signal);
    });
  };
  for (const signal of SIGNALS) {
    if (earlierListener) process.off(signal, earlierListener);
    process.on(signal, forward);
  }
  earlierListener = forward;
  try {
    const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return code ?? signal;
  } finally {
    running = false;
    watchdog.dismiss();
    sentinel.cat.stdin.end();
  }
}

interface Sentinel {
  readonly cat: ChildProcessByStdio<Writable, null, null>;
  readonly end: Promise<NodeJS.Signals | null>;
}

/**
 * Ctrl-C and many CI runners signal the whole process group. The command then has the signal already, and Terraform
 * takes a second one as an order to abandon its state. Node cannot see where a signal was sent, but an idle process in
 * the same group can: it dies. That sentinel also ends with specgate, when its input closes.
 */
function startSentinel(): Sentinel {
  const cat = spawn('cat', { stdio: ['pipe', 'ignore', 'ignore'] });
  cat.stdin.on('error', () => undefined);
  return {
    cat,
    end: new Promise((resolve) => cat.on('error', () => resolve(null)).on('exit', (_, by) => resolve(by))),
  };
}

async function diedOf({ cat, end }: Sentinel, signal: NodeJS.Signals): Promise<boolean> {
  // A signal that is pending acts before the end of input can be read.
  cat.stdin.end();
  return (await end) === signal;
}
