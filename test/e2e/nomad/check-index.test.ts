// check-index compares the spec, from what the caller's own token may read.
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  api,
  checkedRegister,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  serviceJob,
  startNomad,
  startNomadSidecar,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { richJob } from '../../lab/nomad-files.ts';

suite('check-index', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  let writer: string;
  let blind: string;
  beforeAll(async () => {
    nomad = await startNomad({ acl: true });
    sidecar = await startNomadSidecar(nomad);
    writer = await nomad.tokenFor('namespace "default" { policy = "write" }');
    blind = await nomad.tokenFor('namespace "default" { capabilities = ["submit-job"] }');
  });

  const edited = (job) => ({ ...job, Meta: { ...job.Meta, mine: 'yes' } });
  const outcome = ({ status, headers }) => [status, headers['specgate-outcome']];

  test.each<[string, (job: any) => Promise<unknown>]>([
    ['a scale to the same count', ({ ID }) => scaleJob(nomad.api, ID, 1)],
    ['a register with another token', (Job) => nomad.api.ok('PUT', '/v1/jobs', { Job }, tokenHeader(writer))],
    [
      'a tag and the same register',
      async (Job) => {
        await nomad.api.ok('PUT', jobPath(Job.ID, '/versions/one/tag'), { Version: 0 });
        await createJob(nomad.api, Job);
      },
    ],
    [
      'an edit that was reverted',
      async ({ ID }) => {
        await editJob(nomad.api, ID, (job) => (job.Priority = 70));
        await nomad.api.ok('PUT', jobPath(ID, '/revert'), { JobID: ID, JobVersion: 0 });
      },
    ],
  ])('%s is a conflict directly, and none through the sidecar', async (_name, move) => {
    const job = await createJob(nomad.api, richJob());
    await move(job);
    expect((await checkedRegister(nomad.api, edited(job))).text).toMatch(/^Enforcing job modify index/);
    const reply = await checkedRegister(sidecar.api, edited(job));
    expect(outcome(reply)).toEqual([200, 'rebased']);
    expect(await nomad.api.read(jobPath(job.ID))).toMatchObject({
      Meta: { mine: 'yes' },
      JobModifyIndex: reply.json.JobModifyIndex,
    });
  });

  test("a real conflict is Nomad's line, with the paths and without the values", async () => {
    const job = await createJob(nomad.api);
    await editJob(nomad.api, job.ID, ({ TaskGroups: [group] }) => {
      group.Count = 2;
      group.Tasks[0].Env = { 'A\nB': 'hunter2' };
    });
    const direct = await checkedRegister(nomad.api, edited(job));
    const reply = await checkedRegister(sidecar.api, edited(job));
    expect(outcome(reply)).toEqual([500, 'conflict']);
    const paths = 'TaskGroups.web.Count, TaskGroups.web.Tasks.main.Env."A\\nB"';
    expect(reply.text).toBe(`${direct.text} (specgate: changed since it was read: ${paths})`);
    await sidecar.until('its log line', () => sidecar.logs('write').some(({ id }) => id === `default/${job.ID}`));
    expect(sidecar.stderr).not.toContain('hunter2');
    expect(sidecar.stderr).not.toContain(nomad.token);
  });

  test('a stop is a conflict', async () => {
    const job = await createJob(nomad.api);
    await nomad.api.ok('DELETE', jobPath(job.ID));
    expect((await checkedRegister(sidecar.api, edited(job))).text).toMatch(/read: Stop\)$/);
  });

  test('a job that was purged and registered again is another job', async () => {
    const Job = idleJob();
    const job = await createJob(sidecar.api, Job);
    await nomad.api.ok('DELETE', jobPath(job.ID, '?purge=true'));
    expect((await checkedRegister(sidecar.api, job)).text).toMatch(/job does not exist$/);
    await createJob(nomad.api, Job);
    expect((await checkedRegister(sidecar.api, job)).text).toMatch(/read: CreateIndex\)$/);
  });

  test('current is the job, not the top of its history', async () => {
    const { ID } = await createJob(nomad.api);
    await editJob(nomad.api, ID, (job) => (job.Priority = 70));
    const seen = await sidecar.api.read(jobPath(ID));
    // This makes version 0 the current job, and leaves version 1 first in the history.
    await nomad.api.ok('PUT', jobPath(ID, '/stable'), { JobID: ID, JobVersion: 0, Stable: true });
    expect((await checkedRegister(sidecar.api, edited(seen))).text).toMatch(/read: Priority\)$/);
  });

  test('a base that has left the history is known only if it was read through the sidecar', async () => {
    const stale = async (from: Api, headers = {}) => {
      const { ID } = await createJob(nomad.api);
      const job = await nomad.api.read(jobPath(ID));
      await from.get(jobPath(ID), headers);
      for (let i = 0; i < 7; i++) await scaleJob(nomad.api, ID, 1);
      return outcome(await checkedRegister(sidecar.api, edited(job)));
    };
    expect(await stale(nomad.api)).toEqual([500, 'unknown-base']);
    expect(await stale(sidecar.api)).toEqual([200, 'rebased']);
    expect(await stale(sidecar.api, { 'Accept-Encoding': 'gzip' })).toEqual([200, 'rebased']);
  });

  test("a token that cannot read gets Nomad's own answer, even for a base that the sidecar holds", async () => {
    const job = await createJob(sidecar.api);
    await scaleJob(nomad.api, job.ID, 1);
    const direct = await checkedRegister(nomad.api, edited(job), undefined, tokenHeader(blind));
    const reply = await checkedRegister(sidecar.api, edited(job), undefined, tokenHeader(blind));
    expect([...outcome(reply), reply.text]).toEqual([500, 'unknown-base', direct.text]);
    const { JobModifyIndex } = await nomad.api.read(jobPath(job.ID));
    const fresh = await checkedRegister(sidecar.api, edited(job), JobModifyIndex, tokenHeader(blind));
    expect(outcome(fresh)).toEqual([200, 'forwarded']);
    expect((await checkedRegister(api(sidecar.url), edited(job))).text).toBe('Permission denied');
  });

  test.each(['bearer', 'body'])('side reads carry a token that came as %s', async (way) => {
    const Job = await createJob(nomad.api);
    await scaleJob(nomad.api, Job.ID, 1);
    const body = {
      Job,
      EnforceIndex: true,
      JobModifyIndex: Job.JobModifyIndex,
      SecretID: way === 'body' ? writer : '',
    };
    const headers = way === 'bearer' ? { Authorization: `Bearer ${writer}` } : {};
    expect(outcome(await api(sidecar.url).post('/v1/jobs', body, headers))).toEqual([200, 'rebased']);
  });

  test("a deployment's route finds its job for a token that is limited to another namespace", async () => {
    await nomad.api.ok('PUT', '/v1/namespace', { Name: 'team' });
    const { ID } = await createJob(nomad.api, serviceJob(undefined, { Namespace: 'team' }));
    const deployment = await waitFor('a deployment', () => nomad.api.read(jobPath(ID, '/deployment?namespace=team')));
    const token = tokenHeader(await nomad.tokenFor('namespace "team" { policy = "write" }'));
    await sidecar.api.ok('PUT', `/v1/deployment/fail/${deployment.ID}`, undefined, token);
    await waitFor("the job's turn", () => sidecar.logs('write').some(({ id }) => id === `team/${ID}`));
  });

  test('a scale with an index is checked in the same way', async () => {
    const { ID, JobModifyIndex } = await createJob(nomad.api);
    await scaleJob(nomad.api, ID, 1);
    const scale = (to: Api, Count: number) =>
      to.post(jobPath(ID, '/scale'), { Count, Target: { Group: 'web' }, JobModifyIndex });
    expect((await scale(nomad.api, 2)).status).toBe(500);
    expect(outcome(await scale(sidecar.api, 2))).toEqual([200, 'rebased']);
    expect(outcome(await scale(sidecar.api, 3))).toEqual([500, 'conflict']);
  });

  test('Specgate-Policy: strict keeps the exact check, and a misspelt policy sends nothing', async () => {
    const job = await createJob(nomad.api);
    await scaleJob(nomad.api, job.ID, 1);
    const under = (policy: string) =>
      checkedRegister(sidecar.api, edited(job), undefined, { 'Specgate-Policy': policy });
    expect(outcome(await under('Strict'))).toEqual([500, 'conflict']);
    expect(await under('stritc')).toMatchObject({ status: 400, text: expect.stringContaining('was not sent') });
  });

  test.each([
    ['with check-index', {}, true],
    ['without check-index', {}, false],
    ['of a parameterized job', { ParameterizedJob: {} }, true],
  ])('the reply to a register %s that changes nothing has the true index', async (_name, extra, EnforceIndex) => {
    const Job = idleJob(undefined, extra);
    const { JobModifyIndex } = await createJob(nomad.api, Job);
    await nomad.api.ok('PUT', jobPath(Job.ID, '/stable'), { JobID: Job.ID, JobVersion: 0, Stable: true });
    const again = async (to: Api) =>
      (await to.ok('PUT', '/v1/jobs', { Job, EnforceIndex, JobModifyIndex })).JobModifyIndex;
    await waitFor('a wrong index', async () => (await again(nomad.api)) !== JobModifyIndex);
    expect(await again(sidecar.api)).toBe(JobModifyIndex);
  });
});
