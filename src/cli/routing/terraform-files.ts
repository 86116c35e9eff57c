// What a Terraform configuration says about the servers that it reaches. Only the root module's files are read.
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Command, Provider } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import { provisionerOf } from '../../fronts/shared/provisioners.ts';

/** A heredoc, a string, a comment, a word, or one other character. */
const TOKEN = /<<-?(\w+)\r?\n[^]*?^\s*\1\b|"(?:\$\{[^}\n]*\}|\\.|[^"\\\n])*"|(?:#|\/\/).*|\/\*[^]*?\*\/|[\w-]+|\S/gm;
const COMMENT = /^(#|\/\/|\/\*)/;

/** A block or a setting, by the words that lead to it, such as `provider nomad address`. */
interface Assignment {
  readonly path: string;
  /** Present if it is set to plain text. */
  readonly text?: string;
}

export class Configuration {
  readonly #entries: readonly Assignment[];

  constructor(entries: readonly Assignment[]) {
    this.#entries = entries;
  }

  hasBackend(name: string): boolean {
    return this.#has(`terraform backend ${name}`);
  }

  declares({ resource }: Provider): boolean {
    return this.#has(`resource ${resource}`);
  }

  get hasModules(): boolean {
    return this.#has('module');
  }

  /** The provider's settings that outrank the variables. */
  ownAddresses({ name, settings }: Provider): { setting: string; text?: string }[] {
    return settings.flatMap((setting) =>
      this.#entries
        .filter(({ path, text }) => path === `provider ${name} ${setting}` && text !== '')
        .map(({ text }) => ({ setting, text })),
    );
  }

  #has(prefix: string): boolean {
    return this.#entries.some(({ path }) => `${path} `.startsWith(`${prefix} `));
  }
}

/** Undefined if the call is not Terraform's or OpenTofu's, or if no configuration can be read. */
export function readConfiguration({ program, args, cwd = '.' }: Command): Configuration | undefined {
  if (!/^(terraform|tofu)$/.test(provisionerOf(program) ?? '')) return undefined;
  const folder = resolve(cwd, args.map((arg) => /^--?chdir=(.*)/s.exec(arg)?.[1]).find(Boolean) ?? '.');
  try {
    const files = readdirSync(folder).filter((name) => /^[^.].*\.(tf|tofu)(\.json)?$/.test(name));
    const entries = files.flatMap((name) => {
      const text = new TextDecoder().decode(readFileSync(join(folder, name)));
      return name.endsWith('.json') ? jsonEntries(JSON.parse(text), []) : hclEntries(text);
    });
    return files.length > 0 ? new Configuration(entries) : undefined;
  } catch {
    // Terraform will say what is wrong with its files.
    return undefined;
  }
}

/** Whether the working folder's configuration keeps its state behind this front. */
export function holdsStateHere({ clients: { backend } }: FrontDefinition): boolean {
  return backend !== undefined && readConfiguration({ program: 'terraform', args: [] })?.hasBackend(backend) === true;
}

export function changesResources({ args }: Command): boolean {
  return /^(apply|destroy)$/.test(args.find((arg) => !arg.startsWith('-')) ?? '');
}

function hclEntries(text: string): Assignment[] {
  const tokens = [...text.matchAll(TOKEN)].filter(([token]) => !COMMENT.test(token));
  const entries: Assignment[] = [];
  const blocks: string[] = [];
  let words: string[] = [];
  let end = 0;
  for (const [at, { 0: token, index }] of tokens.entries()) {
    if (text.slice(end, index).includes('\n')) words = [];
    end = index + token.length;
    if (token === '{') {
      blocks.push(words.join(' '));
      entries.push({ path: blocks.join(' ') });
    } else if (token === '}') blocks.pop();
    else if (token === '=') {
      const value = tokens[at + 1]?.[0] ?? '';
      entries.push({ path: [...blocks, ...words].join(' '), text: value === 'null' ? '' : plainText(value) });
    }
    words = token === '{' || token === '}' ? [] : [...words, plainText(token) ?? token];
  }
  return entries;
}

function plainText(token: string): string | undefined {
  return /^"([^$\\]*)"$/.exec(token)?.[1];
}

function jsonEntries(value: unknown, path: readonly string[]): Assignment[] {
  if (Array.isArray(value)) return value.flatMap((item) => jsonEntries(item, path));
  if (typeof value !== 'object' || value === null)
    return [{ path: path.join(' '), text: plainText(JSON.stringify(value ?? '')) }];
  const inner = Object.entries(value).flatMap(([key, item]) => jsonEntries(item, [...path, key]));
  return [{ path: path.join(' ') }, ...inner];
}
