// The source that Nomad stores beside a version that the sidecar had a hand in.
import { beforeAll, expect, test } from 'vitest';
import {
  checkedRegister,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  startNomad,
  startNomadSidecar,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

suite("a version's source", ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let merging: NomadSidecar;
  let authored: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad();
    [merging, authored] = await Promise.all([
      startNomadSidecar(nomad, ['--policy', 'merge']),
      startNomadSidecar(nomad, ['--nomad-index', 'authored']),
    ]);
  });

  /** A job at version 0, which runs `app:1` and has a source. `file` makes other releases of it. */
  async function deployedOnce() {
    const job = idleJob(undefined, { group: { Scaling: { Min: 1, Max: 9 } } });
    const file = (Meta: Record<string, string>) => ({ ...job, Meta });
    const { JobModifyIndex } = await nomad.api.ok('PUT', '/v1/jobs', withSource(file({ app: '1' })));
    const live = () => nomad.api.read(jobPath(job.ID));
    const submission = async () => nomad.api.read(jobPath(job.ID, `/submission?version=${(await live()).Version}`));
    const source = async () => JSON.parse((await submission()).Source);
    return { id: job.ID, file, checked: { EnforceIndex: true, JobModifyIndex }, live, submission, source };
  }
  const withSource = (Job) => ({ Job, Submission: { Source: JSON.stringify(Job), Format: 'json' } });
  const outcome = ({ status, headers }) => [status, headers['specgate-outcome']];

  test('Nomad alone gives a register without a source that of version 0', async () => {
    const { file, source } = await deployedOnce();
    await nomad.api.ok('PUT', '/v1/jobs', withSource(file({ app: '2' })));
    await nomad.api.ok('PUT', '/v1/jobs', { Job: file({ app: '3' }) });
    expect((await source()).Meta).toEqual({ app: '1' });
  });

  test.each<[string, (Job: any) => object]>([
    ['its own source', withSource],
    ['no source', (Job) => ({ Job })],
    ['a null source', (Job) => ({ Submission: null, Job })],
    ['HCL and variables', (Job) => ({ submission: { Source: 'job', Format: 'hcl2', Variables: 'a = 1' }, Job })],
  ])('a merged register that came with %s stores the merged job', async (_name, body) => {
    const { id, file, checked, live, submission, source } = await deployedOnce();
    await scaleJob(nomad.api, id, 3);
    const reply = await merging.api.post('/v1/jobs', { ...body(file({ app: '2' })), ...checked });
    expect(outcome(reply)).toEqual([200, 'merged']);
    expect(await submission()).toMatchObject({ Format: 'json', Variables: '' });

    // The web UI's Start registers the source again.
    const plan = await nomad.api.ok('PUT', jobPath(id, '/plan'), { Job: await source(), Diff: true });
    expect(plan.Diff.Type).toBe('None');
    // The CLI's start parses it, to see which scaling policies to enable.
    await nomad.cli.must(['job', 'stop', '-detach', id]);
    await nomad.cli.must(['job', 'start', '-detach', id]);
    const TaskGroups = [{ Count: 3, Scaling: { Enabled: true } }];
    expect(await live()).toMatchObject({ Stop: false, Meta: { app: '2' }, TaskGroups });
  });

  test('a merged job that is too large for a source gets one that says so, and that Nomad will not run', async () => {
    const { id, file, checked, source } = await deployedOnce();
    await scaleJob(nomad.api, id, 3);
    const Job = file({ app: '2', padding: 'x'.repeat(1_000_000) });
    expect(outcome(await merging.api.post('/v1/jobs', { Job, ...checked }))).toEqual([200, 'merged']);
    expect(await source()).toEqual({ specgate: expect.stringContaining('too large') });
    expect((await nomad.api.post('/v1/jobs', { Job: await source() })).status).toBe(400);
  });

  test("a merged job's source holds no token, and its long integers stay exact", async () => {
    const { id, file, checked, submission } = await deployedOnce();
    await scaleJob(nomad.api, id, 3);
    const Job = structuredClone({ ...file({ app: '2' }), VaultToken: 'hunter2', ConsulToken: 'hunter2' });
    Job.TaskGroups[0].ShutdownDelay = 7;
    const body = JSON.stringify({ Job, ...checked }).replace('"ShutdownDelay":7', '"ShutdownDelay":9007199254740993');
    expect(outcome(await merging.api.post('/v1/jobs', body))).toEqual([200, 'merged']);
    const { Source } = await submission();
    expect(Source).toContain('9007199254740993');
    expect(Source).not.toContain('hunter2');
  });

  test('a rebased register keeps its own source, and without one stores its job', async () => {
    const { id, file, checked, live, submission, source } = await deployedOnce();
    await scaleJob(nomad.api, id, 1);
    const own = withSource(file({ app: '2' }));
    expect(outcome(await merging.api.post('/v1/jobs', { ...own, ...checked }))).toEqual([200, 'rebased']);
    expect(await submission()).toMatchObject(own.Submission);

    const read = await live();
    await scaleJob(nomad.api, id, 1);
    expect(outcome(await checkedRegister(merging.api, { ...read, Meta: { app: '3' } }))).toEqual([200, 'rebased']);
    expect((await source()).Meta).toEqual({ app: '3' });
  });

  test('a register whose count is kept keeps its own source, and without one stores its job as it came', async () => {
    const { id, file, live, submission, source } = await deployedOnce();
    await scaleJob(nomad.api, id, 3);
    const own = withSource(file({ app: '2' }));
    await authored.api.ok('PUT', '/v1/jobs', own);
    expect([(await live()).TaskGroups[0].Count, (await submission()).Source]).toEqual([3, own.Submission.Source]);

    await authored.api.ok('PUT', '/v1/jobs', { Job: file({ app: '3' }) });
    expect(await source()).toMatchObject({ Meta: { app: '3' }, TaskGroups: [{ Count: 1 }] });
    expect((await live()).TaskGroups[0].Count).toBe(3);
  });

  test("a merged scale keeps the rival's source", async () => {
    const { id, file, checked, source } = await deployedOnce();
    await nomad.api.ok('PUT', '/v1/jobs', withSource(file({ app: '2' })));
    const reply = await merging.api.post(jobPath(id, '/scale'), { Count: 3, Target: { Group: 'web' }, ...checked });
    expect([...outcome(reply), (await source()).Meta]).toEqual([200, 'merged', { app: '2' }]);
  });
});
