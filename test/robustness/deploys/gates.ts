// Commands that wait, under the lock, until the harness has read the cluster and armed a fault.
import { execFileSync } from 'node:child_process';
import { closeSync, constants, existsSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from '../../lab/index.ts';

export interface Gated {
  argv: string[];
  /** It may throw while the answer is no. */
  hasStarted(): boolean;
  go(): void;
}

export function gatedScript(script: string, ...args: string[]): Gated {
  const dir = tempDir();
  const prelude = 'touch "$0/started"; until [ -e "$0/go" ]; do sleep 0.05; done; ';
  return {
    argv: ['sh', '-c', prelude + script, dir, ...args],
    hasStarted: () => existsSync(join(dir, 'started')),
    go: () => writeFileSync(join(dir, 'go'), ''),
  };
}

/** Only a bare `docker stack deploy` is planned, so it waits in the read of its file, which is a named pipe at first. */
export function gatedByFile(file: string, commandFor: (path: string) => string[]): Gated {
  const path = join(tempDir(), 'stack.json');
  execFileSync('mkfifo', [path]);
  let pipe: number;
  return {
    argv: commandFor(path),
    hasStarted: () => Boolean((pipe ??= openSync(path, constants.O_WRONLY | constants.O_NONBLOCK))),
    go() {
      // A retry reads the file again.
      renameSync(file, path);
      writeFileSync(pipe, readFileSync(path));
      closeSync(pipe);
    },
  };
}
