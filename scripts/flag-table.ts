// Writes the flag tables of docs/configuration.md from the settings. With --check, it only fails if they are stale.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { ALL_SETTINGS } from '../src/cli/flags/table.ts';
import { tlsSettingsOf } from '../src/fronts/definition.ts';
import { FRONTS } from '../src/fronts/index.ts';
import type { Setting } from '../src/settings/setting.ts';

const PAGE = 'docs/configuration.md';
const START = '<!-- flags: written by `npm run docs:flags` from the settings; do not edit -->';
const END = '<!-- end of flags -->';

/** Every front has the same TLS flags, so each is shown once, as --FRONT-.... */
function shownName(setting: Setting<unknown>): string {
  const owner = FRONTS.find((front) => tlsSettingsOf(front).includes(setting));
  return owner ? setting.flag.replace(owner.name, 'FRONT') : setting.flag;
}

function shownDefault({ fallback, runFallback, fallbackHelp = '' }: Setting<unknown>): string {
  if (fallback === undefined) return fallbackHelp;
  return runFallback === undefined ? `\`${fallback}\`` : `\`${fallback}\`; \`${runFallback}\` in run`;
}

/** Addresses and flags are set as code, so that Markdown makes no links of them. */
function withCode(text: string): string {
  return text.replace(/\w+:\/\/[^\s),;]*|--[a-z][\w-]+/g, '`$&`');
}

function rowsOf(setting: Setting<unknown>): string[] {
  const usage = [`--${shownName(setting)}`, setting.placeholder].filter(Boolean).join(' ');
  const negated = setting.negatedHelp ? [row(`--no-${setting.flag}`, '', setting.negatedHelp)] : [];
  return [row(usage, shownDefault(setting), setting.help), ...negated];
}

function row(usage: string, fallback: string, help: string): string {
  const cells = [`\`${usage}\``, withCode(fallback), withCode(help)];
  return `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
}

function section(heading: string, settings: readonly Setting<unknown>[]): string {
  const rows = new Set(settings.flatMap(rowsOf));
  return [`### ${heading}`, '', '| Flag | Default | Meaning |', '| --- | --- | --- |', ...rows].join('\n');
}

const { check } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
const file = new URL(`../${PAGE}`, import.meta.url);
const page = readFileSync(file, 'utf8');
const start = page.indexOf(START);
const end = page.indexOf(END, start);
if (start < 0 || end < 0) throw new Error(`${PAGE} must hold the line ${START}, and after it ${END}`);

const sections = Object.entries(ALL_SETTINGS).map(([heading, settings]) => section(heading, settings));
const input = page.slice(0, start) + [START, ...sections, ''].join('\n\n') + page.slice(end);
// The linter wants tables as the formatter pads them.
const current = execFileSync('biome', ['format', `--stdin-file-path=${PAGE}`], { input, encoding: 'utf8' });
if (!check) {
  writeFileSync(file, current);
} else if (current !== page) {
  console.error(`the flag tables in ${PAGE} are stale: run npm run docs:flags and commit the result`);
  process.exitCode = 1;
}
