// Nomad 1.3 writes a scale's count into the previous version too. 1.4 does not, and has no variable locks.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  api,
  checkedRegister,
  createJob,
  idleJob,
  jobPath,
  type Nomad,
  nomadLeads,
  scaleJob,
  specgate,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  tempDir,
  tokenHeader,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const DEPLOYER = 'namespace "default" { capabilities = ["read-job", "submit-job"] }';

/** A job as it was read before a rival scaled it. */
async function readBeforeScale(nomad: Nomad, count: number, Job = idleJob()) {
  const job = await createJob(nomad.api, Job);
  await scaleJob(nomad.api, job.ID, count);
  return job;
}

async function outcome(client: Api, job: any) {
  const { status, headers } = await checkedRegister(client, { ...job, Meta: { release: '2' } });
  return [status, headers['specgate-outcome']];
}

const doctor = ({ url }: Nomad, token: string, ...args: string[]) =>
  specgate(['doctor', '--nomad-listen', 'http://127.0.0.1:0', '--nomad-upstream', url, ...args], {
    env: { NOMAD_TOKEN: token },
  });

async function expectNoLocks(nomad: Nomad, deployer: string) {
  const file = join(tempDir(), 'token');
  writeFileSync(file, nomad.token);
  for (const token of [nomad.token, deployer]) {
    const { code, stdout } = await doctor(nomad, token, '--nomad-shared', '--nomad-token-file', file);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/fail +--nomad-shared needs .* Nomad 1\.7/)]);
  }
}

suite('Nomad 1.3, and its upgrade', ['namespace', 'nomad-1.3', 'nomad'], () => {
  let nomad: Nomad;
  let deployer: string;
  beforeAll(async () => {
    nomad = await startNomad({ release: 'nomad-1.3', acl: true });
    deployer = await nomad.tokenFor(DEPLOYER);
  });

  test("shows a scale's count in the version before it", async () => {
    const { ID } = await readBeforeScale(nomad, 5);
    const { Versions } = await nomad.api.read(jobPath(ID, '/versions'));
    expect(Versions.map(({ TaskGroups }) => TaskGroups[0].Count)).toEqual([5, 5]);
  });

  test.each(['spec', 'merge'])(
    "keeps a rival's count under %s, whether or not the token may read the release",
    async (policy) => {
      const sidecar = await startNomadSidecar(nomad, ['--policy', policy]);
      for (const token of [deployer, nomad.token]) {
        const job = await readBeforeScale(nomad, 5);
        expect(await outcome(api(sidecar.url, tokenHeader(token)), job)).toEqual([500, 'unknown-base']);
        expect((await nomad.api.read(jobPath(job.ID))).TaskGroups[0].Count).toBe(5);
      }
    },
  );

  test('shows its live index under --nomad-index authored, and stores the count that was sent', async () => {
    const sidecar = await startNomadSidecar(nomad, ['--nomad-index', 'authored']);
    const job = await readBeforeScale(nomad, 5, idleJob(undefined, { group: { Scaling: { Min: 1, Max: 9 } } }));
    const { JobModifyIndex } = await nomad.api.read(jobPath(job.ID));
    expect((await sidecar.api.read(jobPath(job.ID))).JobModifyIndex).toBe(JobModifyIndex);
    expect((await checkedRegister(sidecar.api, job)).status).toBe(500);
    expect((await checkedRegister(sidecar.api, job, JobModifyIndex)).status).toBe(200);
    expect((await nomad.api.read(jobPath(job.ID))).TaskGroups[0].Count).toBe(1);
  });

  test('is named by `doctor`, which fails with --nomad-shared', async () => {
    const { code, stdout } = await doctor(nomad, nomad.token);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/warn .*1\.6.*writes only take turns/)]);
    await expectNoLocks(nomad, deployer);
  });

  test('is rebased once it is upgraded, but not from a version that 1.3 rewrote', async () => {
    const sidecar = await startNomadSidecar(nomad);
    const rewritten = await readBeforeScale(nomad, 5);
    expect(await outcome(sidecar.api, rewritten)).toEqual([500, 'unknown-base']);
    // A Raft snapshot makes the rewritten version last.
    await nomad.api.get('/v1/operator/snapshot');
    await nomad.server.kill();
    nomad.server.boot('nomad');
    await nomadLeads(nomad.server, nomad.api);
    const { Versions } = await nomad.api.read(jobPath(rewritten.ID, '/versions'));
    expect(Versions.map(({ TaskGroups }) => TaskGroups[0].Count)).toEqual([5, 5]);
    expect(await outcome(sidecar.api, rewritten)).toEqual([500, 'unknown-base']);

    const job = await createJob(nomad.api);
    await nomad.api.ok('PUT', '/v1/jobs', { Job: { ...job, Priority: 60 } });
    await nomad.api.ok('PUT', '/v1/jobs', { Job: job });
    expect(await outcome(sidecar.api, job)).toEqual([200, 'rebased']);
  });
});

suite('Nomad 1.4', ['namespace', 'nomad-1.4'], () => {
  let nomad: Nomad;
  let deployer: string;
  beforeAll(async () => {
    nomad = await startNomad({ release: 'nomad-1.4', acl: true });
    deployer = await nomad.tokenFor(DEPLOYER);
  });

  test('has its writes take turns, and none rebased', async () => {
    const client = api((await startNomadSidecar(nomad)).url, tokenHeader(deployer));
    for (const count of [1, 5])
      expect(await outcome(client, await readBeforeScale(nomad, count))).toEqual([500, 'unknown-base']);
  });

  test('passes `doctor`, but not with --nomad-shared', async () => {
    expect((await doctor(nomad, deployer)).code).toBe(0);
    await expectNoLocks(nomad, deployer);
  });
});

suite('a current Nomad', ['namespace', 'nomad'], () => {
  test('has the writes of an ordinary token rebased, and needs no release for that', async () => {
    const nomad = await startNomad({ acl: true });
    const deployer = api(nomad.url, tokenHeader(await nomad.tokenFor(DEPLOYER)));
    const tap = await startScriptedUpstream(async ({ method, url, body }, response) => {
      const reply = await deployer.send(method, url, body || undefined);
      response.writeHead(reply.status).end(reply.text);
    });
    const sidecar = await startNomadSidecar({ url: tap.host }, ['--no-nomad-shared']);
    expect((await deployer.get('/v1/agent/members')).status).toBe(403);
    expect(await outcome(sidecar.api, await readBeforeScale(nomad, 1))).toEqual([200, 'rebased']);
    expect(tap.requests.map(({ url }) => url).filter((url) => !url.startsWith('/v1/job'))).toEqual([]);
  });
});
