// A deploy of many objects stays within what gateways and Nomad allow, and shared reads show what single ones do.
import { beforeAll, expect, test } from 'vitest';
import { JobReads } from '../../../src/clusters/nomad/job-reads.ts';
import { SharedReads } from '../../../src/clusters/nomad/shared-reads.ts';
import { read } from '../../../src/clusters/nomad/watch.ts';
import { parseEndpoint } from '../../../src/relay/endpoint.ts';
import { HttpClient } from '../../../src/relay/http/client.ts';
import { createUpstream } from '../../../src/relay/upstream.ts';
import { stackOf } from '../../bench/stack.ts';
import {
  createJob,
  deployed,
  idleJob,
  jobPath,
  type Nomad,
  specgate,
  startNomad,
  startSwarm,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { longestUrl, startLink } from '../../lab/link.ts';
import { registerAll } from '../../lab/nomad-register.ts';
import { suite } from '../../lab/suite.ts';
import { release } from './nomad/deploying.ts';

const MAX_URL_BYTES = 8192;

suite('many services', ['swarm', 'docker-29'], () => {
  test('no URL passes 8 KiB, although the ids together would', async () => {
    const swarm = await startSwarm();
    const link = await startLink(swarm.host);
    const env = { DOCKER_HOST: `tcp://127.0.0.1:${link.port}` };
    const { code, stderr } = await specgate(['run', '--atomic', '--', ...stackOf(250).next()], { env });
    expect(code, stderr).toBe(0);
    expect(await swarm.api.read('/services')).toHaveLength(250);
    expect(longestUrl(link)).toBeLessThanOrEqual(MAX_URL_BYTES);
  }, 180_000);
});

suite('many jobs', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  test("a deploy takes a tenth of a host's 100 connections at most, and no URL passes 8 KiB", async () => {
    const link = await startLink(nomad.url);
    const group = { Count: 0, Update: { MaxParallel: 0 } };
    const jobs = Array.from({ length: 90 }, () => idleJob(unique('job').padEnd(100, 'x'), { Type: 'service', group }));
    const env = { NOMAD_ADDR: `http://127.0.0.1:${link.port}` };
    const { code, stderr } = await specgate(['run', '--atomic', '--lock', 'many', '--', ...registerAll(jobs)], { env });
    expect(code, stderr).toBe(0);
    expect(link.mostConnections).toBeLessThanOrEqual(10);
    expect(longestUrl(link)).toBeLessThanOrEqual(MAX_URL_BYTES);
  }, 180_000);

  test("the namespace's lists give each job the reading that its own routes give", async () => {
    const [running, reborn] = [unique('web'), unique('web')];
    for (const id of [running, reborn]) await createJob(nomad.api, release(id, 'one'));
    for (const id of [running, reborn]) await deployed(nomad.api, id, 0);
    await nomad.api.ok('DELETE', jobPath(reborn, '?purge=true'));
    const ids = [running, reborn, `${running}.x`, ...Array.from({ length: 6 }, () => unique('job'))];
    for (const id of ids.slice(1)) await createJob(nomad.api, idleJob(id));

    const link = await startLink(nomad.url);
    const readsAt = (url: string) => {
      const client = new HttpClient(createUpstream(parseEndpoint(url, ['http'])));
      return ids.map((id) => new JobReads(client, { job: { region: '', namespace: 'default', id }, headers: [] }, 100));
    };
    const shared = new SharedReads();
    const together = readsAt(`http://127.0.0.1:${link.port}`).map((reads) => shared.of(reads));
    const alone = readsAt(nomad.url);
    const readAll = (all: typeof together) =>
      Promise.all(
        all.map(async (reads) => {
          const { job, evaluations, allocations, deployments } = await read(reads, new AbortController().signal);
          const sorted = (items: readonly any[]) => items.toSorted((a, b) => a.ID.localeCompare(b.ID));
          const own = evaluations.filter(({ CreateIndex }) => CreateIndex >= Number(job.createIndex));
          return [job.index, job.spec, ...[own, allocations, deployments].map(sorted)];
        }),
      );
    // Nomad may still be scheduling between the two readings.
    const agree = () =>
      waitFor(
        'the readings to agree',
        async () => (expect(await readAll(together)).toEqual(await readAll(alone)), true),
      );
    await agree();
    await createJob(nomad.api, idleJob(ids[3], { Meta: { edited: 'yes' } }));
    await agree();
    link.requests.length = 0;
    await readAll(together);
    expect(link.requests).toHaveLength(4);
  });
});
