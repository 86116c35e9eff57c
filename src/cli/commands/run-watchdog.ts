// If `run` is killed, anyone can take its port, and a command that lived on would send its token there.
// A killed process can do nothing, so a shell waits for the pipe from `run` to close, and then kills the command.
import { spawn } from 'node:child_process';

/** Each process is stopped before its children are listed, so that it starts no more. The group may be the caller's. */
const SCRIPT = `
children() {
  if [ -d /proc/self ]; then grep -ls "^PPid:[[:space:]]*$1\\$" /proc/[0-9]*/status | cut -d/ -f3; else pgrep -P "$1"; fi
}
end() { kill -STOP "$1"; for child in $(children "$1"); do end "$child"; done; kill -KILL "$1"; }
read -r command || exit 0
read -r dismissed || end "$command"
`;

export interface Watchdog {
  watch(pid: number): void;
  /** Kills the command, and all that it has started. */
  kill(): void;
  /** The command has ended by itself. */
  dismiss(): void;
}

export function startWatchdog(): Watchdog {
  // In a session of its own, it outlives a signal to the process group.
  const shell = spawn('/bin/sh', ['-c', SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true, cwd: '/' });
  shell.on('error', () => undefined).stdin.on('error', () => undefined);
  return {
    watch: (pid) => void shell.stdin.write(`${pid}\n`),
    kill: () => void shell.stdin.end(),
    dismiss: () => void shell.kill('SIGKILL'),
  };
}
