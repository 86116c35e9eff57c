// Nomad before 2.0.1 checks an index and then writes, in two steps. Taking turns makes that atomic.
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  scaleJob,
  startNomad,
  startNomadSidecar,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { lostIncrements } from '../../lab/nomad-traffic.ts';

suite('job writes', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let sidecar: NomadSidecar;
  beforeAll(async () => {
    nomad = await startNomad();
    sidecar = await startNomadSidecar(nomad);
  });

  test('16 writers with check-index lose updates directly, and none through the sidecar', async () => {
    await waitFor('a lost update', async () => (await lostIncrements([nomad.api])) > 0);
    expect(await lostIncrements([sidecar.api])).toBe(0);
  });

  test('a plain scale and a register that race undo each other directly, and never through the sidecar', async () => {
    const { ID } = await createJob(nomad.api);
    let round = 1;
    const isUndone = async (api: Api) => {
      const n = ++round;
      await Promise.all([
        editJob(api, ID, (job) => (job.Meta = { n: String(n) })),
        // The same read first, so that the two writes arrive together.
        api.read(jobPath(ID)).then(() => scaleJob(api, ID, n)),
      ]);
      const job = await nomad.api.read(jobPath(ID));
      return job.Meta?.n !== String(n) || job.TaskGroups[0].Count !== n;
    };
    await waitFor('a write to be undone', () => isUndone(nomad.api));
    for (let i = 0; i < 25; i++) expect(await isUndone(sidecar.api)).toBe(false);
  });

  test('of several that create a job with index 0, one wins', async () => {
    const Job = idleJob();
    const create = (n: number) => ({ Job: { ...Job, Meta: { n: String(n) } }, EnforceIndex: true });
    const replies = await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map((n) => sidecar.api.post('/v1/jobs', create(n))));
    expect(replies.filter(({ status }) => status === 200)).toHaveLength(1);
    expect(replies.filter(({ text }) => text === 'Enforcing job modify index 0: job already exists')).toHaveLength(7);
  });

  test('of several reverts that enforce one version, one wins', async () => {
    const { ID } = await createJob(nomad.api);
    await editJob(nomad.api, ID, (job) => (job.Meta = { n: '1' }));
    const revert = { JobID: ID, JobVersion: 0, EnforcePriorVersion: 1 };
    const replies = await Promise.all([0, 1, 2, 3].map(() => sidecar.api.post(jobPath(ID, '/revert'), revert)));
    expect(replies.map(({ status }) => status).sort((a, b) => a - b)).toEqual([200, 500, 500, 500]);
  });
});
