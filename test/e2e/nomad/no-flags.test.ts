// Sidecars that are given no flag lose no edit between them, or else say so.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  checkedRegister,
  createJob,
  idleJob,
  jobPath,
  type Nomad,
  SPECGATE,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  tokenHeader,
  waitFor,
} from '../../lab/index.ts';
import { documentedPolicy, sidecarToken } from '../../lab/nomad-files.ts';
import { lostIncrements } from '../../lab/nomad-traffic.ts';
import { suite } from '../../lab/suite.ts';
import { deploy, expectEnd, jobRun, pause, startDeploy } from '../releases/nomad/deploying.ts';

const WRITE_ONLY = 'namespace "default" { policy = "write" }';
const lockPath = (id: string) => `/v1/var/specgate/locks/${createHash('sha256').update(`default/${id}`).digest('hex')}`;

suite('with no flag', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let token: string;
  let lockless: string;
  beforeAll(async () => {
    nomad = await startNomad({ acl: true });
    token = await nomad.tokenFor(documentedPolicy());
    lockless = await nomad.tokenFor(WRITE_ONLY);
  });

  /** A gateway that records its calls. `answer` may take the place of Nomad's own. */
  const gateway = (answer = (_url: string, _reply: any): any => undefined) =>
    startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const reply = await api(nomad.url).send(method, url, body || undefined, headers);
      response.writeHead(reply.status).end(answer(url, reply) ?? reply.text);
    });

  /** Two `run`s whose commands edit a new job from the same index, as nearly at once as a test can make them. */
  async function race(NOMAD_TOKEN: string) {
    const runs = await Promise.all(
      [pause(), pause()].map(async (end) => {
        const run = startDeploy({ url: nomad.url, token: NOMAD_TOKEN }, [], ['echo "$NOMAD_ADDR"', end.line]);
        await end.reached(run);
        await run.says('\n');
        return { run, end, through: api(run.stdout.trim(), tokenHeader(NOMAD_TOKEN)) };
      }),
    );
    return {
      async round() {
        const job = await createJob(nomad.api);
        const replies = await Promise.all(
          runs.map(({ through }, n) => checkedRegister(through, { ...job, Meta: { [`key${n}`]: 'x' } })),
        );
        return { id: job.ID, accepted: replies.filter(({ status }) => status === 200).length };
      },
      end: () => Promise.all(runs.map(({ run, end }) => end.resume().then(run.result))),
    };
  }

  test('of two `run`s with one check-index, exactly one is accepted in each of 30 rounds', async () => {
    const { round, end } = await race(token);
    const accepted = [];
    for (let n = 0; n < 30; n++) accepted.push((await round()).accepted);
    const ended = await end();
    expect(accepted).toEqual(Array(30).fill(1));
    expect(ended).toMatchObject([0, 0].map((code) => ({ code, stderr: '' })));
  });

  test('if the token may not take the lock the writes go, and `run` fails with the version that was overwritten', async () => {
    const { round, end } = await race(lockless);
    const { id } = await waitFor('a lost edit', () => round().then((ended) => ended.accepted === 2 && ended));
    const failed = (await end()).filter(({ code }) => code !== 0);
    expect(failed.length).toBeGreaterThan(0);
    for (const run of failed)
      expectEnd(run, 1, new RegExp(`job default/${id} was lost: .*version 2 overwrote version 1`));
  });

  test('such a token passes in silence if nothing is lost, and `--nomad-shared` refuses it by the policy', async () => {
    const job = await createJob(nomad.api);
    const edit = jobRun({ ...job, Meta: { a: '1' } }).replace('-detach', `-detach -check-index ${job.JobModifyIndex}`);
    const cluster = { url: nomad.url, token: lockless };
    expectEnd(await deploy(cluster, ['--nomad-shared'], [edit]), 1, /503.*docs\/nomad.md#the-policy/s);
    expect(await deploy(cluster, [], [edit])).toMatchObject({ code: 0, stderr: '' });
  });

  test("two `serve`s lose nothing with their callers' token, and a queue takes the lock less often than it writes", async () => {
    const tap = await gateway();
    const sidecars = await Promise.all([1, 2].map(() => startNomadSidecar({ url: tap.host, token })));
    expect(await lostIncrements(sidecars.map((sidecar) => sidecar.api))).toBe(0);
    const calls = (part: string) => tap.requests.filter(({ url }) => url.includes(part)).length;
    expect(calls('lock-release')).toBeGreaterThan(0);
    expect(calls('lock-release')).toBeLessThan(calls('/v1/jobs') / 2);
    expect(await nomad.api.read('/v1/vars?prefix=specgate/locks')).toEqual([]);
  });

  test('a queue that never ends lets another sidecar write', async () => {
    const [busy, other] = await Promise.all([1, 2].map(() => startNomadSidecar({ url: nomad.url, token })));
    const Job = idleJob();
    let isDone = false;
    const writers = Array.from({ length: 4 }, async () => {
      while (!isDone) await busy.api.ok('PUT', '/v1/jobs', { Job });
    });
    await waitFor('the queue', () => busy.logs('write').length > 8);
    const { status } = await other.api.post('/v1/jobs', { Job }).finally(() => (isDone = true));
    await Promise.all(writers);
    expect(status).toBe(200);
  });

  test('`serve` warns once of a token that may not take the lock', async () => {
    const sidecar = await startNomadSidecar({ url: nomad.url, token: lockless });
    for (const _ of [1, 2]) await createJob(sidecar.api);
    await sidecar.stop();
    expect(sidecar.logs("writes go without the job's lock")).toMatchObject([
      { cause: expect.stringContaining('the-policy') },
    ]);
  });

  test.each([
    ['1.11.3', [], true],
    ['2.0.0', [], true],
    ['2.0.1', [], false],
    ['1.11.3', ['--no-nomad-shared'], false],
  ])('servers that say they are %s, with the flags %j: a lock is taken: %s', async (build, flags, locks) => {
    const tap = await gateway((url, { text }) =>
      url === '/v1/agent/members' ? text.replace(/"build":"[^"]*"/, `"build":"${build}"`) : undefined,
    );
    await createJob((await startNomadSidecar({ url: tap.host, token: nomad.token }, flags)).api);
    expect(tap.requests.some(({ url }) => url.includes('lock-acquire'))).toBe(locks);
  });

  test.each([
    [[], []],
    [['--nomad-shared'], ['--nomad-shared']],
    [['--no-nomad-shared'], ['--nomad-shared']],
  ])('a nested `run` behind a `serve` takes the lock once: %j, %j', async (outer, inner) => {
    const tap = await gateway();
    const { url } = await startNomadSidecar({ url: tap.host }, outer);
    const Job = idleJob();
    const nested = `"${process.execPath}" "${SPECGATE}" run ${inner.join(' ')} -- ${jobRun(Job)}`;
    expect(await deploy({ url, token }, [], [nested])).toMatchObject({ code: 0, stderr: '' });
    expect(tap.requests.filter((call) => call.url.includes('lock-acquire'))).toHaveLength(1);
    expect((await nomad.api.get(lockPath(Job.ID))).status).toBe(404);
  });

  test.each(['default', 'shop'])('the documented policy covers an atomic deploy in the namespace %s', async (Name) => {
    await nomad.api.ok('PUT', '/v1/namespace', { Name });
    const cluster = { url: nomad.url, token: await nomad.tokenFor(documentedPolicy(Name)) };
    const Job = idleJob(undefined, { Namespace: Name, ParameterizedJob: {} });
    const flags = ['--atomic', '--lock', 'shop', '--nomad-shared', '--nomad-index', 'authored'];
    const env = { NOMAD_NAMESPACE: Name };
    const release = (n: string, ...more: string[]) =>
      deploy(cluster, flags, [jobRun({ ...Job, Meta: { n } }), ...more], env);
    expectEnd(await release('1'), 0, /^(?!.*(cannot|denied))/s);
    expectEnd(await release('2', 'exit 9'), 9, /^(?!.*(cannot|denied))/s);
    expect((await nomad.api.read(jobPath(Job.ID, `?namespace=${Name}`))).Meta).toEqual({ n: '1' });
  });

  test("the policy's second block takes no right from a token for all namespaces", async () => {
    const wide = await nomad.tokenFor(`namespace "*" { policy = "write" }\n${documentedPolicy('shop')}`);
    await createJob((await startNomadSidecar({ url: nomad.url, token: wide }, ['--nomad-shared'])).api);
  });

  test("a sidecar's own token writes locks and notes, and nothing of a deploy", async () => {
    const own = api(nomad.url, tokenHeader(readFileSync(await sidecarToken(nomad), 'utf8').trim()));
    const write = async (folder: string) =>
      (await own.send('PUT', `/v1/var/specgate/${folder}/x`, { Items: { a: 'b' } })).status;
    expect(await Promise.all(['locks', 'notes', 'deploys'].map(write))).toEqual([200, 200, 403]);
  });
});
