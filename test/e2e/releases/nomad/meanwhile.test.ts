// What Nomad, an autoscaler or a person does to a release's jobs, and what its variables do to them.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import {
  createJob,
  deployed,
  editJob,
  jobPath,
  type Nomad,
  scaleJob,
  startNomad,
  tempDir,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { richJob } from '../../../lab/nomad-files.ts';
import { suite } from '../../../lab/suite.ts';
import { batch, crashing, expectEnd, jobRun, pause, release, sideBySide, startGateway } from './deploying.ts';
import { pipeline, policyFor, storedJob, storedRelease } from './recording.ts';

const APP_VARIABLES = 'path "app/*" { capabilities = ["read", "write", "destroy"] }';
const idle = (id: string, name: string, group = {}) => release(id, name, { group: { Count: 0, ...group } });
const varPut = (path: string, value: string, flags = '') =>
  `"$NOMAD" var put -force ${flags} ${path} key=${value} >/dev/null`;

suite('a release on Nomad, beside what else acts on its jobs', ['root', 'nomad'], () => {
  let nomad: Nomad;
  /** A collection is of the whole cluster, so the tests that ask for one have their own. */
  let collected: Nomad;
  beforeAll(async () => {
    const config = 'limits { http_max_conns_per_client = 0 }';
    [nomad, collected] = await Promise.all([
      startNomad({ client: true, acl: true, config }),
      startNomad({ client: true }),
    ]);
    await nomad.api.ok('PUT', '/v1/namespace/secrets', { Name: 'secrets' });
  });

  const begin = (caller = nomad) => ({ ci: pipeline(caller, unique('shop')), id: unique('web') });
  const valueOf = async (path: string, namespace = 'default') =>
    (await nomad.api.read(`/v1/var/${path}?namespace=${namespace}`)).Items.key;
  const countOf = async (id: string) => (await storedJob(nomad, id)).TaskGroups[0].Count;

  let collections: Promise<unknown> = Promise.resolve();
  const inTurn = (body: () => Promise<unknown>) => () => (collections = collections.then(body, body));
  const collect = (id: string) =>
    `while "$NOMAD" job inspect ${id} >/dev/null 2>&1; do "$NOMAD" system gc; sleep 0.2; done`;
  const stop = (id: string) => `"$NOMAD" job stop -detach ${id}`;

  sideBySide({
    async 'a variable goes into a namespace where the token may take no lock, and back again'() {
      const rules = `${policyFor(['default'])}\nnamespace "secrets" {\n variables { ${APP_VARIABLES} }\n}`;
      const { ci, id } = begin({ ...nomad, token: await nomad.tokenFor(rules) });
      const script = (name: string) => [varPut(`app/${id}`, name, '-namespace secrets'), jobRun(idle(id, name))];
      await ci.deploy(script('one'));
      const { stderr } = await ci.deploy([...script('two'), 'exit 9'], 9);
      expect(stderr).toContain(`put back: secrets/app/${id}, ${id}`);
      expect([await valueOf(`app/${id}`, 'secrets'), await storedRelease(nomad, id)]).toEqual(['one', 'one']);
    },

    async 'a variable that specgate did not send fails a script that goes on'() {
      const gateway = await startGateway(nomad, ({ method, url }) => method === 'GET' && url.includes('/app/') && 502);
      const { ci, id } = begin({ ...nomad, ...gateway });
      const { stderr } = await ci.deploy(['set +e', varPut(`app/${id}`, 'one'), jobRun(idle(id, 'one'))], 3);
      expect(stderr).toContain(`refused: variable app/${id}`);
    },

    async 'a variable that Nomad refuses fails a script that goes on, unless that is for a conflict'() {
      const { ci, id } = begin({ ...nomad, token: await nomad.tokenFor(policyFor(['default'], APP_VARIABLES)) });
      const { stderr } = await ci.deploy(['set +e', varPut(`other/${id}`, 'one'), jobRun(idle(id, 'one'))], 3);
      expect(stderr).toContain(`refused: variable other/${id}: Nomad answered 403`);
      const once = `"$NOMAD" var put -check-index 0 app/${id} value=one || true`;
      await ci.deploy([once, once, jobRun(idle(id, 'one'))]);
    },

    async 'a variable goes back only after the migration that it would restart, and the jobs do not wait for that'() {
      const { ci, id } = begin();
      const [path, other, runs, gate] = [`app/${id}`, `other/${id}`, join(tempDir(), 'runs'), join(tempDir(), 'gate')];
      for (const each of [path, other]) await nomad.api.ok('PUT', `/v1/var/${each}`, { Items: { key: 'old' } });
      await createJob(nomad.api, idle(id, 'old'));
      const migration = batch(unique('migrate'), `echo $KEY >>${runs}; until [ -e ${gate} ]; do sleep 0.2; done`);
      const EmbeddedTmpl = `KEY={{ with nomadVar "${path}" }}{{ .key }}{{ end }}`;
      const quick = { Splay: 0, Wait: { Min: 1e8, Max: 2e8 } };
      migration.TaskGroups[0].Tasks[0].Templates = [{ DestPath: 'local/env', Envvars: true, EmbeddedTmpl, ...quick }];
      await nomad.api.ok('PUT', `/v1/acl/policy/${id}`, {
        Name: id,
        Rules: `namespace "default" {\n variables { ${APP_VARIABLES} }\n}`,
        JobACL: { Namespace: 'default', JobID: migration.ID },
      });
      const started = `until [ -e ${runs} ]; do sleep 0.2; done`;
      const writes = [varPut(path, 'new'), varPut(other, 'new'), jobRun(migration), jobRun(idle(id, 'new'))];
      const run = ci.start([...writes, started, 'exit 9']);
      await run.until('the job to go back', async () => (await storedJob(nomad, id)).Version === 2, 120_000);
      const meanwhile = [await valueOf(path), await valueOf(other)];
      if (meanwhile[0] === 'old') await waitFor('the restart', () => readFileSync(runs, 'utf8').includes('old'));
      writeFileSync(gate, '');
      expectEnd(await run.result(), 9, `put back: ${path}, ${other}, ${id}`);
      expect(readFileSync(runs, 'utf8')).toBe('new\n');
      expect([...meanwhile, await valueOf(path)]).toEqual(['new', 'old', 'old']);
    },

    async 'a job goes back to a version that had no deployment, although auto_revert has gone past that'() {
      const { ci, id } = begin();
      await createJob(nomad.api, release(id, 'old'));
      await waitFor('a first release', () => deployed(nomad.api, id, 0), 90_000);
      await createJob(nomad.api, idle(id, 'paused'));
      const end = pause();
      const run = ci.start([jobRun(crashing(id, { AutoRevert: true })), end.line]);
      await run.until('auto_revert', async () => (await storedJob(nomad, id)).Version === 3, 120_000);
      await end.resume();
      expectEnd(await run.result(), 3, 'It was undone');
      expect([await storedRelease(nomad, id), await countOf(id)]).toEqual(['paused', 0]);
    },

    async "an undo and a rollback bring an autoscaler's count within the earlier policy"() {
      const { ci, id } = begin();
      // No deployment holds up a scale, and nothing is placed or waited for.
      const scaled = (name: string, Max: number) => ({
        ...idle(id, name, { Scaling: { Min: 0, Max }, Update: { MaxParallel: 0 } }),
        Datacenters: ['nowhere'],
        Meta: { specgate_wait: 'none' },
      });
      await ci.deploy([jobRun(scaled('one', 2))]);
      const end = pause();
      const run = ci.start([jobRun(scaled('two', 9)), end.line, 'exit 9']);
      await end.reached(run);
      await scaleJob(nomad.api, id, 5);
      await end.resume();
      expectEnd(await run.result(), 9, `put back: ${id}`);
      expect([await storedRelease(nomad, id), await countOf(id)]).toEqual(['one', 2]);

      await ci.deploy([jobRun(scaled('three', 9))]);
      await scaleJob(nomad.api, id, 5);
      await ci.specgate(['rollback', ci.name]);
      expect([await storedRelease(nomad, id), await countOf(id)]).toEqual(['one', 2]);
    },

    async 'a rollback records the jobs that a person has already taken back, so the next one brings them forward'() {
      const { ci, id } = begin();
      const [other, added] = [unique('other'), unique('added')];
      await ci.deploy([id, other].map((each) => jobRun(idle(each, 'one'))));
      await ci.deploy([id, other, added].map((each) => jobRun(idle(each, 'two'))));
      await nomad.api.ok('PUT', jobPath(id, '/revert'), { JobID: id, JobVersion: 0 });
      await nomad.api.ok('DELETE', jobPath(added));
      await ci.specgate(['rollback', ci.name]);
      await ci.specgate(['rollback', ci.name, '2']);
      expect([await storedRelease(nomad, id), await storedRelease(nomad, other)]).toEqual(['two', 'two']);
      expect((await storedJob(nomad, added)).Stop).toBe(false);
    },

    async 'a recovery undoes the last write of a killed script, and keeps an edit and a scale that came after it'() {
      const { ci, id } = begin();
      const rich = (name: string) => {
        const job = { ...richJob(id), Type: 'service', Meta: { name, specgate_wait: 'none' } };
        job.TaskGroups[0].Update = { MaxParallel: 0 };
        return jobRun(job);
      };
      await ci.deploy([rich('one')]);
      await ci.killAfter([rich('two')]);
      await editJob(nomad.api, id, (job) => (job.Priority = 70));
      await scaleJob(nomad.api, id, 3);
      await ci.specgate(['recover', ci.name]);
      const kept = { Priority: 70, TaskGroups: [{ Count: 3 }] };
      expect(await storedJob(nomad, id)).toMatchObject({ Meta: { name: 'one' }, ...kept });
    },

    async 'a recovery is not thrown by a scale after a last write that changed nothing'() {
      const { ci, id } = begin();
      const other = unique('other');
      await ci.deploy([jobRun(idle(id, 'one')), jobRun(idle(other, 'one'))]);
      await ci.killAfter([jobRun(idle(other, 'two')), jobRun(idle(id, 'one'))]);
      await scaleJob(nomad.api, id, 1);
      await ci.specgate(['recover', ci.name]);
      expect([await storedRelease(nomad, other), await countOf(id)]).toEqual(['one', 1]);
    },

    'a job that the script stopped, and Nomad then collected, fails no deploy': inTurn(async () => {
      const { ci, id } = begin(collected);
      await createJob(collected.api, idle(id, 'old'));
      expect((await ci.deploy([stop(id), collect(id)])).stderr).toContain(`stopped: ${id}`);
    }),

    'an undo brings such a job back, also if the script has registered it anew': inTurn(async () => {
      const { ci, id } = begin(collected);
      const anew = unique('anew');
      for (const each of [id, anew]) await createJob(collected.api, idle(each, 'old'));
      await ci.deploy([stop(id), stop(anew), collect(id), collect(anew), jobRun(idle(anew, 'new')), 'exit 9'], 9);
      for (const each of [id, anew]) {
        expect(await storedRelease(collected, each)).toBe('old');
        expect((await storedJob(collected, each)).Stop).toBe(false);
      }
    }),

    'a migration that the script has had collected counts as it ended': inTurn(async () => {
      const migrate = (code: number) => {
        const { ci, id } = begin(collected);
        const ended = `until "$NOMAD" job status -short ${id} | grep -q '^Status *= dead'; do sleep 0.2; done`;
        return ci.start([jobRun(batch(id, `exit ${code}`)), ended, collect(id)]).result();
      };
      expectEnd(await migrate(0), 0, 'the deploy succeeded');
      expectEnd(await migrate(7), 3, /failed: job web.*Exit Code: 7/);
    }),
  });
});
