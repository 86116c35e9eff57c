// Renders the help. --help fits a screen, and --help-all adds the flags that few people need.
import { type Command, Help, Option } from 'commander';
import type { CommandName } from '../settings/setting.ts';
import { ABOUT, PAGES } from './help-pages.ts';

const VARIABLES = 'Each flag is also a variable, such as SPECGATE_NOMAD_UPSTREAM. The flag wins.';
const OTHER_EXITS = 'If the command fails, run exits with its code; after a signal, 128 + signal.';
const HELP_GROUP = 'Help:';

export function describeProgram(program: Command): void {
  const examples = Object.values(PAGES).flatMap((page) => page.examples.slice(0, 1));
  const more = 'For examples, flags and exit codes, type specgate COMMAND --help.';
  program
    .description(ABOUT)
    .usage('COMMAND [options]')
    .helpOption('-h, --help', 'show this help')
    .helpCommand('help [COMMAND]', "show a command's help")
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .showHelpAfterError('(type specgate --help to see the commands)')
    .addHelpText('after', `\n${section('Examples', examples)}\n\n${more}`)
    .addOption(new Option('--help-all').hideHelp())
    .on('option:help-all', () => program.help());
}

export function describeCommand(command: Command, name: CommandName): void {
  const { summary, description, usage, examples, commonFlags, exitCodes } = PAGES[name];
  // Commander also takes its suggestions for a mistyped flag from the visible ones, so only the help itself hides any.
  let isShort = false;
  let wantsAll = false;
  const isShown = (option: Option): boolean =>
    !isShort || option.helpGroupHeading === HELP_GROUP || commonFlags.includes(option.name());
  const exits = [
    ...exitCodes.map(([code, meaning]) => `${code}  ${meaning}`),
    ...(name === 'run' ? [OTHER_EXITS] : []),
  ];
  command
    .summary(summary)
    .description(`${description}\n\n${section('Examples', examples)}`)
    .usage(usage)
    .addHelpOption(new Option('-h, --help', 'show the common flags').helpGroup(HELP_GROUP))
    .addOption(new Option('--help-all', 'show every flag').helpGroup(HELP_GROUP))
    .configureHelp({ visibleOptions: (shown) => new Help().visibleOptions(shown).filter(isShown) })
    .showHelpAfterError(`(type specgate ${name} --help, or --help-all to see every flag)`)
    .addHelpText('after', `${exits.length > 0 ? `\n${section('Exit codes', exits)}\n` : ''}\n${VARIABLES}`)
    .on('beforeHelp', () => (isShort = !wantsAll))
    .on('option:help-all', () => {
      wantsAll = true;
      command.help();
    });
}

function section(heading: string, lines: readonly string[]): string {
  return [`${heading}:`, ...lines.map((line) => `  ${line}`)].join('\n');
}
