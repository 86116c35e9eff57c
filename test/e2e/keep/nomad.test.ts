// `--keep` on Nomad, and the two fields that Nomad can preserve itself.
import { beforeAll, expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import {
  checkedRegister,
  createJob,
  deployed,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  program,
  scaleJob,
  serviceJob,
  startNomad,
  startNomadSidecar,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { jobFile } from '../../lab/nomad-files.ts';
import { suite } from '../../lab/suite.ts';

const hcl = (id: string, release: number) =>
  jobFile(`job "${id}" {
    type = "batch"
    datacenters = ["nowhere"]
    meta { release = "${release}" }
    group "web" {
      count = 3
      task "main" {
        driver = "docker"
        config { image = "app:1" }
      }
    }
  }`);

suite('kept fields on Nomad', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
    sidecar = await startNomadSidecar(nomad);
  });
  const live = (id: string) => nomad.api.read(jobPath(id));
  const run = (flags: string[], args: string[]) =>
    command(['run', ...flags, '--', program('nomad'), 'job', ...args], { NOMAD_ADDR: nomad.url });

  test("a plain job run creates with the file's values, and then leaves a scale and an image alone", async () => {
    const id = unique('job');
    const flags = ['--keep', 'Replicas', '--keep', ' image'];
    expect(await run(flags, ['run', '-detach', hcl(id, 1)])).toMatchObject({ code: 0, stderr: '' });
    expect((await live(id)).TaskGroups[0].Count).toBe(3);
    await scaleJob(nomad.api, id, 9);
    await editJob(nomad.api, id, (job) => (job.TaskGroups[0].Tasks[0].Config.image = 'app:2'));

    expect((await run(flags, ['plan', hcl(id, 2)])).stdout).not.toMatch(/Count: +"9"|image: /);
    const { code, stderr } = await run(flags, ['run', '-detach', hcl(id, 2)]);
    expect(code, stderr).toBe(0);
    expect(stderr).toMatch(/kept the live value of TaskGroups.web.Count, TaskGroups.web.Tasks.main.Config.image\n$/);
    const kept = { Count: 9, Tasks: [{ Config: { image: 'app:2' } }] };
    expect(await live(id)).toMatchObject({ Meta: { release: '2' }, TaskGroups: [kept] });
    expect((await nomad.cli.run(['job', 'inspect', '-hcl', id])).stdout).toContain('release = "2"');

    await nomad.cli.must(['job', 'run', '-detach', hcl(id, 2)]);
    expect((await live(id)).TaskGroups[0].Count).toBe(3);
  });

  test.each(['spec', 'merge'])('under %s a change to a kept field is no conflict, and another is', async (policy) => {
    const job = idleJob();
    const { JobModifyIndex } = await createJob(nomad.api, job);
    await scaleJob(nomad.api, job.ID, 9);
    await editJob(nomad.api, job.ID, (stored) => (stored.Meta = { 'bot.seen': 'x' }));
    const added = { ...job.TaskGroups[0], Name: 'new', Count: 4 };
    const file = { ...job, Priority: 60, TaskGroups: [{ ...job.TaskGroups[0], Count: 2 }, added] };
    const write = (keep) =>
      checkedRegister(sidecar.api, file, JobModifyIndex, { 'Specgate-Policy': policy, 'Specgate-Keep': keep });
    expect((await write('meta.bot.*')).text).toContain('changed since it was read: TaskGroups.web.Count)');
    expect((await write('meta.bot.*, replicas')).json.Warnings).toContain('of Meta.bot.seen, TaskGroups.web.Count');
    const counts = [{ Count: 9 }, { Count: 4 }];
    expect(await live(job.ID)).toMatchObject({ Priority: 60, Meta: { 'bot.seen': 'x' }, TaskGroups: counts });
  });

  test("a kept count goes to the nearest limit of the file's scaling policy, in the plan and in the job", async () => {
    const job = (Max: number, id?: string) => idleJob(id, { group: { Count: 2, Scaling: { Min: 1, Max } } });
    const { ID } = await createJob(nomad.api, job(20));
    await scaleJob(nomad.api, ID, 9);
    const file = jobFile(JSON.stringify({ Job: job(5, ID) }));
    expect((await run(['--keep', 'replicas'], ['plan', '-json', file])).stdout).toMatch(/Count: +"9" => "5"/);
    expect(await run(['--keep', 'replicas'], ['run', '-detach', '-json', file])).toMatchObject({ code: 0 });
    const { JobModifyIndex, TaskGroups } = await live(ID);
    expect(TaskGroups[0].Count).toBe(5);

    // A count past the limit of the version that the caller read is no conflict either.
    await editJob(nomad.api, ID, ({ TaskGroups: [group] }) => ((group.Count = 12), (group.Scaling.Max = 20)));
    const headers = { 'Specgate-Policy': 'merge', 'Specgate-Keep': 'replicas' };
    const reply = await checkedRegister(sidecar.api, { ...job(5, ID), Priority: 60 }, JobModifyIndex, headers);
    expect(reply.status, reply.text).toBe(200);
    expect(await live(ID)).toMatchObject({ Priority: 60, TaskGroups: [{ Count: 12 }] });
  });

  test.each([
    ['-preserve-counts', (group) => (group.Count = 9), { Count: 9 }],
    ['-preserve-resources', (group) => (group.Tasks[0].Resources.CPU = 777), { Tasks: [{ Resources: { CPU: 777 } }] }],
  ])('%s with a check-index passes a change to that field', async (flag, change, expected) => {
    const id = unique('job');
    await nomad.cli.must(['job', 'run', '-detach', hcl(id, 1)]);
    const args = ['job', 'run', '-detach', '-check-index', String((await live(id)).JobModifyIndex)];
    await editJob(nomad.api, id, (job) => change(job.TaskGroups[0]));
    expect((await nomad.cli.run([...args, flag, hcl(id, 2)])).code).toBe(1);
    expect((await sidecar.cli.run([...args, hcl(id, 2)])).code).toBe(1);
    await sidecar.cli.must([...args, flag, hcl(id, 2)]);
    expect(await live(id)).toMatchObject({ Meta: { release: '2' }, TaskGroups: [expected] });
  });

  test('a wrong path is refused with the nearest, and nothing is written', async () => {
    const Job = idleJob();
    const reply = await sidecar.api.send('PUT', '/v1/jobs', { Job }, { 'Specgate-Keep': 'TaskGroups.web.Cuont' });
    expect([reply.status, reply.text]).toEqual([400, expect.stringContaining('nearest is TaskGroups.web.Count')]);
    expect((await nomad.api.get(jobPath(Job.ID))).status).toBe(404);
    expect(await run(['--keep', 'replica'], ['status'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('nearest is replicas'),
    });
  });

  test('--wait and --atomic wait for the kept count, and an undo leaves it', async () => {
    const id = unique('service');
    await createJob(nomad.api, serviceJob(id));
    await deployed(nomad.api, id, 0);
    await scaleJob(nomad.api, id, 2);
    await deployed(nomad.api, id, 1);
    const deploy = (flags, Job) =>
      run([...flags, '--keep', 'replicas'], ['run', '-detach', '-json', jobFile(JSON.stringify({ Job }))]);
    const good = await deploy(['--wait'], serviceJob(id, { Meta: { release: '2' } }));
    expect(good.code, good.stderr).toBe(0);
    const bad = await deploy(['--atomic', '--lock', id], serviceJob(id, { command: '/absent' }));
    expect(bad.code, bad.stderr).toBe(3);
    await waitFor('the earlier release', async () => (await live(id)).Meta?.release === '2');
    expect((await live(id)).TaskGroups[0].Count).toBe(2);
  });
});

suite('kept fields for a token that cannot read', ['namespace', 'nomad'], () => {
  test('the register is refused, and the count stays', async () => {
    const nomad = await startNomad({ acl: true });
    const token = await nomad.tokenFor('namespace "default" { capabilities = ["submit-job"] }');
    const sidecar = await startNomadSidecar({ url: nomad.url, token }, ['--keep', 'replicas']);
    const Job = idleJob();
    await createJob(nomad.api, Job);
    await scaleJob(nomad.api, Job.ID, 9);
    const reply = await sidecar.api.send('PUT', '/v1/jobs', { Job });
    expect([reply.status, reply.text]).toEqual([
      503,
      expect.stringMatching(/cannot keep.*403; the write was not sent/),
    ]);
    expect((await nomad.api.read(jobPath(Job.ID))).TaskGroups[0].Count).toBe(9);
    await sidecar.api.ok('PUT', '/v1/jobs', { Job }, { 'Specgate-Keep': 'None' });
    expect((await nomad.api.read(jobPath(Job.ID))).TaskGroups[0].Count).toBe(1);
  });
});
