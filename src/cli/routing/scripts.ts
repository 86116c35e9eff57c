// Reads the scripts that a command will run, to see whether they choose a cluster in a way that `run` would override.
import { closeSync, fstatSync, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Clients, Command } from '../../fronts/clients.ts';
import { findProgram } from './shims.ts';

const MAX_FILES = 256;
const MAX_FILE_BYTES = 1024 * 1024;
const SCRIPT_NAME =
  /\.(sh|bash|zsh|ksh|mk|make|just|py|rb|pl|[cm]?[jt]s|env|envrc|inc)$|^\.env\b|^((GNU)?make|\.?just|task)file\b|^package\.json$/i;
/** The files that these programs read without being told to. */
const IMPLIED_FILES: readonly [RegExp, readonly string[]][] = [
  [/^(g?make|MAKE)$/, ['GNUmakefile', 'makefile', 'Makefile']],
  [/^just$/, ['justfile', 'Justfile', '.justfile']],
  [/^task$/, ['Taskfile.yml', 'Taskfile.yaml']],
  [/^(npm|pnpm|yarn|bun)$/, ['package.json']],
  [/dotenv/, ['.env']],
];

/** Comments, and a message that is only printed. */
const IDLE_TEXT = /^[ \t]*(#(?!!)|\/\/).*|[ \t]#[ \t][^"'\n]*$|^[ \t@]*echo[ \t](?!.*:=)[^|;&>\n]*$/gm;
const SHELL = /^(ba|da|z|k)?sh$/;
const RUNS_FILE = /^((ba|da|z|k)?sh|g?make|source)$/;
export const INCLUDING = /^\s*((then|do|else)\s+|.*\s-\w*c\s+)?(\.|source|[-s]?include)\s/;

export interface Script {
  readonly name: string;
  /** Without its comments. */
  readonly text: string;
  /** It comes through a pipe or is past the limit, so it may hold anything. */
  readonly isUnread?: boolean;
}

/** The command line, the scripts that it names, those that they name in turn, and stdin if that is a script. */
export function readScripts({ program, args, cwd = '.' }: Command, env: NodeJS.ProcessEnv): Script[] {
  const path = program.includes('/') ? resolve(cwd, program) : findProgram(program, env.PATH, cwd);
  const isShell = SHELL.test(basename(program)) && cwd === '.';
  const operand = args.find((arg, at) => !arg.startsWith('-') && !/^-\w*o$/.test(args[at - 1] ?? ''));
  const readsStdin = isShell && (operand === undefined || args.includes('-s'));
  const stdin = readsStdin ? readStdinFile() : '';
  const isUnread = stdin === undefined || (isShell && /^\/(dev|proc\/self)\/(fd\/|stdin$)/.test(operand ?? ''));
  const line = [basename(program), ...args].join(' ');
  const name = isUnread ? 'a script from a pipe' : 'the command';
  const scripts: (Script & { folder: string })[] = [{ name, text: `${line}\n${stdin ?? ''}`, isUnread, folder: cwd }];
  const seen = new Set<string>();
  const add = (file: string, isCalled: boolean): void => {
    const text = seen.has(file) || scripts.length > MAX_FILES ? undefined : readScript(file, isCalled);
    if (text === undefined) return;
    seen.add(file);
    scripts.push({ name: basename(file), text, isUnread: scripts.length === MAX_FILES, folder: dirname(file) });
  };
  if (path) add(path, false);
  // The list grows while it is walked.
  for (const { text, folder } of scripts) {
    // `cd` and `make -C` change the folder in which later names are looked up.
    const entered = [...text.matchAll(/(?:\b(?:cd|pushd)\s+|\s-C\s*|--directory[=\s])["']?([\w./-]+)/g)];
    const folders = [cwd, folder].flatMap((base) => [base, ...entered.map(([, name = '']) => resolve(base, name))]);
    for (const { name, isCalled } of namedFiles(text)) {
      for (const base of new Set(folders)) add(resolve(base, name), isCalled);
    }
  }
  return scripts;
}

/** A file that `isCalled` is a script whatever its name. */
function namedFiles(text: string): { name: string; isCalled: boolean }[] {
  const found = new Map<string, boolean>();
  for (const statement of text.split(/[\n;|&]+/)) {
    const words = statement.split(/[\s"'`<>(){}=,:@]+/).filter((word) => word !== '');
    const isIncluding = INCLUDING.test(statement);
    let isOperand = false;
    for (const word of words) {
      const isCalled = isIncluding || isOperand;
      const implied = IMPLIED_FILES.find(([program]) => program.test(basename(word)))?.[1] ?? [];
      // A path often starts with a variable that holds the script's own folder.
      const spellings = isCalled || /[./]/.test(word) ? [word, join('.', word.replace(/^\$\w+/, ''))] : [];
      for (const name of [...implied, ...spellings]) found.set(name, isCalled || found.get(name) === true);
      isOperand = RUNS_FILE.test(basename(word)) || (isOperand && word.startsWith('-'));
    }
  }
  return [...found].map(([name, isCalled]) => ({ name, isCalled }));
}

function readScript(file: string, isCalled: boolean): string | undefined {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    // Reading a pipe would take its bytes away from the command.
    if (!stats?.isFile() || stats.size > MAX_FILE_BYTES || /^\/(dev|proc)\/(?!shm\/)/.test(file)) return undefined;
    if (!isCalled && !SCRIPT_NAME.test(basename(file)) && !hasShebang(file)) return undefined;
    return new TextDecoder().decode(readFileSync(file)).replace(IDLE_TEXT, '');
  } catch {
    return undefined;
  }
}

function hasShebang(file: string): boolean {
  const fd = openSync(file, 'r');
  try {
    return readStart(fd, 2) === '#!';
  } finally {
    closeSync(fd);
  }
}

/** Undefined for a pipe. */
function readStdinFile(): string | undefined {
  const stats = fstatSync(0);
  if (stats.isFIFO() || stats.isSocket()) return undefined;
  return stats.isFile() ? readStart(0, Math.min(stats.size, MAX_FILE_BYTES)).replace(IDLE_TEXT, '') : '';
}

/** Leaves the descriptor's position where it is. */
function readStart(fd: number, length: number): string {
  const buffer = Buffer.alloc(length);
  return buffer.toString('utf8', 0, readSync(fd, buffer, 0, length, 0));
}

/**
 * The script, if any, that would pick another server than the guarded one if it found the address variable unset. A
 * default that `isGuarded` changes nothing, so the script's other clients, such as curl, can stay guarded.
 */
export function findOwnChoice(
  scripts: readonly Script[],
  { variables: [name], cli }: Clients,
  isGuarded: (address: string) => boolean,
): Script | undefined {
  const value = String.raw`[ \t]*["'\\]*([^\s"'\\;})]*)`;
  const defaults = [
    String.raw`\$\{${name}:?[-=]${value}`,
    String.raw`\b${name}[ \t]*(?:\?=|\|\|=?|\?\?=?)${value}`,
    String.raw`\$\(or[ \t]+\$[({]${name}[)}],${value}`,
    // As in os.environ.get("NAME", "value") and ENV["NAME"] || "value".
    String.raw`["']${name}["'](?:\s*,|[)\]]\s*(?:or\b|\|\|=?|\?\?=?))${value}`,
  ];
  const test = new RegExp(
    String.raw`(?:-[znv]|\bif(?:n?def|n?eq)|\[\[?|\btest|\bcase|\bif)[\s!("'x\\]*(?:\$+[({]?|origin )?${name}\b|\$\{${name}:?\+|["']${name}["']\s+(?:not\s+)?in\b|\bif\b.*\benv\w*\W+(?:get\W+)?${name}\b`,
  );
  const assignment = String.raw`(?<![\w{])${name}["'\]]*[ \t]*:{0,2}=(?!=)${value}`;
  const isTested = scripts.some(({ text }) => test.test(text));
  return scripts.find((script) => {
    // The loaders of a .env file leave a variable alone that is set.
    const patterns = isTested || /^\.env\b/.test(script.name) ? [...defaults, assignment] : defaults;
    const addresses = patterns.flatMap((pattern) => [...script.text.matchAll(new RegExp(pattern, 'g'))]);
    const isOther = ([, address]: RegExpMatchArray): boolean => Boolean(address) && !isGuarded(address ?? '');
    return script.isUnread || addresses.some(isOther) || cli?.contexts?.chosenBy.test(script.text);
  });
}

/** The script, if any, that sets a proxy, through which the same address may lead to another cluster. */
export function findOwnProxy(scripts: readonly Script[]): Script | undefined {
  return scripts.find(({ text }) =>
    /(?<!(?:-arg|-e|--env|--env-add)[ =]["']?)\b(https?|all|no)_proxy["'\]]*[ \t]*[:?]?=|\bunset\b.*_proxy\b/i.test(
      text,
    ),
  );
}
