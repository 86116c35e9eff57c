// Copies of the build with one module wrapped so that it breaks a promise. They show that the checker can fail.
import { cpSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { ROOT, tempDir, UNBUNDLED } from '../lab/index.ts';

/** Each is a module of the guard, and the exports that replace its own, which are in `real`. */
export const BREAKAGES = {
  'retries blindly with a fresh version': [
    'decide',
    `export const decide = () => ({ outcome: 'rebased', paths: [] });`,
  ],
  'claims to know no base': ['decide', `export const decide = () => ({ outcome: 'unknown-base', paths: [] });`],
  'merges under every policy': ['decide', `export const decide = (_, ...rest) => real.decide('merge', ...rest);`],
  'has no queue': [
    'turns',
    `export class Turns extends real.Turns {
      take(key, ...rest) { return super.take(key + Math.random(), ...rest); }
    }`,
  ],
  'sends again when no reply comes': [
    'attempt',
    `export const attempt = (...args) => real.attempt(...args).catch(() => real.attempt(...args));`,
  ],
  'says that an unanswered write was not sent': [
    'attempt',
    `import { NotSent } from './contract.js';
    export const attempt = (...args) => real.attempt(...args).catch(() => { throw new NotSent('no-lock', 'sorry'); });`,
  ],
};

export type Breakage = keyof typeof BREAKAGES;

/** Returns the entry point of the copy. */
export function brokenBuild(breakage: Breakage) {
  const [name, source] = BREAKAGES[breakage];
  const dir = tempDir();
  cpSync(join(ROOT, 'dist'), join(dir, 'dist'), { recursive: true });
  for (const shared of ['node_modules', 'package.json', 'proto']) symlinkSync(join(ROOT, shared), join(dir, shared));
  const module = join(dir, 'dist/guard', name);
  renameSync(`${module}.js`, `${module}.real.js`);
  const real = `'./${name}.real.js'`;
  writeFileSync(`${module}.js`, `import * as real from ${real};\nexport * from ${real};\n${source}\n`);
  return join(dir, relative(ROOT, UNBUNDLED));
}
