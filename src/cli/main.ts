#!/usr/bin/env node
// The entry point: picks a command, and turns its result into the exit code.
import { Command, CommanderError } from 'commander';
import { SETTINGS } from './config.ts';
import { serve } from './serve.ts';
import { addSettings, UsageError, Values } from './setting.ts';
import { VERSION } from './version.ts';

const program = new Command('specgate')
  .description('A sidecar proxy that narrows the version checks of cluster APIs to the spec.')
  .version(VERSION)
  .showHelpAfterError('(add --help to see every flag)')
  .exitOverride();

addSettings(program.command('serve').description('run the sidecar'), SETTINGS).action(
  async (_options, command: Command) => {
    process.exit(await serve(new Values(command, process.env)));
  },
);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  process.stderr.write(`specgate: ${(error as Error).message}\n`);
  process.exit(error instanceof UsageError ? 2 : 1);
}
