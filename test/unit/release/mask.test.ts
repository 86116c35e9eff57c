import { expect, test } from 'vitest';
import { mask } from '../../../src/release/mask.ts';

test.each([
  ['a value', 'login with hunter2hunter2 failed', ['hunter2hunter2'], 'login with *** failed'],
  ['no short value', 'port 8080 is in use', ['8080'], 'port 8080 is in use'],
  ['a value that holds another', 'db://u:password1@db', ['password1', 'db://u:password1@db'], '***'],
  [
    'a value as Go quotes it',
    String.raw`exec: "run \"pass word\"": not found`,
    ['run "pass word"'],
    'exec: "***": not found',
  ],
])('masks %s', (_what, text, values, masked) => {
  expect(mask(text, values)).toBe(masked);
});
