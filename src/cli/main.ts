#!/usr/bin/env node
// The entry point: picks a command, and turns its result into the exit code. Each command loads only its own code.
import { Command, CommanderError } from 'commander';
import { limitHeap } from '../node-workarounds/heap-flags.ts';
import { type CommandName, UsageError, Values } from '../settings/setting.ts';
import { addFlags } from './flags/parse.ts';
import {
  EXPLAIN_SETTINGS,
  GENERAL,
  LOCKS_SETTINGS,
  RECOVER_SETTINGS,
  RELEASES_SETTINGS,
  ROLLBACK_SETTINGS,
  RUN_SETTINGS,
  type SettingGroups,
  SETTINGS,
} from './flags/table.ts';
import { flushStderr } from './stderr.ts';
import { VERSION } from './version.ts';

// Without a listener, this signal opens Node's debugger, which would lend the sidecar's rights to any local user.
process.on('SIGUSR1', () => undefined);

const EXAMPLES: Record<CommandName, readonly string[]> = {
  serve: [
    'specgate serve --docker-listen unix:///run/specgate/docker.sock --docker-upstream unix:///var/run/docker.sock',
    'specgate serve --nomad-listen http://127.0.0.1:4747 --nomad-upstream http://127.0.0.1:4646',
  ],
  run: [
    'specgate run -- docker stack deploy -c stack.yml shop',
    'specgate run --atomic -- docker stack deploy -c stack.yml shop',
    'specgate run --atomic --lock shop -- nomad job run -detach shop.nomad.hcl',
    'specgate run --policy merge -- docker service update --image app:2 web',
    'specgate run -- terraform apply',
  ],
  releases: ['specgate releases shop', 'specgate releases shop 7 --logs 20', 'specgate releases shop --json'],
  rollback: [
    'specgate rollback shop',
    'specgate rollback shop 7 --dry-run',
    "specgate rollback shop --verify './smoke-test.sh'",
  ],
  recover: ['specgate recover shop'],
  locks: ['specgate locks', 'specgate locks release shop'],
  explain: ['specgate explain shop', 'specgate explain shop_web --admin-listen http://127.0.0.1:9470 --json'],
  doctor: ['specgate doctor', 'specgate doctor --nomad-token-file token.txt'],
  health: ['specgate health --admin-listen http://127.0.0.1:9470'],
};

const VARIABLES = '\nEach flag is also a variable: --max-body is SPECGATE_MAX_BODY. The flag wins.';

function examples(lines: readonly string[]): string {
  return `Examples:\n${lines.map((line) => `  ${line}\n`).join('')}`;
}

const firstExamples = Object.values(EXAMPLES).flatMap((lines) => lines.slice(0, 1));
const program = new Command('specgate')
  .description('A sidecar proxy that narrows the version checks of cluster APIs to the spec.')
  .version(VERSION)
  .enablePositionalOptions()
  .showHelpAfterError('(add --help to see every flag)')
  .addHelpText('after', `\n${examples(firstExamples)}${VARIABLES}`)
  .exitOverride();

function define(
  name: CommandName,
  description: string,
  settings: SettingGroups,
  action: (values: Values, args: string[]) => Promise<number>,
): Command {
  const command = program
    .command(name)
    .description(description)
    .addHelpText('before', examples(EXAMPLES[name]))
    .addHelpText('after', VARIABLES);
  // Every start would pay for the flags of all the commands. Only help needs those of another than the one typed.
  const typed = process.argv[2] ?? '';
  const flags = typed === name || !Object.hasOwn(EXAMPLES, typed) ? addFlags(command, name, settings) : {};
  return command.action(async () => {
    const values = new Values(name, flags, process.env);
    process.exit(await action(values, command.args).finally(flushStderr));
  });
}

define('serve', 'run the sidecar', SETTINGS, async (values) => {
  limitHeap();
  return (await import('./commands/serve.ts')).serve(values);
});
define('run', 'run one command through a private sidecar', RUN_SETTINGS, async (values, [file = '', ...args]) =>
  (await import('./commands/run.ts')).run(values, file, args),
)
  .usage('[options] -- <command...>')
  .argument('<command...>', 'the command and its arguments')
  .passThroughOptions();
define(
  'releases',
  'show what was deployed, when and by whom, and what is live',
  RELEASES_SETTINGS,
  async (values, args) => (await import('./commands/releases.ts')).releases(values, args),
)
  .usage('[options] [NAME [REV]]')
  .allowExcessArguments();
define('rollback', 'go back to an earlier revision, whole or not at all', ROLLBACK_SETTINGS, async (values, args) =>
  (await import('./commands/rollback.ts')).rollback(values, args),
)
  .usage('[options] NAME [REV]')
  .allowExcessArguments();
define('recover', 'finish or undo a release whose run was killed', RECOVER_SETTINGS, async (values, args) =>
  (await import('./commands/recover.ts')).recoverCommand(values, args),
)
  .usage('[options] NAME')
  .allowExcessArguments();
define('locks', 'show who holds which deploy lock, or release one', LOCKS_SETTINGS, async (values, args) =>
  (await import('./commands/locks.ts')).locks(values, args),
)
  .usage('[options] [release NAME]')
  .allowExcessArguments();
define('explain', 'show what happened to a service, stack or job', EXPLAIN_SETTINGS, async (values, [name = '']) =>
  (await import('./commands/explain.ts')).explain(values, name),
).argument('<name>', 'a name, or service/NAME, stack/NAME or job/NAME');
define('doctor', 'check the set-up and say what to fix', SETTINGS, async (values) =>
  (await import('./commands/doctor.ts')).doctor(values),
);
define('health', 'exit 0 if a running sidecar is ready', { Options: [GENERAL.adminListen] }, async (values) =>
  (await import('./commands/health.ts')).health(values),
);

// The bundle is CommonJS, which has no top-level await.
program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  process.stderr.write(`specgate: ${(error as Error).message}\n`);
  process.exit(error instanceof UsageError ? 2 : 1);
});
