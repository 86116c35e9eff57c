// Real deployments on a real client, which Nomad rolls back by itself.
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  checkedRegister,
  createJob,
  deployed,
  editJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  serviceJob,
  startNomad,
  startNomadSidecar,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { jobFile } from '../../lab/nomad-files.ts';
import { CHANGED, provider } from './provider.ts';

const AUTHORED = ['--nomad-index', 'authored', '--nomad-shared'];

suite('with deployments', ['root', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  let authored: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
    [sidecar, authored] = await Promise.all([startNomadSidecar(nomad), startNomadSidecar(nomad, AUTHORED)]);
  });

  const release = (id: string, name: string, extra = {}) => serviceJob(id, { Meta: { name }, ...extra });
  const broken = (id: string) => serviceJob(id, { command: '/nonexistent' });

  test('`nomad job plan`, a bad deploy that is auto-reverted, then `job run -check-index`', async () => {
    const { ID } = await createJob(nomad.api, serviceJob());
    await deployed(nomad.api, ID, 0);
    const file = jobFile(JSON.stringify({ Job: release(ID, 'mine') }), 'job.json');
    const [, index] = /-check-index (\d+)/.exec((await sidecar.cli.run(['job', 'plan', '-json', file])).stdout);
    await createJob(nomad.api, broken(ID));
    await deployed(nomad.api, ID, 2);

    const run = ['job', 'run', '-check-index', index, '-json', file];
    expect((await nomad.cli.run(run)).stderr).toMatch(/^Enforcing job modify index \d+: .*\d\nJob not updated\n$/);
    expect(await sidecar.cli.must(run)).toContain('Deployment completed successfully');
    expect((await nomad.api.read(jobPath(ID))).Meta).toEqual({ name: 'mine' });

    // Its own change is now a real conflict, which the CLI still recognises.
    const { code, stderr } = await sidecar.cli.run(run);
    expect(stderr).toMatch(/^Enforcing job modify index .* it was read: Meta.name\)\nJob not updated\n$/);
    expect(code).toBe(1);
    // As a duplicate it is acknowledged, and the CLI has a deployment to follow.
    const merging = await startNomadSidecar(nomad, ['--policy', 'merge']);
    expect(await merging.cli.must(run)).toContain('Deployment completed successfully');
    expect((await nomad.api.read(jobPath(ID))).Version).toBe(3);
  });

  test('Terraform applies a fix after its own release was auto-reverted, through a sidecar that never saw it', async () => {
    const id = unique('service');
    const terraform = provider(id);
    await terraform.apply(authored.api, release(id, 'one'));
    await deployed(nomad.api, id, 0);
    await terraform.apply(authored.api, broken(id));
    await deployed(nomad.api, id, 2);

    await expect(terraform.plan(nomad.api, release(id, 'fix'))).rejects.toThrow(CHANGED);
    const fresh = await startNomadSidecar(nomad, ['--nomad-index', 'authored']);
    // The drift still shows: only the index is the failed release's.
    const seen = await fresh.api.read(jobPath(id));
    expect(seen).toMatchObject({ JobModifyIndex: terraform.index, Version: 2, Meta: { name: 'one' } });
    await terraform.apply(fresh.api, release(id, 'fix'));
    expect((await nomad.api.read(jobPath(id))).Meta).toEqual({ name: 'fix' });

    // That index stood for two specs. Whoever saw the restored one has not seen the failed one put back.
    await createJob(nomad.api, broken(id));
    const stale = await checkedRegister(authored.api, seen);
    expect(stale.status).toBe(500);
    // The same holds once the failed release and its rollback have left Nomad's history.
    for (let n = 0; n < 6; n++) await createJob(nomad.api, release(id, `later ${n}`));
    const merged = await checkedRegister(authored.api, seen, undefined, { 'Specgate-Policy': 'merge' });
    expect(merged.headers['specgate-outcome']).toBe('unknown-base');
  });

  test("a deployment's routes take its job's turn, and a scale that Nomad refuses is not held back", async () => {
    const canary = { Update: { Canary: 1, AutoRevert: true, HealthCheck: 'task_states', MinHealthyTime: 1e8 } };
    const { ID } = await createJob(nomad.api, serviceJob(undefined, { group: canary }));
    await deployed(nomad.api, ID, 0);
    await editJob(nomad.api, ID, (job) => (job.TaskGroups[0].Tasks[0].Env = { A: '1' }));
    const { ID: DeploymentID } = await waitFor('a healthy canary', async () => {
      const deployment = await nomad.api.read(jobPath(ID, '/deployment'));
      return deployment.JobVersion === 1 && deployment.TaskGroups.web.HealthyAllocs === 1 && deployment;
    });
    const scale = async (to: Api) =>
      (await to.post(jobPath(ID, '/scale'), { Count: 2, Target: { Group: 'web' } })).text;
    expect(await scale(sidecar.api)).toBe('job scaling blocked due to active deployment');

    expect((await sidecar.api.ok('PUT', `/v1/deployment/fail/${DeploymentID}`)).RevertedJobVersion).toBe(0);
    for (const route of ['promote', 'allocation-health']) {
      await sidecar.api.post(`/v1/deployment/${route}/${DeploymentID}`, { DeploymentID, All: true });
    }
    const turns = () => sidecar.logs('write').filter(({ id, kind }) => kind === 'job' && id === `default/${ID}`);
    await waitFor('four turns', () => turns().length === 4);
  });
});
