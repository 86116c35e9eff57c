// The sidecar limits V8's young heap, on the versions of Node that let it start again with a flag.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { NO_FOLLOW } from '../../../lab/docker-writes.ts';
import { startDockerSidecar, startRawUpstream } from '../../../lab/index.ts';

const REPORT = `data:text/javascript,${encodeURIComponent("console.error('execve:', typeof process.execve)")}`;

async function start(...nodeArgs: string[]) {
  const upstream = await startRawUpstream();
  const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW, { nodeArgs: ['--import', REPORT, ...nodeArgs] });
  const args = readFileSync(`/proc/${sidecar.pid}/cmdline`, 'utf8').split('\0');
  return { limits: args.filter((arg) => arg.includes('semi')), canExec: sidecar.stderr.includes('execve: function') };
}

test('the process keeps its id and gains the limit', async () => {
  const { limits, canExec } = await start();
  expect(limits).toEqual(canExec ? ['--max-semi-space-size=8'] : []);
});

test("an operator's own limit stands", async () => {
  expect((await start('--max_semi_space_size=16')).limits).toEqual(['--max_semi_space_size=16']);
});
