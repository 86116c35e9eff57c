// Gives the settings to commander as flags, and reads back what the user typed.
import { type Command, Option } from 'commander';
import { type CommandName, type Flags, fallbackOf, type Setting } from '../../settings/setting.ts';
import type { SettingGroups } from './table.ts';

export function addFlags(command: Command, name: CommandName, groups: SettingGroups): void {
  for (const [heading, settings] of Object.entries(groups)) {
    for (const setting of settings) command.addOption(toOption(setting, name).helpGroup(`${heading}:`));
  }
}

export function readFlags(command: Command): Flags {
  return Object.fromEntries(
    command.options.map((option) => [option.name(), command.getOptionValue(option.attributeName())]),
  );
}

function toOption(setting: Setting<unknown>, command: CommandName): Option {
  const { flag, placeholder, help } = setting;
  if (!placeholder) return new Option(`--${flag}`, help);
  const fallback = fallbackOf(setting, command) ?? setting.fallbackHelp;
  const option = new Option(`--${flag} <${placeholder}>`, fallback ? `${help} (default: ${fallback})` : help);
  return option.argParser((text, earlier: string[] | undefined) => [...(earlier ?? []), text]);
}
