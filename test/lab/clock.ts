// A clock that a test can move for one process, so that hours pass at once.
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './basics.ts';
import { program } from './programs.ts';

/** Start the process with `env`. It sees a jump when it next wakes. */
export function fakeClock() {
  const file = join(tempDir(), 'offset');
  let offset = 0;
  function advance(seconds: number) {
    offset += seconds;
    writeFileSync(`${file}.new`, `+${offset}\n`);
    renameSync(`${file}.new`, file);
  }
  advance(0);
  const env = { FAKETIME_TIMESTAMP_FILE: file, FAKETIME_NO_CACHE: '1', FAKETIME_DONT_FAKE_MONOTONIC: '0' };
  return { env: { ...env, LD_PRELOAD: program('libfaketime') }, advance };
}
