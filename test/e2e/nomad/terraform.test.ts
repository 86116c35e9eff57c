// What Terraform meets on Nomad besides the index: concurrent applies, stored sources, shared listeners and `run`.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { command } from '../../lab/commands.ts';
import {
  api,
  checkedRegister,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  program,
  ROOT,
  scaleJob,
  startNomad,
  startNomadSidecar,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { clientRole, startNomadAgent } from '../../lab/nomad.ts';
import { jobFile } from '../../lab/nomad-files.ts';
import { suite } from '../../lab/suite.ts';
import { CHANGED, provider } from './provider.ts';

const scaled = (Count = 1, id?: string) => idleJob(id, { group: { Count, Scaling: { Min: 1, Max: 50 } } });

suite('Terraform on Nomad', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad({ acl: true });
    sidecar = await startNomadSidecar(nomad, ['--nomad-index', 'authored']);
  });
  const live = (id: string) => nomad.api.read(jobPath(id));

  /** Two applies that have both passed their plan, and then register at once. */
  async function twoApplies(through, { exists = true } = {}) {
    const job = idleJob();
    if (exists) await createJob(nomad.api, job);
    const applies = ['a', 'b'].map((key) => ({ terraform: provider(job.ID), file: { ...job, Meta: { [key]: '1' } } }));
    for (const { terraform, file } of applies) {
      await terraform.refresh(through);
      await terraform.plan(through, file);
    }
    const ends = await Promise.allSettled(applies.map(({ terraform, file }) => terraform.register(through, file)));
    const winners = applies.filter((_, at) => ends[at].status === 'fulfilled').map(({ file }) => file.Meta);
    const errors = ends.flatMap((end) => (end.status === 'rejected' ? [end.reason.message] : []));
    return { winners, errors, stored: (await live(job.ID)).Meta };
  }

  test('two applies with one token both pass directly, and through the sidecar the second conflicts', async () => {
    expect((await twoApplies(nomad.api)).winners).toHaveLength(2);
    const { winners, errors, stored } = await twoApplies(sidecar.api);
    expect(winners).toEqual([stored]);
    expect(errors).toEqual([expect.stringMatching(/Enforcing job modify index.*changed since it was read: Meta/)]);
    const created = await twoApplies(sidecar.api, { exists: false });
    expect([created.winners, created.errors]).toEqual([[created.stored], [expect.stringContaining('already exists')]]);
  });

  test("a scale after the plan is no conflict, and another token's plan binds nothing", async () => {
    const job = scaled();
    const terraform = provider(job.ID);
    await terraform.apply(sidecar.api, job);
    const file = { ...job, Meta: { release: '2' } };
    await terraform.plan(sidecar.api, file);
    await scaleJob(nomad.api, job.ID, 7);
    await terraform.register(sidecar.api, file);
    expect(await live(job.ID)).toMatchObject({ Meta: file.Meta, TaskGroups: [{ Count: 7 }] });

    await terraform.plan(sidecar.api, job);
    await editJob(nomad.api, job.ID, (stored) => (stored.Priority = 70));
    const other = api(sidecar.url, tokenHeader(await nomad.tokenFor('namespace "default" { policy = "write" }')));
    expect((await other.send('PUT', '/v1/jobs', { Job: job })).headers['specgate-outcome']).toBe('forwarded');
  });

  test('a new count in the file of an autoscaled group is applied, and converges', async () => {
    const { ID } = scaled();
    const terraform = provider(ID);
    // The first repeat of a job with a scaling block is stored as a change, which would hide the fault.
    for (const _ of [1, 2]) await terraform.apply(sidecar.api, scaled(1, ID));
    await scaleJob(nomad.api, ID, 7);
    for (const count of [2, 3, 4]) {
      await terraform.apply(sidecar.api, scaled(count, ID));
      expect(terraform.differs(scaled(count, ID))).toBe(false);
      expect((await live(ID)).TaskGroups[0].Count).toBe(count);
    }
  });

  test('with preserve_counts a group without a policy keeps its count, and the file converges', async () => {
    const { ID } = idleJob();
    const file = (Count) => idleJob(ID, { group: { Count } });
    const terraform = provider(ID, { preserveCounts: true });
    await terraform.apply(sidecar.api, file(1));
    await scaleJob(nomad.api, ID, 7);
    await terraform.refresh(sidecar.api);
    await terraform.apply(sidecar.api, file(2));
    expect([terraform.differs(file(2)), (await live(ID)).TaskGroups[0].Count]).toEqual([false, 7]);
  });

  test('one listener shows each caller the index that it asks for', async () => {
    const plain = await startNomadSidecar(nomad);
    const asking = (url, index) => api(url, { ...tokenHeader(nomad.token), 'Specgate-Nomad-Index': index });
    const job = scaled();
    const terraform = provider(job.ID);
    await terraform.apply(asking(plain.url, 'Authored'), job);
    await scaleJob(nomad.api, job.ID, 7);
    await expect(terraform.plan(plain.api, job)).rejects.toThrow(CHANGED);
    await expect(terraform.plan(asking(sidecar.url, 'live'), job)).rejects.toThrow(CHANGED);
    expect((await checkedRegister(asking(sidecar.url, 'live'), job, terraform.index)).status).toBe(500);
    expect((await checkedRegister(asking(plain.url, 'authored'), job, terraform.index)).status).toBe(200);
    expect(await asking(plain.url, 'newest').get(jobPath(job.ID))).toMatchObject({ status: 400 });
  });

  test('of two checked scales that name the authored index, the second conflicts', async () => {
    const { ID, JobModifyIndex } = await createJob(sidecar.api, scaled());
    const to = (Count, index) =>
      sidecar.api.post(jobPath(ID, '/scale'), { Count, Target: { Group: 'web' }, JobModifyIndex: index });
    expect((await to(5, JobModifyIndex)).status).toBe(200);
    expect((await sidecar.api.read(jobPath(ID))).JobModifyIndex).toBe(JobModifyIndex);
    expect((await to(2, JobModifyIndex)).text).toContain('changed since it was read: TaskGroups.web.Count');
    expect((await live(ID)).TaskGroups[0].Count).toBe(5);
    expect((await to(2, (await sidecar.api.read(jobPath(ID, '/scale'))).JobModifyIndex)).status).toBe(200);
  });

  test("`run` takes locks and keeps notes with the caller's token", async () => {
    const Job = idleJob();
    const flags = ['--nomad-index', 'authored', '--nomad-shared'];
    const runWith = async (rules: string) => {
      const token = await nomad.tokenFor(`namespace "default" {\n policy = "write"\n ${rules}\n }`);
      const args = ['job', 'run', '-detach', `-token=${token}`, '-json', jobFile(JSON.stringify({ Job }))];
      return command(['run', ...flags, '--', program('nomad'), ...args], { NOMAD_ADDR: nomad.url });
    };
    expect((await runWith('')).stderr).toMatch(/503.*the token may not use the variables.*read, write and destroy/s);
    const rights = 'variables {\n path "specgate/*" { capabilities = ["read", "write", "destroy"] }\n }';
    expect(await runWith(rights)).toMatchObject({ code: 0, stderr: '' });
    const hash = createHash('sha256').update(`default/${Job.ID}`).digest('hex');
    expect(await nomad.api.read(`/v1/vars?prefix=specgate/notes/${hash}`)).toHaveLength(1);
  });

  test('`run` warns if a front that a flag asked for carried no request', async () => {
    const env = { NOMAD_ADDR: nomad.url, NOMAD_TOKEN: nomad.token };
    const script = ['sh', '-c', `"$0" status -address=${nomad.url}`, program('nomad')];
    const bypassed = await command(['run', '--nomad-index', 'authored', ...script], env);
    expect(bypassed).toMatchObject({ code: 0, stderr: expect.stringMatching(/no request passed .*nomad.* address/) });
    expect(await command(['run', ...script], env)).toMatchObject({ code: 0, stderr: '' });
  });
});

suite('Nomad clients and nodes that are set up otherwise', ['namespace', 'nomad', 'nomad-1.3'], () => {
  test('with mTLS, `run` tells an older client what to type, and that works', async () => {
    const { url, tls } = await startNomad({ tls: true });
    const env = { NOMAD_ADDR: url, NOMAD_CACERT: tls.ca, NOMAD_CLIENT_CERT: tls.cert, NOMAD_CLIENT_KEY: tls.key };
    const status = (...flags) =>
      command(['run', '--nomad-index', 'authored', ...flags, program('nomad-1.3'), 'status'], env);
    const failed = await status();
    expect(failed.stderr, JSON.stringify(failed)).toContain('unsupported protocol scheme "unix"');
    const [, ...advice] = /add (--nomad-listen) (\S+)/.exec(failed.stderr);
    expect(await status(...advice)).toMatchObject({ code: 0, stderr: '' });
  });

  test('the shipped job reaches a node in another pool', async () => {
    const nomad = await startNomad();
    const role = clientRole([nomad.server.ports]).replace('enabled = true', 'enabled = true\n node_pool = "edge"');
    await startNomadAgent(role, { name: 'edge' });
    await waitFor('the node', async () => (await nomad.api.read('/v1/nodes'))[0]?.Status === 'ready');
    const file = join(ROOT, 'deploy/specgate.nomad.hcl');
    const { Job } = JSON.parse((await nomad.cli.run(['job', 'run', '-output', '-var', 'image=x', file])).stdout);
    // The node has no Docker, and only the placement is in question.
    Object.assign(Job.TaskGroups[0].Tasks[0], { Driver: 'raw_exec', Config: { command: '/bin/true' } });
    const placed = async (job) =>
      (await nomad.api.ok('PUT', jobPath('specgate', '/plan'), { Job: job, Diff: true })).Annotations?.DesiredTGUpdates
        ?.sidecar?.Place ?? 0;
    await waitFor('a placement', async () => (await placed(Job)) === 1);
    expect(await placed({ ...Job, NodePool: null })).toBe(0);
  });
});
