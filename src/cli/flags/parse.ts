// Gives the settings to commander as flags, and collects what the user typed.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { type CommandName, type Flags, fallbackOf, type Setting } from '../../settings/setting.ts';
import { COMMAND_SETTINGS } from './table.ts';

/** The result is filled when the command line is parsed. */
export function addFlags(command: Command, name: CommandName): Flags {
  const flags: Record<string, string[]> = {};
  for (const [heading, settings] of Object.entries(COMMAND_SETTINGS[name])) {
    for (const setting of settings) {
      const note = (text: string): string[] => (flags[setting.flag] = [...(flags[setting.flag] ?? []), text]);
      const options = setting.placeholder ? [withValue(setting, name, note)] : switches(setting, note);
      for (const option of options) command.addOption(option.helpGroup(`${heading}:`));
    }
  }
  return flags;
}

type Note = (text: string) => unknown;

function withValue(setting: Setting<unknown>, command: CommandName, note: Note): Option {
  const { flag, placeholder, help } = setting;
  const fallback = fallbackOf(setting, command) ?? setting.fallbackHelp;
  const option = new Option(`--${flag} <${placeholder}>`, fallback ? `${help} (default: ${fallback})` : help);
  return option.argParser((text) => {
    // In `--lock $UNSET --atomic`, the shell leaves nothing between the two flags.
    if (/^--([a-z]|$)/.test(text)) throw new InvalidArgumentError(`--${flag} has no value; is a variable unset?`);
    return note(text);
  });
}

/**
 * A switch is also typed as `--no-FLAG` and `--FLAG=false`. An option whose value is optional would take the first word
 * of the command for its value, so each spelling with `=` is a hidden switch of its own.
 */
function switches({ flag, help, negatedHelp }: Setting<unknown>, note: Note): Option[] {
  const spelling = (typed: string, text: string, description?: string): Option =>
    new Option(typed, description).hideHelp(description === undefined).argParser(() => note(text));
  return [
    spelling(`--${flag}`, 'on', help),
    spelling(`--no-${flag}`, 'off', negatedHelp),
    ...['true', 'false', 'on', 'off', 'yes', 'no', '1', '0'].map((text) => spelling(`--${flag}=${text}`, text)),
  ];
}
