// `specgate run`: a private sidecar that lives as long as one command.
import { rmSync } from 'node:fs';
import type { Exit } from '../../release/report.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { shortlist } from '../../spec/paths.ts';
import { endSpan, exitAs } from '../exit.ts';
import { readReleaseOptions } from '../flags/release.ts';
import { parseEnv } from '../routing/env-call.ts';
import { createPrivateFolder } from '../routing/folder.ts';
import { parseSudo } from '../routing/sudo.ts';
import { frontOfCli, stackIn } from '../select-fronts.ts';
import type { Sidecar } from '../sidecar.ts';
import { say } from '../terminal.ts';
import { type ChildOptions, runChild } from './run-child.ts';
import { startPrivateSidecar } from './run-sidecar.ts';

const NO_DRY_RUN =
  '--dry-run works only when the command is `docker stack deploy` itself, since any other acts on the replies to its writes. ' +
  'Try `nomad job plan` or `terraform plan`, or put `specgate run --dry-run --` before the `docker stack deploy` in your script';

export async function run(values: Values, program: string, args: readonly string[]): Promise<number> {
  const options = readReleaseOptions(values);
  const inner = options?.atomic ? parseEnv({ program, args }, values.env) : undefined;
  if (inner && stackIn(inner.command)) return run(values.withEnv(inner.env), inner.command.program, inner.command.args);
  const typed = { program, args };
  // `sudo docker stack deploy` is the same deploy as `docker stack deploy`, with the same lock.
  const cliCall = [parseSudo(typed)?.command, typed].find((command) => command && frontOfCli(command, values.env));
  if (options?.dryRun && !(cliCall && stackIn(cliCall))) throw new UsageError(NO_DRY_RUN);
  const folder = createPrivateFolder(values.env, cliCall === undefined);
  let exit: Exit;
  try {
    const invocation = { ...(cliCall ?? typed), folder };
    const started = await startPrivateSidecar(values, typed, invocation, options);
    const before = args.slice(0, args.length - invocation.args.length);
    let hasRun = false;
    const start = async (child: ChildOptions): Promise<Exit> => {
      const end = await runCommand(program, { ...child, args: [...before, ...child.args] });
      hasRun = end !== 126 && end !== 127;
      return end;
    };
    if (options) {
      const { runAsRelease } = await import('./run-release.ts');
      exit = await runAsRelease(values, options, invocation, started, start);
    } else {
      exit = await start(started);
    }
    if (started.span) endSpan(started.span, exit);
    await started.sidecar.stop();
    for (const front of started.sidecar.fronts.values()) {
      for (const { text, fails } of (await front.checkAfterRun?.()) ?? []) {
        say(text);
        if (fails && exit === 0) exit = 1;
      }
    }
    // Why a command was not started has already been said.
    if (hasRun) for (const warning of started.warnings()) say(warning);
    reportWrites(started.sidecar);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  return exitAs(exit);
}

/** A command that cannot be started gets the exit code that a shell would give it. */
async function runCommand(program: string, child: ChildOptions): Promise<Exit> {
  try {
    return await runChild(program, child);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    say(`cannot run ${JSON.stringify(program)}: ${code === 'ENOENT' ? 'command not found' : code}`);
    return code === 'ENOENT' ? 127 : 126;
  }
}

function reportWrites({ writes }: Sidecar): void {
  if (writes.kept.size > 0) say(`kept the live value of ${shortlist([...writes.kept]).join(', ')}`);
  const { rebased, merged } = writes.saved;
  const saved = rebased + merged;
  if (saved === 0) return;
  const noun = saved === 1 ? 'write' : 'writes';
  say(`saved ${saved} ${noun} from a version conflict (${rebased} rebased, ${merged} merged)`);
}
