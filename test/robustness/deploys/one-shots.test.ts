import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { start, tempDir } from '../../lab/index.ts';
import { checkOneShots, migrationScript } from './one-shots.ts';

const check = (log: string[], exits = [0, 3]) =>
  checkOneShots(
    exits.map((exit, at) => ({ id: `r${at + 1}`, exit, output: '' })),
    log.join('\n'),
  );
const FIRST = ['r1 begin', 'r1 commit'];

test.each([
  ['a migration that an undo let finish', [...FIRST, 'r2 begin', 'r2 commit']],
  ['a failed deploy that never came to its migration', FIRST],
  ['a release whose name starts like another', [...FIRST, 'r10 begin']],
])('accepts %s', (_what, log) => expect(check(log)).toEqual([]));

test.each([
  ['r2 was killed', [...FIRST, 'r2 begin', 'r2 killed']],
  ['r2 was killed', [...FIRST, 'r2 begin']],
  ['r1 was run twice', [...FIRST, 'r2 begin', 'r2 commit', ...FIRST]],
  ['r1 never ran', []],
])('finds that the migration of %s', (problem, log) => expect(check(log)).toEqual([expect.stringContaining(problem)]));

test('a real migration that is stopped is found by its log', async () => {
  const log = join(tempDir(), 'log');
  const script = migrationScript(log, 'r1', true).replace('sleep 6', 'sleep 2');
  const migration = start('sh', ['-c', script]);
  await migration.until('it to begin', () => readFileSync(log, 'utf8'));
  await migration.stop();
  expect(check([readFileSync(log, 'utf8')], [3])).toEqual([expect.stringContaining('was killed (begin, killed)')]);
});
