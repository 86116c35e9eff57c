#!/usr/bin/env node
// The entry point: picks a command, and turns its result into the exit code. Each command loads only its own code.
import { Command, CommanderError } from 'commander';
import { limitHeap } from '../node-workarounds/heap-flags.ts';
import { type CommandName, UsageError, Values } from '../settings/setting.ts';
import { addFlags } from './flags/parse.ts';
import { describeCommand, describeProgram } from './help.ts';
import { PAGES } from './help-pages.ts';
import { flushStderr } from './stderr.ts';
import { VERSION } from './version.ts';

// Without a listener, this signal opens Node's debugger, which would lend the sidecar's rights to any local user.
process.on('SIGUSR1', () => undefined);

const program = new Command('specgate')
  .version(VERSION, '-V, --version', 'print the version')
  .enablePositionalOptions()
  .exitOverride();
describeProgram(program);

function define(name: CommandName, action: (values: Values, args: string[]) => Promise<number>): Command {
  const command = program.command(name);
  // Every start would pay for the flags of all the commands. Only help needs those of another than the one typed.
  const typed = process.argv[2] ?? '';
  const flags = typed === name || !Object.hasOwn(PAGES, typed) ? addFlags(command, name) : {};
  describeCommand(command, name);
  return command.action(async () => {
    const values = new Values(name, flags, process.env);
    process.exit(await action(values, command.args).finally(flushStderr));
  });
}

define('run', async (values, [file = '', ...args]) => (await import('./commands/run.ts')).run(values, file, args))
  .argument('<command...>')
  .passThroughOptions();
define('releases', async (values, args) =>
  (await import('./commands/releases.ts')).releases(values, args),
).allowExcessArguments();
define('rollback', async (values, args) =>
  (await import('./commands/rollback.ts')).rollback(values, args),
).allowExcessArguments();
define('recover', async (values, args) =>
  (await import('./commands/recover.ts')).recoverCommand(values, args),
).allowExcessArguments();
define('explain', async (values, [name = '']) =>
  (await import('./commands/explain.ts')).explain(values, name),
).argument('<name>');
define('locks', async (values, args) =>
  (await import('./commands/locks.ts')).locks(values, args),
).allowExcessArguments();
define('doctor', async (values) => (await import('./commands/doctor.ts')).doctor(values));
define('serve', async (values) => {
  limitHeap();
  return (await import('./commands/serve.ts')).serve(values);
});
define('health', async (values) => (await import('./commands/health.ts')).health(values));

// The bundle is CommonJS, which has no top-level await.
program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  process.stderr.write(`specgate: ${(error as Error).message}\n`);
  process.exit(error instanceof UsageError ? 2 : 1);
});
