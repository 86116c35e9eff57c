// Reads the manual's Markdown, so that tests run what a reader would copy.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../lab/programs.ts';

export const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');

export function codeBlocks(page: string) {
  return [...read(page).matchAll(/^```(\w*)\n(.*?)^```$/gms)].map(([, language, text]) => ({ language, text }));
}
