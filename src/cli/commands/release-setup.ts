// What `run --atomic`, `rollback` and `recover` set up alike: the record, the journal, `--verify` and `--report`.
import { writeFileSync } from 'node:fs';
import type { OpenCluster } from '../../fronts/front.ts';
import type { Guard } from '../../guard/guard.ts';
import { adopt } from '../../release/adopt.ts';
import type { Deploy } from '../../release/deploy.ts';
import type { Deps } from '../../release/deps.ts';
import { endingOf } from '../../release/ending.ts';
import { entryOf } from '../../release/entry.ts';
import type { Journal } from '../../release/journal.ts';
import { Recorder, type RecorderOptions } from '../../release/recorder.ts';
import { asUsageError } from '../../settings/setting.ts';
import { exitCode } from '../exit.ts';
import { isInteractive, say } from '../terminal.ts';
import { runChild } from './run-child.ts';

const LOG_LINES_ON_A_TERMINAL = 10;

export function logLinesFor(asked: number | undefined, env: NodeJS.ProcessEnv): number {
  return asked ?? (isInteractive(env) ? LOG_LINES_ON_A_TERMINAL : 0);
}

/** A recorder that takes over an interrupted release of the same name. */
export function adoptingRecorder(options: RecorderOptions, deps: Deps): Recorder {
  return new Recorder({ ...options, adopt: (history) => adopt(history, options, deps) }, deps);
}

export function install(journal: Journal, guard: Guard, opened: readonly OpenCluster[]): void {
  guard.intercept = journal.intercept;
  for (const each of opened) each.join(journal);
}

export function verifier(command: string | undefined, env: NodeJS.ProcessEnv): Deploy['verify'] {
  return command === undefined ? undefined : (kill) => runChild('/bin/sh', { args: ['-c', command], env, kill });
}

/** Throws at once if the file cannot be written, so that no deploy is made whose report would be lost. */
export function reporter(
  file: string | undefined,
  journal: Journal,
  name: string | undefined,
  logLines: number,
): Deploy['onEnd'] {
  if (file === undefined) return undefined;
  const write = (content: object): void =>
    writeFileSync(file, `${JSON.stringify({ format: 1, name, ...content }, undefined, 2)}\n`);
  asUsageError('--report cannot be written: ', () => write({ status: 'running' }));
  return (report, exit) => {
    const { store } = journal.options;
    const ending = report?.ending ?? (report && endingOf(report, journal));
    const recorder = store instanceof Recorder ? store : undefined;
    const status = report?.status ?? ending?.status ?? 'failed';
    const entry = entryOf({ revision: recorder?.revision, status, begun: recorder?.begun, ending }, logLines);
    try {
      write({ ...entry, exit: exitCode(exit) });
    } catch (error) {
      say(`--report cannot be written: ${(error as Error).message}`);
    }
  };
}
