import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../lab/programs.ts';
import { read } from './pages.ts';

const filesIn = (folder: string, pattern: RegExp) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((file) => pattern.test(file))
    .map((file) => join(folder, file));
const MANUAL = ['README.md', ...filesIn('docs', /\.md$/)];
const prose = (page: string) => read(page).replace(/^```.*?^```$/gms, '');

/** As GitHub makes them from the headings. */
const anchorsOf = (page: string) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

function leadsSomewhere(target: string) {
  const [file, anchor] = target.split('#');
  return existsSync(join(ROOT, file)) && (!anchor || anchorsOf(file).includes(anchor));
}

function expectAllFound(links: { from: string; target: string }[]) {
  expect(links).not.toEqual([]);
  expect(links.filter(({ target }) => !leadsSomewhere(target))).toEqual([]);
}

test('each relative link leads to a file, and to a heading if it names one', () => {
  const linksIn = (from: string) =>
    [...prose(from).matchAll(/\]\((?!https?:)([^)\s]+)\)/g)].map(([, link]) => ({
      from,
      target: link.startsWith('#') ? from + link : join(dirname(from), link),
    }));
  expectAllFound([...MANUAL, 'CHANGELOG.md', 'CONTRIBUTING.md', 'test/README.md'].flatMap(linksIn));
});

test('each page that a comment or a message names exists', () => {
  const sources = ['src', 'page', 'scripts', 'deploy', 'test'].flatMap((folder) =>
    filesIn(folder, /\.(ts|js|yml|hcl|service)$/),
  );
  const namedIn = (from: string) =>
    [...read(from).matchAll(/\bdocs\/[\w-]+\.md(#[\w-]+)?/g)].map(([target]) => ({ from, target }));
  expectAllFound(sources.flatMap(namedIn));
});

test('the manual has at most 19,000 words', () => {
  expect(MANUAL.map(read).join('\n').match(/\S+/g).length).toBeLessThanOrEqual(19_000);
});
