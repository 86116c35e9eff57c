// Deploys the catalogue with the plain CLI, and keeps what a wait would read. Names of stories limit it to those.
//   [LAB_DOCKERD=dockerd-26] npx tsx test/lab/enter.ts tsx test/lab/swarm-catalogue/record.ts [STORY...]
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { RolloutJudge } from '../../../src/clusters/swarm/judge.ts';
import { survey, wasDown } from '../../../src/clusters/swarm/survey.ts';
import { Session } from '../../../src/clusters/swarm/session.ts';
import { cleanUp, docker, tempDir, unique } from '../index.ts';
import { DOCKERD } from '../programs.ts';
import { startCatalogueCluster } from './cluster.ts';
import { readRecordings, type Recording, writeRecordings } from './recordings.ts';
import { CATALOGUE, type Release, type Story } from './table.ts';

const AT_ONCE = 8;
/** A recording goes on past today's verdict, so that a judge who takes a little longer still finds its readings. */
const LINGER_MS = 3_000;
const LIMIT_MS = { waits: 8_000, other: 90_000 };

async function recordAll(stories: Story[]) {
  const { api, host } = await startCatalogueCluster();
  const dir = tempDir();
  async function fetch({ method, target }) {
    const { status, headers, text } = await api.send(method, target);
    return { status, headers: Object.entries(headers).flat(), body: Buffer.from(text) };
  }
  const cluster = new Session({ fetch, upstream: { endpoint: { url: host } } } as any, undefined);

  async function record(stack: string, { part, verdict }: Release): Promise<Recording> {
    const file = join(dir, `${stack}.yml`);
    writeFileSync(
      file,
      JSON.stringify({ version: '3.8', services: { it: part }, networks: { host: { external: true } } }),
    );
    const before = await survey(cluster.daemon(), `${stack}_it`);
    await docker(host, 'docker-29').must(['stack', 'deploy', '--resolve-image', 'never', '-c', file, stack]);
    const { ID, Spec: stored } = await cluster.daemon().service(`${stack}_it`);
    const updates = before
      ? [{ before: before.service.Spec, stored, tasks: before.tasks, wasDown: wasDown(before) }]
      : [];
    const judge = new RolloutJudge({ stored, updates });
    const frames: Recording['frames'] = [];
    for (let endAt = performance.now() + (LIMIT_MS[verdict] ?? LIMIT_MS.other); performance.now() < endAt; ) {
      const reading = await cluster.undoReadings.next(ID, new AbortController().signal);
      const { state } = judge.judge(reading, false);
      if (state !== 'starting' && state !== 'running') endAt = Math.min(endAt, performance.now() + LINGER_MS);
      const { startedAt, endedAt, service, tasks, nodes, checks } = reading;
      const ownChecks = Object.entries(checks).filter(([id]) => tasks.some((task) => task.ID === id));
      const seen = { service, tasks, nodes: nodes.map(placementOf), checks: Object.fromEntries(ownChecks) };
      if (!isDeepStrictEqual(seen, frames.at(-1)?.seen)) frames.push({ seen, times: [] });
      frames.at(-1).times.push([Math.round(startedAt), Math.round(endedAt)]);
    }
    return { part, before, stored, frames };
  }

  const kept = Object.entries(readRecordings(DOCKERD)).filter(([name]) => CATALOGUE.some((each) => each.name === name));
  const recordings = Object.fromEntries(kept);
  async function work() {
    for (let story = stories.shift(); story; story = stories.shift()) {
      const stack = unique('shop');
      const own: Recording[] = [];
      for (const release of story.releases) own.push(await record(stack, release));
      await api.ok('DELETE', `/services/${stack}_it`);
      recordings[story.name] = own;
      writeRecordings(DOCKERD, recordings);
      console.log(`recorded ${story.name}`);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

/** A node less its certificates and the recording machine's sizes. */
function placementOf({ ID, Spec, Status, ManagerStatus, Description: { Hostname, Platform } }: any) {
  return { ID, Spec, Status, ManagerStatus, Description: { Hostname, Platform } };
}

const named = process.argv.slice(2);
try {
  await recordAll(CATALOGUE.filter(({ name }) => named.length === 0 || named.includes(name)));
} finally {
  await cleanUp();
}
