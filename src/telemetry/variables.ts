// Reads OTEL_ variables as people type them. Other programs share them, so a bad one is named and never fatal.
import { oneOf } from '../settings/parsers.ts';

/** Gets trimmed text. Throws an Error that says what to type, and never quotes the text: it may hold a credential. */
export type Parse<T> = (text: string) => T;

export class Variables {
  /** One line for each variable that could not be used. */
  readonly problems = new Set<string>();
  readonly #env: NodeJS.ProcessEnv;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
  }

  /** The first of `names` that is set. If that one is bad it is ignored. */
  get<T>(names: string | readonly string[], parse: Parse<T>): T | undefined {
    return this.unless('it is ignored', () => this.strict(names, parse));
  }

  /** As `get`, but throws. */
  strict<T>(names: string | readonly string[], parse: Parse<T>): T | undefined {
    for (const name of [names].flat()) {
      const text = this.#env[name]?.trim();
      try {
        if (text) return parse(text);
      } catch (error) {
        throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
      }
    }
    return undefined;
  }

  /** What `read` returns, unless it meets a bad variable, which has this consequence. */
  unless<T>(consequence: string, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      this.problems.add(`${(error as Error).message}; ${consequence}`);
      return undefined;
    }
  }
}

export function isTrue(text: string): boolean {
  return oneOf(['true', 'false'])(text) === 'true';
}

/** Nine digits keep a time within what Node's timers take. */
export function whole(unit: string, least = 1): Parse<number> {
  return (text) =>
    /^\d{1,9}$/.test(text) && Number(text) >= least
      ? Number(text)
      : refuse(`type a number of ${unit} from ${least} up, in digits alone`);
}

export function ratio(text: string): number {
  return Number(text) >= 0 && Number(text) <= 1 ? Number(text) : refuse('type a number from 0 to 1, such as 0.25');
}

export function pairs(text: string): [string, string][] {
  const entries = text.split(',').filter((entry) => entry.trim() !== '');
  return entries.map((entry, index) => {
    const [, key, value = ''] = /^([^=]*)=(.*)$/s.exec(entry) ?? [];
    if (!key?.trim()) refuse(`entry ${index + 1} is not key=value (write a comma in a value as %2C)`);
    try {
      return [decodeURIComponent(key.trim()), decodeURIComponent(value.trim())];
    } catch {
      return refuse(`entry ${index + 1} has a broken escape (write a percent sign as %25)`);
    }
  });
}

export function refuse(hint: string): never {
  throw new Error(hint);
}
