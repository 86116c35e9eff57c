// Stored releases on Nomad with ACLs: `releases`, `rollback`, `recover`, `--verify`, and what a record may hold.
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import {
  createJob,
  editJob,
  jobPath,
  type Nomad,
  program,
  scaleJob,
  SPECGATE,
  startNomad,
  tempDir,
  unique,
  waitFor,
} from '../../../lab/index.ts';
import { jobFile } from '../../../lab/nomad-files.ts';
import { suite } from '../../../lab/suite.ts';
import { crashing, jobRun, release, releasesRunning, running, sideBySide, startGateway } from './deploying.ts';
import { pathOf, pipeline, policyFor, recordsOf, storedJob, storedRelease, storedSource } from './recording.ts';

const APP_VARIABLES = 'path "app/*" { capabilities = ["read", "write", "destroy"] }';

/** Without allocations, so that its deploy passes at once. */
const idle = (id: string, name: string, options = {}) => release(id, name, { ...options, group: { Count: 0 } });
const batch = (id: string, name: string, script: string) =>
  running(release(id, name, { Type: 'batch', group: { Update: null } }), script);
const fileOf = (Job: any) => jobFile(JSON.stringify({ Job }), 'job.json');
const purge = (id: string) => `"$NOMAD" job stop -detach -purge ${id}`;
const varPut = (path: string, value: string) => `"$NOMAD" var put -force ${path} key=${value} >/dev/null`;

function hcl(id: string, name: string, count = 0) {
  return `# ${name}, as it was written
job "${id}" {
  group "web" {
    count = ${count}
    update {
      health_check     = "task_states"
      min_healthy_time = "300ms"
    }
    task "main" {
      driver = "raw_exec"
      env { RELEASE = "${name}" }
      logs { disabled = true }
      config {
        command = "/bin/sleep"
        args    = ["86400"]
      }
    }
  }
}
`;
}
const hclRun = (text: string, flags = '') => `"$NOMAD" job run -detach ${flags} ${jobFile(text)}`;

function withLogin(id: string, name: string, password: string, registry = 'registry.test') {
  const job = idle(id, name);
  const Config = { image: `${registry}/shop:${name}`, auth: [{ username: 'ci', password }] };
  Object.assign(job.TaskGroups[0].Tasks[0], { Driver: 'docker', Config });
  return job;
}

suite('stored releases on Nomad', ['root', 'nomad'], () => {
  let nomad: Nomad;
  let user: Nomad;
  let colleague: Nomad;
  const as = async (rules: string) => ({ ...nomad, token: await nomad.tokenFor(rules) });
  beforeAll(async () => {
    const config = 'limits { http_max_conns_per_client = 0 }';
    nomad = await startNomad({ client: true, acl: true, config });
    for (const Name of ['shop', 'bank']) await nomad.api.ok('PUT', `/v1/namespace/${Name}`, { Name });
    [user, colleague] = [await as(policyFor(['default'])), await as(policyFor(['default']))];
  });

  const begin = (caller = user, env = {}) => ({ ci: pipeline(caller, unique('shop'), env), id: unique('web') });
  const textOf = async (name: string) => (await recordsOf(nomad, name)).map(({ text }) => text).join();
  const configOf = async (id: string) => (await storedJob(nomad, id)).TaskGroups[0].Tasks[0].Config;
  const valueOf = async (path: string) => (await nomad.api.get(`/v1/var/${path}`)).json?.Items.key;

  sideBySide({
    async 'releases lists the names, the revisions, one revision and the drift, and no private value'() {
      const { ci, id } = begin(user, { GITHUB_SHA: 'c0ffee12'.repeat(5) });
      await ci.deploy([jobRun(idle(id, 'private-one'))]);
      const second = await ci.deploy([jobRun(idle(id, 'private-two'))]);
      expect(second.stderr).toContain(`revision 2 of "${ci.name}" is live`);
      await editJob(nomad.api, id, (job) => (job.Priority = 70));

      expect((await ci.specgate(['releases'])).stdout).toMatch(new RegExp(`${ci.name}.* 2 +deployed`));
      const table = (await ci.specgate(['releases', ci.name])).stdout;
      expect(table).toMatch(new RegExp(`^2 .* deployed .* c0ffee12 +${id}$`, 'm'));
      expect(table).toMatch(new RegExp(`Revision 2 is live, but .*drifted.*\\n  job ${id}: Priority\\n$`));
      const one = (await ci.specgate(['releases', ci.name, '2'])).stdout;
      expect(one).toContain('TaskGroups.web.Tasks.main.Env.RELEASE');
      const json = await ci.releases();
      const entry = { status: 'deployed', commit: 'c0ffee12'.repeat(5), changed: [id] };
      expect(json).toMatchObject({
        format: 1,
        name: ci.name,
        releases: [1, 2].map((revision) => ({ ...entry, revision })),
      });
      expect(table + one + JSON.stringify(json)).not.toContain('private-');

      expect((await ci.specgate(['releases', ci.name.slice(0, -1)], 1)).stderr).toContain(`"${ci.name}"`);
      expect((await ci.specgate(['rollback', ci.name, '7'], 2)).stderr).toMatch(/no revision 7.*1, 2/);
    },

    async "a rollback keeps an autoscaler's count and the source, runs no one-shot, and stops a later job last"() {
      const { ci, id } = begin();
      const [added, migration, runs] = [unique('added'), unique('migrate'), join(tempDir(), 'runs')];
      const migrate = (name: string) => jobRun(batch(migration, name, `echo ${name} >>${runs}`));
      await ci.deploy([hclRun(hcl(id, 'one', 1)), migrate('one')]);
      await ci.deploy([hclRun(hcl(id, 'two', 1)), migrate('two'), jobRun(idle(added, 'two'))]);
      await scaleJob(nomad.api, id, 2);

      const before = await storedJob(nomad, id);
      const { stdout } = await ci.specgate(['rollback', ci.name, '--dry-run']);
      expect(stdout).toContain(`change job ${id} (tasks restart)`);
      expect(stdout).toContain(`remove job ${added}`);
      expect(stdout).toContain(`job ${migration} runs once`);
      expect((await storedJob(nomad, id)).JobModifyIndex).toBe(before.JobModifyIndex);

      expect((await ci.specgate(['rollback', ci.name])).stderr).toContain(`stopped: ${added}`);
      expect(await releasesRunning(nomad, id)).toEqual(['one', 'one']);
      expect(await storedSource(nomad, id)).toBe(hcl(id, 'one', 1));
      expect(readFileSync(runs, 'utf8')).toBe('one\ntwo\n');
      const stopped = await storedJob(nomad, added);
      expect(stopped.Stop).toBe(true);
      const { ModifyIndex: passedAt } = await nomad.api.read(jobPath(id, '/deployment'));
      expect(stopped.JobModifyIndex).toBeGreaterThan(passedAt);

      // As Nomad does by itself after some hours.
      await nomad.api.ok('DELETE', jobPath(added, '?purge=true'));
      const { releases, drift } = await ci.releases();
      expect(releases[2]).toMatchObject({ revision: 3, status: 'deployed', rollbackTo: 1 });
      expect(drift).toEqual([]);
    },

    async 'a rollback to a named revision creates a purged job again, but not one that would run once more'() {
      const { ci, id } = begin();
      const [other, report, runs] = [unique('other'), unique('report'), join(tempDir(), 'runs')];
      await createJob(nomad.api, batch(report, 'old', `echo ran >>${runs}`));
      await waitFor('the run', () => existsSync(runs), 90_000);
      await ci.deploy([jobRun(idle(id, 'one')), jobRun(idle(other, 'one'))]);
      await ci.deploy([jobRun(idle(id, 'two')), purge(other), purge(report)]);
      await ci.deploy([jobRun(idle(id, 'three'))]);
      await ci.specgate(['rollback', ci.name, '1']);
      expect([await storedRelease(nomad, id), await storedRelease(nomad, other)]).toEqual(['one', 'one']);
      expect((await nomad.api.get(jobPath(report))).status).toBe(404);
    },

    async 'recover undoes a release that was killed in its command, also after -preserve-counts and with another token'() {
      const { ci, id } = begin();
      await ci.deploy([hclRun(hcl(id, 'one', 1))]);
      await ci.killAfter([hclRun(hcl(id, 'two', 3), '-preserve-counts')]);
      const { stderr } = await pipeline(colleague, ci.name).specgate(['recover', ci.name]);
      expect(stderr).toContain(`put back: ${id}`);
      expect(await releasesRunning(nomad, id)).toEqual(['one']);
      expect(await storedSource(nomad, id)).toBe(hcl(id, 'one', 1));
      expect(await ci.statuses()).toEqual(['deployed', 'undone']);
    },

    async 'recover resumes the wait of a release that was killed after its command'() {
      const { ci, id } = begin();
      const slow = release(id, 'one', { group: { Update: { HealthCheck: 'task_states', MinHealthyTime: 2e10 } } });
      const run = ci.start([jobRun(slow)]);
      await run.until('the record', async () => (await textOf(ci.name)).includes('"is":"complete"'), 90_000);
      await run.stop('SIGKILL');
      await ci.specgate(['recover', ci.name]);
      expect(await releasesRunning(nomad, id)).toEqual(['one']);
      expect(await ci.statuses()).toEqual(['deployed']);
    },

    async 'recover lets a dispatched job finish'() {
      const { ci, id } = begin();
      const done = join(tempDir(), 'done');
      await createJob(nomad.api, { ...batch(id, 'one', `: >${done}`), ParameterizedJob: {} });
      await ci.killAfter([`"$NOMAD" job dispatch -detach ${id}`]);
      expect((await ci.specgate(['recover', ci.name])).stderr).toMatch(/dispatch-.*: it completed/);
      expect(existsSync(done)).toBe(true);
    },

    async 'the next deploy takes a killed release over, so its undo goes back to before both'() {
      const { ci, id } = begin();
      const other = unique('other');
      await ci.deploy([jobRun(idle(id, 'one')), jobRun(idle(other, 'one'))]);
      await ci.killAfter([jobRun(idle(id, 'two')), jobRun(idle(other, 'two'))]);
      await ci.deploy([jobRun(idle(id, 'three')), 'exit 9'], 9);
      expect([await storedRelease(nomad, id), await storedRelease(nomad, other)]).toEqual(['one', 'one']);
      expect((await ci.releases()).releases).toMatchObject([{}, { adoptedBy: 3 }, { status: 'undone' }]);
    },

    async '--verify sees the new release, its failure undoes the deploy, and --report says so'() {
      const { ci, id } = begin();
      const report = join(tempDir(), 'report.json');
      const flags = ['--verify', `"$NOMAD" job inspect ${id} | grep -q '"RELEASE": "good"'`, '--report', report];
      await ci.deploy([jobRun(idle(id, 'good'))], 0, flags);
      expect(JSON.parse(readFileSync(report, 'utf8'))).toMatchObject({ revision: 1, status: 'deployed', exit: 0 });
      await ci.deploy([jobRun(idle(id, 'wrong'))], 3, flags);
      expect(await storedRelease(nomad, id)).toBe('good');
      expect(JSON.parse(readFileSync(report, 'utf8'))).toMatchObject({
        revision: 2,
        status: 'undone',
        exit: 3,
        cause: expect.stringContaining('--verify'),
        objects: [{ name: id, undo: 'restored' }],
      });
    },

    async 'an undo starts a stopped job, and creates a purged one with its source'() {
      const { ci, id } = begin();
      const [stopped, bad] = [unique('stopped'), unique('bad')];
      await ci.deploy([hclRun(hcl(id, 'one', 1)), jobRun(release(stopped, 'one'))]);
      await ci.deploy([purge(id), `"$NOMAD" job stop -detach ${stopped}`, jobRun(crashing(bad))], 3);
      expect([await releasesRunning(nomad, id), await releasesRunning(nomad, stopped)]).toEqual([['one'], ['one']]);
      expect(await storedSource(nomad, id)).toBe(hcl(id, 'one', 1));
    },

    async 'variables go back before the jobs, their values are in no record, and a recovery reports them'() {
      const { ci, id } = begin(await as(policyFor(['default'], APP_VARIABLES)));
      const [path, added, removed] = ['key', 'added', 'removed'].map((name) => `app/${id}/${name}`);
      await ci.deploy([varPut(path, 'secret-one'), varPut(removed, 'secret-kept'), jobRun(idle(id, 'one'))]);
      const writes = [varPut(path, 'secret-two'), varPut(added, 'secret-new'), `"$NOMAD" var purge ${removed}`];
      await ci.deploy([jobRun(idle(id, 'two')), ...writes, 'exit 9'], 9);
      expect(await Promise.all([path, added, removed].map(valueOf))).toEqual(['secret-one', undefined, 'secret-kept']);
      const { ModifyIndex } = await nomad.api.read(`/v1/var/${path}`);
      expect(ModifyIndex).toBeLessThan((await storedJob(nomad, id)).JobModifyIndex);

      await ci.killAfter([varPut(path, 'secret-three'), jobRun(idle(id, 'three'))]);
      expect(await textOf(ci.name)).toContain(path);
      expect(await textOf(ci.name)).not.toContain('secret-');
      const { stderr } = await ci.specgate(['recover', ci.name], 4);
      expect(stderr).toContain(`not put back: variable ${path}`);
      expect(stderr).not.toContain('secret-');
      expect([await valueOf(path), await storedRelease(nomad, id)]).toEqual(['secret-three', 'one']);
    },

    async 'a rollback names the variables that it cannot put back'() {
      const { ci, id } = begin(await as(policyFor(['default'], APP_VARIABLES)));
      for (const name of ['one', 'two']) await ci.deploy([varPut(`app/${id}`, name), jobRun(idle(id, name))]);
      expect((await ci.specgate(['rollback', ci.name])).stderr).toContain(`variable app/${id} stays`);
      expect([await valueOf(`app/${id}`), await storedRelease(nomad, id)]).toEqual(['two', 'one']);
    },

    async 'a recovery that creates a purged job again says that its password is lost'() {
      const { ci, id } = begin();
      await ci.deploy([jobRun(withLogin(id, 'one', 'secret-one'))]);
      await ci.killAfter([purge(id)]);
      expect((await ci.specgate(['recover', ci.name], 4)).stderr).toContain('`auth` block of task web.main');
      expect(await configOf(id)).toEqual({ image: 'registry.test/shop:one' });
    },

    async 'no record holds a token or a password, and a recovery takes the password from Nomad'() {
      const { ci, id } = begin();
      const plain = unique('plain');
      const tokens = { VaultToken: 'secret-vault', ConsulToken: 'secret-consul' };
      // The CLI keeps a JSON file as the job's source, tokens and all.
      const script = (name: string) => [
        jobRun(withLogin(id, name, `secret-${name}`)),
        jobRun(idle(plain, name, tokens)),
      ];
      await ci.deploy(script('one'));
      const source = await storedSource(nomad, plain);
      await ci.killAfter(script('two'));
      const text = await textOf(ci.name);
      expect(text).toContain('registry.test/shop:two');
      for (const secret of ['secret-', user.token]) expect(text).not.toContain(secret);
      await ci.specgate(['recover', ci.name]);
      expect(await configOf(id)).toEqual(withLogin(id, 'one', 'secret-one').TaskGroups[0].Tasks[0].Config);
      expect(await storedSource(nomad, plain)).toBe(source);
      expect(await textOf(ci.name)).not.toContain('secret-');
    },

    async 'a rollback gives each registry its own password, and writes nothing if Nomad has lost that'() {
      const { ci, id } = begin();
      await ci.deploy([jobRun(withLogin(id, 'one', 'secret-one'))]);
      await ci.deploy([jobRun(withLogin(id, 'two', 'secret-two', 'other.test'))]);
      await ci.specgate(['rollback', ci.name]);
      expect(await configOf(id)).toMatchObject({ image: 'registry.test/shop:one', auth: [{ password: 'secret-one' }] });
      await nomad.api.ok('DELETE', jobPath(id, '?purge=true'));
      expect((await ci.specgate(['rollback', ci.name, '2'], 3)).stderr).toContain('`auth` block of task web.main');
      expect((await nomad.api.get(jobPath(id))).status).toBe(404);
    },

    async 'a release over two namespaces has a record in each, and is rolled back and recovered whole'() {
      const { ci, id } = begin(await as(policyFor(['default', 'shop'])));
      const script = (name: string) => [jobRun(idle(id, name)), jobRun(idle(id, name, { Namespace: 'shop' }))];
      const both = async () => [await storedRelease(nomad, id), await storedRelease(nomad, id, 'shop')];
      await ci.deploy(script('one'));
      await ci.deploy(script('two'));
      expect(await textOf(ci.name)).not.toContain(`shop/${id}`);
      expect(await recordsOf(nomad, ci.name, 'shop')).toHaveLength(2);
      await ci.specgate(['rollback', ci.name]);
      expect(await both()).toEqual(['one', 'one']);
      await ci.killAfter(script('four'));
      await ci.specgate(['recover', ci.name]);
      expect(await both()).toEqual(['one', 'one']);
      expect((await ci.releases()).releases.at(-1)).toMatchObject({ status: 'undone', changed: [`shop/${id}`, id] });
    },

    async 'a record that names another namespace causes no write there'() {
      const { ci, id } = begin(await as(policyFor(['default', 'bank'])));
      const { JobModifyIndex } = await createJob(nomad.api, idle(id, 'two', { Namespace: 'bank' }));
      const misdirect = async (kind: string) => {
        for (const { path, text, rewrite } of await recordsOf(nomad, ci.name))
          if (path.includes(kind)) await rewrite(text.replace(/(amespace\\*":\\*")default/g, '$1bank'));
      };
      await ci.deploy([jobRun(idle(id, 'one'))]);
      await ci.deploy([jobRun(idle(id, 'two'))]);
      await misdirect('/release/');
      expect((await ci.specgate(['rollback', ci.name], 3)).stderr).toContain('describes a job of another');
      await ci.killAfter([jobRun(idle(id, 'three'))]);
      await misdirect('/journal/');
      expect((await ci.specgate(['recover', ci.name], 1)).stderr).toContain('another namespace');
      expect((await storedJob(nomad, id, 'bank')).JobModifyIndex).toBe(JobModifyIndex);
      expect(await storedRelease(nomad, id)).toBe('three');
    },

    async 'damaged, foreign and newer records are reported and left alone, and a sweep starts the history again'() {
      const { ci, id } = begin();
      for (const name of ['one', 'two', 'three', 'four']) await ci.deploy([jobRun(idle(id, name))]);
      const records = await recordsOf(nomad, ci.name);
      const [, foreign, newer, damaged] = records;
      await foreign.rewrite(foreign.text.replace(ci.name, 'another'));
      await newer.rewrite(newer.text.replace('"format":1', '"format":2'));
      await damaged.overwrite({ data: 'cut short', name: undefined });
      const { stderr } = await ci.specgate(['rollback', ci.name, '3'], 2);
      expect(stderr).toMatch(/revision 2 .* another release/);
      expect(stderr).toMatch(/revision 3 .* a newer specgate/);
      expect(stderr).toMatch(/revision 4 .* is damaged/);
      expect(await storedRelease(nomad, id)).toBe('four');

      for (const { remove } of records) await remove();
      expect((await ci.deploy([jobRun(idle(id, 'five'))])).stderr).toContain('the history starts again');
    },

    async 'the command cannot purge the record that its own undo may need'() {
      const { ci, id } = begin();
      const sweep = `"$NOMAD" var list -out terse ${pathOf(ci.name)}/ | xargs -n 1 "$NOMAD" var purge || exit 9`;
      expect((await ci.deploy([jobRun(idle(id, 'one')), sweep], 9)).stderr).toContain('holds a stored release');
    },

    async 'a write whose record cannot be stored is not sent'() {
      const gateway = await startGateway(
        nomad,
        ({ method, url }) => method === 'PUT' && url.includes('/journal/') && 413,
      );
      const { ci, id } = begin({ ...user, ...gateway });
      const { stderr } = await ci.deploy([jobRun(idle(id, 'one'))], 1);
      expect(stderr).toMatch(/the release cannot be stored: Nomad answered 413.*not sent/);
      expect((await nomad.api.get(jobPath(id))).status).toBe(404);
    },

    async 'a large job is recorded in pieces, and one of 20 MB is refused with the limit'() {
      const { ci, id } = begin();
      const sized = (name: string, bytes: number) =>
        idle(id, name, { Meta: { blob: randomBytes(bytes / 2).toString('hex') } });
      const first = sized('one', 300_000);
      await ci.deploy([jobRun(first)]);
      expect((await recordsOf(nomad, ci.name)).length).toBeGreaterThan(3);
      await ci.deploy([jobRun(idle(id, 'two'))]);
      await ci.specgate(['rollback', ci.name]);
      expect((await storedJob(nomad, id)).Meta).toEqual(first.Meta);

      const put = `"$NOMAD" operator api -X PUT /v1/jobs <${fileOf(sized('huge', 20e6))}`;
      expect((await ci.deploy([put], 3)).stderr).toMatch(/cannot be stored: .* over 16 MiB/);
      expect(await storedRelease(nomad, id)).toBe('one');
    },

    async '--dry-run refuses a nomad command, and points to its plan'() {
      const { ci, id } = begin();
      const command = [program('nomad'), 'job', 'run', '-json', fileOf(idle(id, 'one'))];
      expect((await ci.specgate(['run', '--dry-run', '--', ...command], 2)).stderr).toContain('`nomad job plan`');
      expect((await nomad.api.get(jobPath(id))).status).toBe(404);
    },

    async 'a nested run --wait puts a migration first, and its failure leaves the service unsent'() {
      const { ci, id } = begin();
      const [migration, done] = [unique('migrate'), join(tempDir(), 'done')];
      const first = (name: string, script: string) =>
        `${process.execPath} ${SPECGATE} run --wait -- ${jobRun(batch(migration, name, script))}`;
      await ci.deploy([first('one', `sleep 2; : >${done}`), `test -e ${done}`, jobRun(idle(id, 'one'))]);
      await ci.deploy([first('two', 'exit 7'), jobRun(idle(id, 'two'))], 3);
      expect(await storedJob(nomad, id)).toMatchObject({ Version: 0 });
      const { releases } = await ci.releases();
      expect(releases.map(({ changed }) => changed)).toEqual([[migration, id], [migration]]);
    },

    async 'a token that may not see the records is told so, and not that there are none'() {
      const needs = (namespace: string) => `"read" on the variables specgate/deploys/* in namespace "${namespace}"`;
      const { ci, id } = begin(await as('namespace "default" { policy = "read"\n capabilities = ["submit-job"] }'));
      expect((await ci.specgate(['recover', ci.name], 1)).stderr).toContain(needs('default'));
      expect((await ci.specgate(['releases'], 1)).stderr).toContain(needs('default'));
      const astray = pipeline(user, ci.name, { NOMAD_NAMESPACE: 'shop' });
      expect((await astray.specgate(['recover', ci.name], 1)).stderr).toContain(needs('shop'));
      // A wait alone stores nothing.
      await ci.specgate(['run', '--wait', '--', 'sh', '-ec', jobRun(idle(id, 'one'))]);
    },

    async 'a variable that the token may write but not read fails no deploy, and an undo names it'() {
      const { ci, id } = begin(await as(policyFor(['default'], 'path "app/*" { capabilities = ["write"] }')));
      await ci.deploy([varPut(`app/${id}`, 'one'), jobRun(idle(id, 'one'))]);
      const { stderr } = await ci.deploy([varPut(`app/${id}`, 'two'), 'exit 9'], 4);
      expect(stderr).toContain(`not put back: variable app/${id}: the token may not read it`);
    },
  });
});

suite('stored releases on a Nomad without variables', ['namespace', 'nomad-1.3'], () => {
  sideBySide({
    async 'a wait works, and `releases` says that Nomad is too old'() {
      const ci = pipeline(await startNomad({ release: 'nomad-1.3' }), 'shop');
      const template = { ...batch('report', 'one', 'true'), Datacenters: ['dc1'], ParameterizedJob: {} };
      await ci.specgate(['run', '--wait', '--', 'sh', '-ec', jobRun(template)]);
      expect((await ci.specgate(['releases'], 1)).stderr).toContain('this Nomad is too old');
    },
  });
});
