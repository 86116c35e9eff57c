// This build still offers every name that release 0.1.0 did, and honours what that release stored.
// capture.ts made the fixtures from the released build. They are never edited: a failure here is a break for users.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import { createJob, jobPath, type Nomad, SPECGATE, scaleJob, startNomad, startNomadSidecar } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { exitCodes, traffic, variables } from './names.ts';
import { registerShared, SHARED, variablesUnder } from './nomad-data.ts';

const fixture = (name: string) => JSON.parse(readFileSync(new URL(`0.1.0/${name}.json`, import.meta.url), 'utf8'));

function expectStillOffered(kind: string, today: string[]) {
  const released: string[] = fixture('names')[kind];
  expect(released).not.toEqual([]);
  expect(released.filter((name) => !today.includes(name))).toEqual([]);
}

suite('the released command line', ['namespace'], () => {
  // A flag may leave --help and still work. The error names the first flag that is unknown, and nothing starts.
  test.each(Object.entries<string[]>(fixture('flags')))('%s takes its flags', async (name, flags) => {
    const { stderr } = await command([name, ...flags.flatMap((flag) => flag.split(' ')), '--last']);
    expect(stderr).toContain("unknown option '--last'");
  });

  test('its variables are looked up', async () => expectStillOffered('variables', await variables(SPECGATE)));

  test('its exit codes are the same', async () => expectStillOffered('exitCodes', await exitCodes(SPECGATE)));
});

suite('writes on every front give the released', ['swarm', 'nomad', 'etcd'], () => {
  let today: Awaited<ReturnType<typeof traffic>>;
  beforeAll(async () => {
    today = await traffic(SPECGATE);
  });

  test.each(['headers', 'routes', 'prometheus', 'metrics', 'spans', 'attributes', 'logs'])('%s', (kind) => {
    expectStillOffered(kind, today[kind]);
  });
});

suite('what the release stored in Nomad', ['namespace', 'nomad'], () => {
  const { job, note, lock, acquire } = fixture('nomad');
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad();
  });

  test('its note keeps the authored index once the history has lost it, and is left as it is', async () => {
    const { CreateIndex, JobModifyIndex } = await createJob(nomad.api, job);
    for (let count = 2; count <= 9; count++) await scaleJob(nomad.api, job.ID, count);
    const sidecar = await startNomadSidecar(nomad, SHARED);
    const shown = async () => (await sidecar.api.read(jobPath(job.ID))).JobModifyIndex;
    expect(await shown()).toBeGreaterThan(JobModifyIndex);

    // Raft indexes belong to one cluster. The path, the format, the name and the digest are the release's own.
    const Items = { ...note.Items, create_index: String(CreateIndex), index: String(JobModifyIndex) };
    const stored = await nomad.api.ok('PUT', `/v1/var/${note.Path}`, { Items });
    expect(await shown()).toBe(JobModifyIndex);
    expect(await variablesUnder(nomad, 'notes')).toMatchObject([{ Items, ModifyIndex: stored.ModifyIndex }]);
  });

  test('its lock holds a write back until it is released', async () => {
    const sidecar = await startNomadSidecar(nomad, [...SHARED, '--write-timeout', '4s']);
    const Job = { ...job, Meta: { after: 'the lock' } };
    const held = await nomad.api.ok('PUT', acquire.url, acquire.body);
    expect(held).toMatchObject({ Path: lock.Path, Lock: lock.Lock });
    expect(await sidecar.api.post('/v1/jobs', { Job })).toMatchObject({
      status: 503,
      text: expect.stringContaining('another sidecar held it'),
    });
    await nomad.api.ok('PUT', `/v1/var/${lock.Path}?lock-release`, { Lock: { ID: lock.Lock.ID } });
    expect((await sidecar.api.post('/v1/jobs', { Job })).status).toBe(200);
  });

  test('it cannot take the lock while this build writes, so the two can run side by side', async () => {
    let status: number;
    await registerShared(nomad, job, async () => ({ status } = await nomad.api.send('PUT', acquire.url, acquire.body)));
    expect(status).toBe(409);
  });
});
