// Runs around every test file: what a test starts ends with the test, and what beforeAll starts ends with the file.
// A test that registers a clean-up therefore cannot be `concurrent`.
import { afterAll, afterEach, beforeEach } from 'vitest';
import { cleanUp, mark } from './cleanup.ts';
import { recentOutput } from './process.ts';

let before = 0;

beforeEach(() => {
  before = mark();
});

afterEach(async ({ task }) => {
  if (task.result?.state === 'fail' && recentOutput()) console.error(recentOutput());
  await cleanUp(before);
});

afterAll(() => cleanUp());
