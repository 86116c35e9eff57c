// A setting is a flag and its SPECGATE_ variable. The flag wins.
import { type Command, Option } from 'commander';

/** A mistake in how specgate was called. It exits 2. */
export class UsageError extends Error {}

export interface Setting<T> {
  /** Without the dashes. */
  readonly flag: string;
  /** Absent on a switch, whose flag takes no value. */
  readonly placeholder?: string;
  readonly help: string;
  /** As it would be typed. */
  readonly fallback?: string;
  /** The flag may be given again, and the variable holds a list with commas. */
  readonly repeatable?: boolean;
  /** Gets trimmed text. Throws an Error that says what to type. */
  readonly parse: (text: string) => T;
}

export function variableName({ flag }: Setting<unknown>): string {
  return `SPECGATE_${flag.toUpperCase().replaceAll('-', '_')}`;
}

/** A value as an error shows it. An address can hold a password. */
export function withoutPassword(text: string): string {
  return JSON.stringify(text.replace(/^(\s*(?:\w+:\/\/)?[^/:]*:)(?!\/\/).*@/s, '$1***@'));
}

export function addSettings(command: Command, groups: Readonly<Record<string, readonly Setting<unknown>[]>>): Command {
  for (const [heading, settings] of Object.entries(groups)) {
    for (const setting of settings) command.addOption(toOption(setting).helpGroup(`${heading}:`));
  }
  return command;
}

function toOption({ flag, placeholder, help, fallback }: Setting<unknown>): Option {
  if (!placeholder) return new Option(`--${flag}`, help);
  return new Option(`--${flag} <${placeholder}>`, fallback ? `${help} (default: ${fallback})` : help).argParser(
    (text, earlier?: string[]) => [...(earlier ?? []), text],
  );
}

export class Values {
  readonly env: NodeJS.ProcessEnv;
  readonly #flags: Record<string, string[] | true | undefined>;

  constructor(command: Command, env: NodeJS.ProcessEnv) {
    this.#flags = Object.fromEntries(
      command.options.map((option) => [option.name(), command.getOptionValue(option.attributeName())]),
    );
    this.env = env;
  }

  /** Whether the user set it. An empty variable is an unset one. */
  has(setting: Setting<unknown>): boolean {
    return this.#given(setting).texts.length > 0;
  }

  get<T>(setting: Setting<T> & { readonly fallback: string }): T;
  get<T>(setting: Setting<T>): T | undefined;
  get<T>(setting: Setting<T>): T | undefined {
    return this.all(setting).at(-1) ?? (setting.fallback === undefined ? undefined : setting.parse(setting.fallback));
  }

  all<T>(setting: Setting<T>): T[] {
    const { source, texts } = this.#given(setting);
    return texts.map((text) => {
      try {
        return setting.parse(text.trim());
      } catch (error) {
        throw new UsageError(`${source} cannot be ${withoutPassword(text)}: ${(error as Error).message}`);
      }
    });
  }

  #given(setting: Setting<unknown>): { source: string; texts: string[] } {
    const flag = this.#flags[setting.flag];
    if (flag) return { source: `--${setting.flag}`, texts: flag === true ? ['on'] : flag };
    const source = variableName(setting);
    const text = this.env[source] ?? '';
    return { source, texts: (setting.repeatable ? text.split(',') : [text]).filter((part) => part.trim() !== '') };
  }
}
