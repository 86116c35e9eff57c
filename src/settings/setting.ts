// A setting is a flag and its SPECGATE_ variable. The flag wins.

export type CommandName =
  'serve' | 'run' | 'releases' | 'rollback' | 'recover' | 'locks' | 'explain' | 'doctor' | 'health';

/** Each flag's texts in the order given, by its name without the dashes. A bare switch is `on`. */
export type Flags = Readonly<Record<string, string[] | undefined>>;

/** A mistake in how specgate was called. It exits 2. */
export class UsageError extends Error {}

export interface Setting<T> {
  /** Without the dashes. */
  readonly flag: string;
  /** Absent on a switch, whose flag takes no value. */
  readonly placeholder?: string;
  /** The flag's only description: the help and docs/configuration.md both show it. */
  readonly help: string;
  /** For a switch that is on by default: the description of `--no-FLAG`. Every switch takes that form. */
  readonly negatedHelp?: string;
  /** The default, as it would be typed. */
  readonly fallback?: string;
  /** The default under `run`, where that differs. */
  readonly runFallback?: string;
  /** The default in words, where it is not one fixed value. */
  readonly fallbackHelp?: string;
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

export function fallbackOf(setting: Setting<unknown>, command: CommandName): string | undefined {
  return command === 'run' ? (setting.runFallback ?? setting.fallback) : setting.fallback;
}

/** What the user gave one command, in flags and variables. */
export class Values {
  readonly command: CommandName;
  readonly env: NodeJS.ProcessEnv;
  readonly #flags: Flags;

  constructor(command: CommandName, flags: Flags, env: NodeJS.ProcessEnv) {
    this.command = command;
    this.env = env;
    this.#flags = flags;
  }

  /** The same settings, as another command would read them. */
  as(command: CommandName): Values {
    return new Values(command, this.#flags, this.env);
  }

  withEnv(env: NodeJS.ProcessEnv): Values {
    return new Values(this.command, this.#flags, env);
  }

  /** Whether the user set it. An empty variable is an unset one. */
  has(setting: Setting<unknown>): boolean {
    return this.#given(setting).texts.length > 0;
  }

  /** Whether it was typed for this very command. A variable may be set for all the commands of a script. */
  hasFlag(setting: Setting<unknown>): boolean {
    return this.#flags[setting.flag] !== undefined;
  }

  get<T>(setting: Setting<T> & { readonly fallback: string }): T;
  get<T>(setting: Setting<T>): T | undefined;
  get<T>(setting: Setting<T>): T | undefined {
    if (this.has(setting)) return this.all(setting).at(-1);
    const fallback = fallbackOf(setting, this.command);
    return fallback === undefined ? undefined : setting.parse(fallback);
  }

  all<T>(setting: Setting<T>): T[] {
    const { source, texts } = this.#given(setting);
    return texts.map((text) =>
      asUsageError(`${source} cannot be ${withoutPassword(text)}: `, () => setting.parse(text.trim())),
    );
  }

  #given(setting: Setting<unknown>): { source: string; texts: string[] } {
    const flag = this.#flags[setting.flag];
    if (flag) return { source: `--${setting.flag}`, texts: flag };
    const source = variableName(setting);
    const text = this.env[source] ?? '';
    const parts = setting.repeatable ? text.split(',') : [text];
    return { source, texts: parts.filter((part) => part.trim() !== '') };
  }
}

export function asUsageError<T>(prefix: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new UsageError(`${prefix}${(error as Error).message}`, { cause: error });
  }
}
