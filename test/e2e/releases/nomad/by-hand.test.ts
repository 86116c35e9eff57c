// A recovery does not take from under a person what they have built on since the kill.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import { createJob, jobPath, type Nomad, startNomad, tempDir, unique, waitFor } from '../../../lab/index.ts';
import { suite } from '../../../lab/suite.ts';
import { batch, jobRun, release, sideBySide } from './deploying.ts';
import { pipeline, recordsOf, storedJob, storedRelease } from './recording.ts';

const idle = (id: string, name: string) => release(id, name, { group: { Count: 0 } });

suite('a killed release on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad({ client: true });
  });

  async function deployed() {
    const [ci, web, api] = [pipeline(nomad, unique('shop')), unique('web'), unique('api')];
    const script = (name: string) => [web, api].map((id) => jobRun(idle(id, name)));
    await ci.deploy(script('one'));
    return { ci, web, api, script, stored: () => Promise.all([web, api].map((id) => storedRelease(nomad, id))) };
  }

  sideBySide({
    async 'stays if a person has deployed over it, until a rollback'() {
      const { ci, web, script, stored } = await deployed();
      await ci.killAfter(script('two'));
      await createJob(nomad.api, idle(web, 'hotfix'));
      await ci.specgate(['recover', ci.name], 4);
      expect(await stored()).toEqual(['hotfix', 'two']);
      await ci.specgate(['rollback', ci.name]);
      expect(await stored()).toEqual(['one', 'one']);
    },

    async 'stays, and is not called good, if Nomad has since forgotten how its migration ended'() {
      const { ci, script, stored } = await deployed();
      const [migrate, end] = [unique('migrate'), join(tempDir(), 'end')];
      const run = ci.start([jobRun(batch(migrate, `until [ -e ${end} ]; do sleep 0.1; done`)), ...script('two')]);
      const isComplete = async () => (await recordsOf(nomad, ci.name)).some(({ text }) => text?.includes('"complete"'));
      await waitFor('the wait to begin', isComplete);
      run.child.kill('SIGKILL');
      await run.exited;
      writeFileSync(end, '');
      await waitFor('the migration to be collected', async () => {
        await nomad.api.ok('PUT', '/v1/system/gc');
        return (await nomad.api.get(jobPath(migrate))).status === 404;
      });
      await ci.specgate(['recover', ci.name], 4);
      expect(await stored()).toEqual(['two', 'two']);
    },

    async 'that had stopped a job is taken over, and the undo starts that job again'() {
      const { ci, web, api } = await deployed();
      await ci.killAfter([`"$NOMAD" job stop -detach ${api}`]);
      await ci.deploy([jobRun(idle(web, 'three')), 'exit 9'], 9);
      expect((await storedJob(nomad, api)).Stop).toBe(false);
    },
  });
});
