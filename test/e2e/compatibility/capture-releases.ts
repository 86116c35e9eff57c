// Writes a release's fixtures of stored deploys: two that ended, and a third whose `run` was killed after its writes.
//   tsx test/lab/enter.ts tsx test/e2e/compatibility/capture-releases.ts MAIN_JS VERSION
import { mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { nowhere } from '../../lab/commands.ts';
import { cleanUp, start, tempDir } from '../../lab/index.ts';
import { nomadForReleases, OBJECTS, type ReleaseCluster, swarmForReleases } from './stored-releases.ts';

const [main, version] = process.argv.slice(2);
if (!version) throw new Error('usage: capture-releases.ts MAIN_JS VERSION');

async function capture({ upstream, command, read, pieces }: ReleaseCluster) {
  /** The objects as each deploy left them. */
  const steps = [];
  for (const release of [1, 2, 3]) {
    const isKilled = release === 3;
    const flags = ['--atomic', '--lock', 'shop', '--actor', `pipeline ${release}`, ...upstream];
    const lingering = isKilled ? ['sh', '-c', '"$@" && echo written && exec cat', 'sh'] : [];
    // Outside the checkout, so that no commit is recorded.
    const options = { cwd: tempDir(), env: { ...nowhere(), TMPDIR: tempDir() } };
    const run = start(
      process.execPath,
      [resolve(main), 'run', ...flags, '--', ...lingering, ...command(release)],
      options,
    );
    if (isKilled) {
      await run.until('its writes', () => run.stdout.includes('written'));
      process.kill(-run.pid, 'SIGKILL');
      run.child.stdin.end();
    }
    if ((await run.exited) !== (isKilled ? 137 : 0)) throw new Error(run.stderr);
    steps.push(Object.fromEntries(await Promise.all(OBJECTS.map(async (name) => [name, await read(name)]))));
  }
  return { steps, pieces: await pieces() };
}

try {
  const folder = new URL(`${version}/`, import.meta.url);
  mkdirSync(folder, { recursive: true });
  for (const [name, startCluster] of Object.entries({ swarm: swarmForReleases, nomad: nomadForReleases })) {
    const fixture = await capture(await startCluster());
    writeFileSync(new URL(`${name}-releases.json`, folder), `${JSON.stringify(fixture, null, 2)}\n`);
  }
} finally {
  await cleanUp();
}
