// Nomad allows an address 100 connections, and one CI host runs many pipelines.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { beforeAll, expect, test } from 'vitest';
import { closeLater, createJob, type Nomad, startNomad, unique } from '../../../lab/index.ts';
import { startLink } from '../../../lab/link.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, expectEnd, jobRun, pause, release, releasesRunning, startDeploy } from './deploying.ts';
import { storedRelease } from './recording.ts';

const IDLE = { group: { Count: 0 } };
/** Long enough for calls to overlap as they do from CI. */
const ROUND_TRIP_MS = 100;

/**
 * Counts the connections that a deploy has not closed. A link also counts the event streams that it has closed, whose
 * end Nomad notices only at its next heartbeat, and which Nomad does not count.
 */
async function startCounter(port: number) {
  const counter = { url: '', open: 0, most: 0 };
  const server = createServer({ noDelay: true }, (near) => {
    counter.most = Math.max(counter.most, ++counter.open);
    const far = connect({ port, host: '127.0.0.1', noDelay: true });
    near.on('close', () => counter.open--);
    pipeline(near, far, near, () => far.destroy());
  });
  closeLater(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  counter.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return counter;
}

suite('ten deploys from one host', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  /** Its link connects from the same address as every other, so Nomad counts all that it carries. */
  async function prepare(ending: 'passes' | 'crashes' | 'exits') {
    const [ids, web, end] = [Array.from({ length: 6 }, () => unique('idle')), unique('web'), pause()];
    for (const id of ids) await createJob(nomad.api, release(id, 'old', IDLE));
    const link = await startCounter((await startLink(nomad.url, ROUND_TRIP_MS)).port);
    const script = [
      ...ids.map((id) => jobRun(release(id, 'new', IDLE))),
      jobRun(release(web, 'new')).replace(' -detach', ''),
      end.line,
      { passes: 'true', crashes: jobRun(crashing(unique('bad'))), exits: 'exit 9' }[ending],
    ];
    const start = () => startDeploy(link, ['--atomic', '--lock', web], script);
    return { ending, ids, web, end, link, start };
  }

  test("fit in Nomad's connections, also while the CLI waits and while they are undone", async () => {
    const pipelines: Awaited<ReturnType<typeof prepare>>[] = [];
    for (const ending of ['passes', 'passes', 'crashes', 'crashes', ...Array(6).fill('exits')])
      pipelines.push(await prepare(ending));
    const runs = pipelines.map(({ start }) => start());
    await Promise.all(pipelines.map(({ end }, at) => end.reached(runs[at], 240_000)));
    await Promise.all(pipelines.map(({ end }) => end.resume()));
    const results = await Promise.all(runs.map((run) => run.result()));

    const peaks = pipelines.map(({ link }) => link.most);
    console.log(`the most connections of each deploy: ${peaks.join(', ')}`);
    for (const [at, { ending, ids, web }] of pipelines.entries()) {
      const passes = ending === 'passes';
      expect(results[at].stderr).not.toMatch(/answered 429|cannot be read|lost the connection/);
      expectEnd(results[at], { passes: 0, crashes: 3, exits: 9 }[ending], passes ? 'succeeded' : 'It was undone');
      for (const id of ids) expect(await storedRelease(nomad, id)).toBe(passes ? 'new' : 'old');
      if (passes) expect(await releasesRunning(nomad, web)).toEqual(['new']);
    }
    // They would then fit however their peaks fell.
    expect(Math.max(...peaks)).toBeLessThanOrEqual(10);
  }, 360_000);
});
