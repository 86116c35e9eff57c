// A snapshot that is restored to a new server uses again the indexes that were given out after it was saved.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  checkedRegister,
  createJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  nomadReady,
  startNomad,
  startNomadSidecar,
  tempDir,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const MODES = { live: [], authored: ['--nomad-index', 'authored', '--nomad-shared'] };
const CASES = Object.keys(MODES).flatMap((mode) => ['a plan', 'a read'].map((way) => [mode, way]));
/** Enough that the restored server is still among these indexes when the last test runs. */
const LOST_VERSIONS = 120;

suite('after a restore', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  const sidecars: Record<string, NomadSidecar> = {};
  // A parameterized job gets no evaluations, so each of its versions takes the next index.
  const job = idleJob(undefined, { ParameterizedJob: {} });
  const release = (name: string) => ({ ...job, Meta: { release: name } });
  /** The release that each index stood for before the restore, all of which the sidecars have read. */
  const lost = new Map<number, string>();

  beforeAll(async () => {
    nomad = await startNomad();
    for (const [mode, args] of Object.entries(MODES)) sidecars[mode] = await startNomadSidecar(nomad, args);
    const readThroughAll = () => Promise.all(Object.values(sidecars).map(({ api }) => api.read(jobPath(job.ID))));
    await createJob(nomad.api, release('saved'));
    await readThroughAll();
    const snapshot = join(tempDir(), 'state.snap');
    await nomad.cli.must(['operator', 'snapshot', 'save', snapshot]);
    for (let n = 0; n < LOST_VERSIONS; n++) {
      lost.set((await createJob(nomad.api, release(`lost ${n}`))).JobModifyIndex, `lost ${n}`);
      // The authored sidecar writes a note for each, which takes an index. It reads six versions at a time.
      await (n % 6 === 5 ? readThroughAll() : sidecars.live.api.read(jobPath(job.ID)));
    }
    await nomad.server.kill();
    rmSync(join(nomad.server.dir, 'data'), { recursive: true });
    nomad.server.boot();
    await nomadReady(nomad.server);
    await nomad.cli.must(['operator', 'snapshot', 'restore', snapshot]);
    await nomadReady(nomad.server);
  });

  /** Makes a version whose index stood for another release, and gives that index as a client would learn it. */
  async function reusedIndex({ api }: NomadSidecar, way: string) {
    for (let n = 0; n < LOST_VERSIONS; n++) {
      const { JobModifyIndex: index, Meta } = await createJob(nomad.api, release(`restored ${n}`));
      if (!lost.has(index)) continue;
      const plan = () => api.ok('PUT', jobPath(job.ID, '/plan'), { Job: release('mine') });
      expect((await (way === 'a plan' ? plan() : api.read(jobPath(job.ID)))).JobModifyIndex).toBe(index);
      return { index, name: Meta.release };
    }
    throw new Error('Nomad used no index twice');
  }

  test.each(CASES)(
    "%s: an index from %s does not pass a rival's return to what it once stood for",
    async (mode, way) => {
      const { index } = await reusedIndex(sidecars[mode], way);
      await createJob(nomad.api, release(lost.get(index)));
      expect((await checkedRegister(sidecars[mode].api, release('mine'), index)).text).toMatch(/read: Meta.release\)$/);
      expect((await nomad.api.read(jobPath(job.ID))).Meta).toEqual({ release: lost.get(index) });
    },
  );

  test.each(CASES)('%s: an index from %s passes an edit that was undone', async (mode, way) => {
    const { index, name } = await reusedIndex(sidecars[mode], way);
    for (const each of ['undone', name]) await createJob(nomad.api, release(each));
    expect((await checkedRegister(nomad.api, release('mine'), index)).status).toBe(500);
    const reply = await checkedRegister(sidecars[mode].api, release('mine'), index);
    expect([reply.status, reply.headers['specgate-outcome']]).toEqual([200, 'rebased']);
  });
});
