// `--nomad-index authored` with autoscaling, as Terraform meets it. Rollbacks need a client: see rollback.test.ts.
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  checkedRegister,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { jobFile, sidecarToken } from '../../lab/nomad-files.ts';
import { CHANGED, provider } from './provider.ts';

const AUTHORED = ['--nomad-index', 'authored'];

suite('the authored index', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let alone: NomadSidecar;
  let shared: NomadSidecar;
  let sharedArgs: string[];
  beforeAll(async () => {
    nomad = await startNomad({ acl: true });
    sharedArgs = [...AUTHORED, '--nomad-shared', '--nomad-token-file', await sidecarToken(nomad)];
    [alone, shared] = await Promise.all([
      startNomadSidecar(nomad, [...AUTHORED, '--no-nomad-shared']),
      startNomadSidecar(nomad, sharedArgs),
    ]);
  });

  /** A resource that has been applied once. `file(n)` is its job after n edits. */
  async function applied(through: NomadSidecar, group: any = { Scaling: { Min: 1, Max: 50 } }) {
    const job = idleJob(undefined, { group });
    const file = (n: number) => structuredClone({ ...job, Meta: { release: String(n) } });
    const terraform = provider(job.ID);
    await terraform.apply(through.api, file(0));
    const scale = async (times: number) => {
      for (let n = 1; n <= times; n++) await scaleJob(nomad.api, job.ID, 1 + n);
    };
    const live = () => nomad.api.read(jobPath(job.ID));
    return { id: job.ID, file, terraform, scale, live };
  }
  const note = async (id: string) => {
    const paths = (await nomad.api.read('/v1/vars?prefix=specgate/notes/')).map(({ Path }) => `/v1/var/${Path}`);
    const notes = await Promise.all(paths.map((path) => nomad.api.read(path)));
    return notes.find(({ Items }) => Items.job === `default/${id}`);
  };

  test('an apply after a scale fails directly, passes through the sidecar, and keeps the count twice', async () => {
    const { file, terraform, scale, live } = await applied(alone);
    await scale(2);
    await expect(terraform.plan(nomad.api, file(1))).rejects.toThrow(CHANGED);
    for (const n of [1, 2]) {
      expect((await terraform.plan(alone.api, file(n))).Warnings).toContain('TaskGroups.web.Count');
      const reply = await terraform.apply(alone.api, file(n));
      expect(reply.Warnings).toMatch(/^specgate: kept the live value of TaskGroups.web.Count/);
      const { JobModifyIndex } = reply;
      expect(await live()).toMatchObject({ Meta: { release: String(n) }, TaskGroups: [{ Count: 3 }], JobModifyIndex });
    }
  });

  test('a plan shows no change of count that the run would not make', async () => {
    const { id, file, scale } = await applied(alone);
    await scale(2);
    const fields = async (to) =>
      (await to.api.ok('PUT', jobPath(id, '/plan'), { Job: file(0), Diff: true })).Diff.TaskGroups[0].Fields;
    expect(await fields(nomad)).toMatchObject([{ Name: 'Count', Old: '3', New: '1' }]);
    expect(await fields(alone)).toBeNull();
  });

  test('30 scales outrun the history, but not the note, nor does a restart', async () => {
    const first = await startNomadSidecar(nomad, sharedArgs);
    const { file, terraform, scale, live } = await applied(first);
    await scale(30);
    await first.stop();
    await expect(terraform.plan(alone.api, file(1))).rejects.toThrow(CHANGED);
    const restarted = await startNomadSidecar(nomad, sharedArgs);
    for (const n of [1, 2]) {
      await terraform.apply(restarted.api, file(n));
      expect(await live()).toMatchObject({ Meta: { release: String(n) }, TaskGroups: [{ Count: 31 }] });
    }
  });

  test('without a note the index outlasts five scales, and not six', async () => {
    const { file, terraform, scale } = await applied(alone);
    await terraform.apply(alone.api, file(1));
    await scale(5);
    expect((await terraform.plan(alone.api, file(2))).JobModifyIndex).toBe(terraform.index);
    await scale(1);
    await expect(terraform.plan(alone.api, file(2))).rejects.toThrow(CHANGED);
  });

  test('a job that was scaled long before the sidecar came needs one refresh', async () => {
    const { file, terraform, scale } = await applied(alone);
    await scale(7);
    await terraform.refresh(shared.api);
    await scale(7);
    expect((await terraform.plan(shared.api, file(1))).JobModifyIndex).toBe(terraform.index);
  });

  test.each([
    ['edit', 0],
    ['edit', 7],
    ['revert', 0],
    ['revert', 7],
  ])("another person's %s is caught after %i scales", async (what, scales) => {
    const { id, file, terraform, scale } = await applied(shared);
    await terraform.apply(shared.api, file(1));
    if (what === 'edit') await editJob(nomad.api, id, (job) => (job.Priority = 70));
    else await nomad.api.ok('PUT', jobPath(id, '/revert'), { JobID: id, JobVersion: 0 });
    await scale(scales);
    await expect(terraform.apply(shared.api, file(2))).rejects.toThrow(CHANGED);
    expect((await checkedRegister(shared.api, file(2), terraform.index)).status).toBe(500);
  });

  test.each([
    ['no scaling policy', {}],
    ['a disabled one', { Scaling: { Min: 1, Max: 9, Enabled: false } }],
  ])('the count of a group with %s is an edit, and the file sets it', async (_name, group) => {
    const { file, terraform, scale, live } = await applied(alone, group);
    await scale(1);
    await expect(terraform.plan(alone.api, file(1))).rejects.toThrow(CHANGED);
    await terraform.refresh(alone.api);
    expect((await terraform.apply(alone.api, file(1))).Warnings).toBe('');
    expect((await live()).TaskGroups[0].Count).toBe(1);
  });

  test.each([
    ['a lower max', { Count: 1, Scaling: { Min: 1, Max: 3 } }, { Count: 3 }],
    ['a higher min', { Count: null, Scaling: { Min: 7, Max: 9 } }, { Count: 7 }],
    ['a new min and no count', { Count: null, Scaling: { Min: 2, Max: 9 } }, { Count: 5 }],
    ['a new count', { Count: 9, Scaling: { Min: 7, Max: 9 } }, { Count: 9 }],
    ['no min, which is then its count', { Count: 1, Scaling: { Max: 9 } }, { Count: 5, Scaling: { Min: 1 } }],
    ['no policy any more', { Count: 2, Scaling: null }, { Count: 2 }],
  ])('a live count of 5 and a file with %s', async (_name, group, expected) => {
    const { id, terraform, live } = await applied(alone);
    await scaleJob(nomad.api, id, 5);
    await terraform.apply(alone.api, idleJob(id, { group }));
    expect((await live()).TaskGroups[0]).toMatchObject(expected);
  });

  test.each(['spec', 'strict'])('check-index accepts the authored index and the live one, under %s', async (policy) => {
    const { file, terraform, scale, live } = await applied(shared);
    const register = (n, index) => checkedRegister(shared.api, file(n), index, { 'Specgate-Policy': policy });
    await scale(7);
    expect((await register(1, terraform.index)).headers['specgate-outcome']).toBe('rebased');
    await scale(1);
    expect((await register(2, (await live()).JobModifyIndex)).headers['specgate-outcome']).toBe('forwarded');
  });

  test("a register that passes an autoscaler's count keeps it, though every later read fails", async () => {
    const { id, file, terraform, scale, live } = await applied(alone);
    await scale(2);
    const flaky = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const hasDecided = flaky.requests.some((earlier) => earlier.url.includes('/versions'));
      if (hasDecided && url.startsWith(jobPath(id, '?'))) return response.writeHead(500).end('No cluster leader');
      const reply = await api(nomad.url).send(method, url, body || undefined, headers);
      response.writeHead(reply.status, reply.headers).end(reply.text);
    });
    const sidecar = await startNomadSidecar({ url: flaky.host, token: nomad.token }, AUTHORED);
    expect((await checkedRegister(sidecar.api, file(1), terraform.index)).headers['specgate-outcome']).toBe('rebased');
    expect(await live()).toMatchObject({ Meta: { release: '1' }, TaskGroups: [{ Count: 3 }] });
  });

  test('and is not sent again if the count cannot be written into its body', async () => {
    const { file, terraform, scale, live } = await applied(alone);
    await scale(2);
    const body = JSON.stringify({ Job: file(1), EnforceIndex: true, JobModifyIndex: terraform.index });
    const reply = await alone.api.send('PUT', '/v1/jobs', body.replace('"Count":1', '"Count":1,"Count":1'));
    expect(await live()).toMatchObject({ Meta: { release: '0' }, TaskGroups: [{ Count: 3 }] });
    expect([reply.status, reply.text]).toEqual([503, expect.stringContaining('cannot keep the live counts')]);
  });

  test.each([
    ['that is never rolled back', {}],
    ['with auto_revert', { Type: 'service', Update: { AutoRevert: true } }],
  ])('16 merging writers from one read of a job %s all pass, though Nomad keeps six versions', async (_name, extra) => {
    const { ID } = await createJob(nomad.api, idleJob(undefined, extra));
    const job = await alone.api.read(jobPath(ID));
    const write = (n: number) =>
      checkedRegister(alone.api, { ...job, Meta: { [`key${n}`]: 'x' } }, undefined, { 'Specgate-Policy': 'merge' });
    const replies = await Promise.all(Array.from({ length: 16 }, (_, n) => write(n)));
    expect(replies.map(({ status }) => status)).toEqual(Array(16).fill(200));
    expect(Object.keys((await nomad.api.read(jobPath(ID))).Meta)).toHaveLength(16);
  });

  test('an index from the job list passes a scale to the same count, and not an edit', async () => {
    const { id, file, scale, live } = await applied(alone);
    await scale(1);
    const [{ JobModifyIndex }] = await alone.api.read(`/v1/jobs?prefix=${id}`);
    await scaleJob(nomad.api, id, 2);
    expect((await checkedRegister(nomad.api, file(1), JobModifyIndex)).status).toBe(500);
    expect((await checkedRegister(alone.api, file(1), JobModifyIndex)).headers['specgate-outcome']).toBe('rebased');
    expect((await checkedRegister(alone.api, file(2), JobModifyIndex)).text).toMatch(
      /read: Meta.release\) \(by token "Bootstrap Token", \d+ s ago\)$/,
    );
    expect(await live()).toMatchObject({ Meta: { release: '1' }, TaskGroups: [{ Count: 2 }] });
  });

  test("a scale with an index from the job list passes the same count, and does not overwrite a rival's", async () => {
    const { id, scale } = await applied(alone);
    await scale(1);
    const [{ JobModifyIndex }] = await alone.api.read(`/v1/jobs?prefix=${id}`);
    await scaleJob(nomad.api, id, 2);
    const to = (Count) => alone.api.post(jobPath(id, '/scale'), { Count, Target: { Group: 'web' }, JobModifyIndex });
    expect((await to(3)).headers['specgate-outcome']).toBe('rebased');
    expect((await to(4)).text).toMatch(/read: TaskGroups.web.Count\) \(by token "Bootstrap Token", \d+ s ago\)$/);
  });

  test('a read differs from Nomad in that one number, and a blocking read still blocks', async () => {
    const { id, terraform, scale } = await applied(alone);
    await scale(1);
    const [direct, through] = await waitFor('two reads of one state', async () => {
      const both = [await nomad.api.get(jobPath(id)), await alone.api.get(jobPath(id))];
      return both[0].json.Status === 'pending' && both[0].json.ModifyIndex === both[1].json.ModifyIndex && both;
    });
    expect(through.json).toEqual({ ...direct.json, JobModifyIndex: terraform.index });
    expect(through.text).toContain(/"SubmitTime":\d+/.exec(direct.text)[0]);
    const blocked = alone.api.read(jobPath(id, `?index=${String(through.headers['x-nomad-index'])}`));
    await scale(2);
    expect(await blocked).toMatchObject({ JobModifyIndex: terraform.index, Version: expect.toBeOneOf([2, 3]) });
  });

  test('a plan does not fail for a token that cannot read, or for a sidecar that cannot keep notes', async () => {
    const { file, terraform, scale } = await applied(alone);
    await scale(1);
    const blind = await nomad.tokenFor('namespace "default" { capabilities = ["submit-job"] }');
    await expect(terraform.plan(api(alone.url, tokenHeader(blind)), file(1))).rejects.toThrow(CHANGED);
    const useless = jobFile(await nomad.tokenFor('node { policy = "read" }'), 'token');
    const tokenless = await startNomadSidecar(nomad, [...AUTHORED, '--nomad-shared', '--nomad-token-file', useless]);
    expect((await terraform.plan(tokenless.api, file(1))).JobModifyIndex).toBe(terraform.index);
    await waitFor('a warning', () =>
      tokenless.logs("cannot keep the job's note")[0]?.cause.includes('--nomad-token-file'),
    );
  });

  test('a plan with too many values to decode is answered by Nomad, with the live index', async () => {
    const { id, file, scale, live } = await applied(alone);
    await scale(1);
    const plan = await alone.api.ok('PUT', jobPath(id, '/plan'), { Job: { ...file(1), Junk: Array(250_001).fill(0) } });
    expect([plan.Warnings, plan.JobModifyIndex]).toEqual(['', (await live()).JobModifyIndex]);
  });

  test('a note holds no spec, and goes when its job is purged through the sidecar or found to be gone', async () => {
    const [one, two] = [await applied(shared), await applied(shared)];
    expect((await note(one.id)).Items).toEqual({
      format: '1',
      job: `default/${one.id}`,
      create_index: String(one.terraform.index),
      index: String(one.terraform.index),
      digest: expect.stringMatching(/^[\da-f]{64}$/),
    });
    await shared.api.ok('DELETE', jobPath(one.id, '?purge=true'));
    await nomad.api.ok('DELETE', jobPath(two.id, '?purge=true'));
    expect([await note(one.id), await note(two.id)]).toEqual([undefined, expect.anything()]);
    await two.terraform.refresh(shared.api);
    expect([two.terraform.index, await note(two.id)]).toEqual([undefined, undefined]);
  });

  test('a dispatched job gets no note', async () => {
    const { ID } = await createJob(shared.api, idleJob(undefined, { ParameterizedJob: {} }));
    const { DispatchedJobID } = await shared.api.ok('PUT', jobPath(ID, '/dispatch'), {});
    await shared.api.read(jobPath(DispatchedJobID));
    expect([await note(ID), await note(DispatchedJobID)]).toEqual([expect.anything(), undefined]);
  });

  test('a note is not trusted for a later job of the same name and spec', async () => {
    const { id, file, terraform, scale } = await applied(shared);
    await nomad.api.ok('DELETE', jobPath(id, '?purge=true'));
    await createJob(nomad.api, file(0));
    await scale(7);
    await expect(terraform.plan(shared.api, file(1))).rejects.toThrow(CHANGED);
  });
});
