// `--nomad-shared`: several sidecars take one turn, through a lock in Nomad Variables.
import { createHash, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  checkedRegister,
  createJob,
  idleJob,
  jobPath,
  type Nomad,
  type NomadSidecar,
  specgate,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { jobFile, sidecarToken } from '../../lab/nomad-files.ts';
import { lostIncrements } from '../../lab/nomad-traffic.ts';

const LEFT = "the job's lock may be left behind";
const lockPath = (id: string) => `/v1/var/specgate/locks/${createHash('sha256').update(`default/${id}`).digest('hex')}`;

suite('sidecars that share a cluster', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  let tokenFile: string;
  let one: NomadSidecar;
  const start = (file = tokenFile, ...args: string[]) =>
    startNomadSidecar(nomad, ['--nomad-shared', '--nomad-token-file', file, ...args]);
  beforeAll(async () => {
    nomad = await startNomad({ acl: true });
    tokenFile = await sidecarToken(nomad);
    one = await start();
  });

  test('16 writers lose updates through two that do not share, and none through two that do', async () => {
    const lone = () => startNomadSidecar(nomad, ['--no-nomad-shared']);
    const [a, b, two] = await Promise.all([lone(), lone(), start()]);
    await waitFor('a lost update', async () => (await lostIncrements([a.api, b.api], 1)) > 0);
    expect(await lostIncrements([one.api, two.api])).toBe(0);
    expect(await nomad.api.read('/v1/vars?prefix=specgate/')).toEqual([]);
  });

  test('a write waits for a lock that another holds, and gets a 503 if that takes too long', async () => {
    const Job = idleJob();
    const { Lock } = await nomad.api.ok('PUT', `${lockPath(Job.ID)}?lock-acquire`, { Lock: { TTL: '5m' } });
    const waiting = one.api.post('/v1/jobs', { Job });
    const impatient = await start(tokenFile, '--write-timeout', '2s');
    expect(await impatient.api.post('/v1/jobs', { Job })).toMatchObject({
      status: 503,
      text: "specgate: cannot take the job's lock: another sidecar held it for 1 s; the write was not sent",
    });
    expect((await one.api.get(jobPath(Job.ID))).status).toBe(404);
    await nomad.api.ok('PUT', `${lockPath(Job.ID)}?lock-release`, { Lock });
    expect((await waiting).status).toBe(200);
  });

  test("without a usable token writes get a 503 that says so, until the token's file is mended", async () => {
    const file = jobFile(await nomad.tokenFor('node { policy = "read" }'), 'token');
    const sidecar = await start(file);
    const reply = await sidecar.api.post('/v1/jobs', { Job: idleJob() });
    expect([reply.status, reply.text]).toEqual([
      503,
      expect.stringMatching(/Let it read, write and destroy them, .* --nomad-token-file; the write was not sent$/),
    ]);
    writeFileSync(file, readFileSync(tokenFile));
    expect((await sidecar.api.post('/v1/jobs', { Job: idleJob() })).status).toBe(200);
  });

  test("a caller without a token gets Nomad's refusal, borrows nothing and leaves nothing", async () => {
    const { ID } = await createJob(nomad.api);
    const powerful = await start(jobFile(nomad.token, 'token'), '--nomad-index', 'authored');
    const stranger = api(powerful.url);
    const replies = [stranger.get(jobPath(ID)), stranger.send('DELETE', jobPath(ID)), stranger.get(lockPath(ID))];
    expect((await Promise.all(replies)).map(({ status }) => status)).toEqual([403, 403, 403]);
    expect(await nomad.api.read('/v1/vars?prefix=specgate/')).toEqual([]);
    expect(powerful.stderr).not.toContain(nomad.token);
  });

  /** A sidecar whose calls on variables are recorded. `fault` may fail one, before or after Nomad has applied it. */
  async function tapped(fault = (_call: string): 'before' | 'after' | void => {}) {
    const calls: string[] = [];
    const tap = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const call = url.startsWith('/v1/var/') && (/lock-\w+/.exec(url)?.[0] ?? method);
      const when = call && calls.push(call) && fault(call);
      if (when === 'before') return response.writeHead(500).end('No cluster leader');
      const reply = await api(nomad.url).send(method, url, body || undefined, headers);
      return when === 'after' ? response.destroy() : response.writeHead(reply.status).end(reply.text);
    });
    const flags = ['--nomad-shared', '--nomad-token-file', tokenFile];
    return { calls, sidecar: await startNomadSidecar({ url: tap.host, token: nomad.token }, flags) };
  }

  test('no lock is taken for a caller without rights, until it gains one', async () => {
    const { calls, sidecar } = await tapped();
    const Job = idleJob();
    const elsewhere = await nomad.tokenFor('namespace "other" { policy = "write" }');
    for (const headers of [{}, { 'X-Nomad-Token': randomUUID() }, { 'X-Nomad-Token': elsewhere }]) {
      const { status, text } = await api(nomad.url).post('/v1/jobs', { Job }, headers);
      expect(status).toBe(403);
      expect(await api(sidecar.url).post('/v1/jobs', { Job }, headers)).toMatchObject({ status, text });
    }
    expect(calls).toEqual([]);

    const Rules = 'namespace "default" { capabilities = ["submit-job"] }';
    await nomad.api.ok('PUT', '/v1/acl/policy/anonymous', { Name: 'anonymous', Rules });
    await api(sidecar.url)
      .ok('PUT', '/v1/jobs', { Job })
      .finally(() => nomad.api.ok('DELETE', '/v1/acl/policy/anonymous'));
    await waitFor('the release', () => calls.length === 3);
    expect(calls).toEqual(['lock-acquire', 'lock-release', 'DELETE']);
  });

  test.each([
    ['lock-release', 'before'],
    ['lock-release', 'after'],
    ['DELETE', 'before'],
    ['DELETE', 'after'],
  ] as const)('a lock is removed although its %s fails %s Nomad applies it', async (failing, when) => {
    let faults = 1;
    const { sidecar } = await tapped((call) => (call === failing && faults-- > 0 ? when : undefined));
    const Job = idleJob();
    await sidecar.api.ok('PUT', '/v1/jobs', { Job });
    await waitFor('the lock to go', async () => (await nomad.api.get(lockPath(Job.ID))).status === 404);
    await sidecar.stop();
    expect([faults < 1, sidecar.logs(LEFT)]).toEqual([true, []]);
  });

  test("a release that is tried again spares the next holder's lock", async () => {
    let fault: 'before' | 'after' | undefined = 'after';
    const { sidecar } = await tapped((call) => {
      if (call !== 'lock-release') return undefined;
      const now = fault;
      fault &&= 'before';
      return now;
    });
    const Job = idleJob();
    const path = lockPath(Job.ID);
    const written = sidecar.api.ok('PUT', '/v1/jobs', { Job });
    await waitFor('the first release', () => fault === 'before');
    const acquire = async () => (await nomad.api.send('PUT', `${path}?lock-acquire`, { Lock: { TTL: '5m' } })).json;
    const Lock = await waitFor('the lock', async () => (await acquire())?.Lock?.ID && nomad.api.read(path));
    // A retry may also meet the next holder between its read and its delete.
    expect((await nomad.api.send('DELETE', `${path}?cas=${Lock.ModifyIndex}`)).status).toBe(409);
    fault = undefined;
    await written;
    await sidecar.stop();
    expect(sidecar.logs(LEFT)).toEqual([]);
    await nomad.api.ok('PUT', `${path}?lock-release`, { Lock: { ID: Lock.Lock.ID } });
    await nomad.api.ok('DELETE', path);
  });

  test('a new note sweeps up one whose job went unseen, and no other', async () => {
    const { api: through } = await start(tokenFile, '--nomad-index', 'authored');
    const register = (id: string) => through.ok('PUT', '/v1/jobs', { Job: idleJob(id) });
    // The first one's own path shows that another job is missing.
    for (const id of ['lives/summary', 'gone']) await register(id);
    await nomad.api.ok('DELETE', jobPath('gone', '?purge=true'));
    await register('new');
    const notes = await nomad.api.read('/v1/vars?prefix=specgate/');
    const jobs = await Promise.all(notes.map(async ({ Path }) => (await nomad.api.read(`/v1/var/${Path}`)).Items.job));
    expect(new Set(jobs)).toEqual(new Set(['default/lives/summary', 'default/new']));
    for (const { Path } of notes) await nomad.api.ok('DELETE', `/v1/var/${Path}`);
  });
});

test('a lock is renewed while a slow write holds it, and every connection for writes', async () => {
  const upstream = await startScriptedUpstream(async ({ url }, response) => {
    if (url === '/v1/jobs')
      await waitFor('a renewal', () => upstream.requests.some((each) => each.url.includes('lock-renew')));
    response.end('{"ModifyIndex":7}');
  });
  const sidecar = await startNomadSidecar({ url: upstream.host }, ['--nomad-shared', '--nomad-max-connections', '1']);
  await sidecar.api.ok('PUT', '/v1/jobs', { Job: idleJob() });
  const locking = upstream.requests.filter(({ url }) => url.includes('lock-'));
  expect(locking.map(({ url }) => /lock-\w+/.exec(url)[0])).toEqual(['lock-acquire', 'lock-renew', 'lock-release']);
  expect(new Set(locking.map(({ body }) => JSON.parse(body).Lock.ID)).size).toBe(1);
});

test.each([
  ['is refused a renewal', 409, 1],
  ['cannot renew its lock for 10 s', 500, 4],
])('a sidecar that %s does not send a rebased write', async (_name, renewal, renewals) => {
  const job = (JobModifyIndex: number) => ({
    ID: 'web',
    NodePool: 'default',
    Version: 0,
    CreateIndex: 1,
    JobModifyIndex,
  });
  const calls = (part: string) => upstream.requests.filter(({ url }) => url.includes(part)).length;
  const upstream = await startScriptedUpstream(async ({ url }, response) => {
    if (url.includes('lock-renew')) return response.writeHead(renewal).end();
    if (url.includes('/versions')) return response.end(JSON.stringify({ Versions: [job(2), job(1)] }));
    if (url !== '/v1/jobs') return response.end(JSON.stringify(job(2)));
    await waitFor('the renewals', () => calls('lock-renew') >= renewals);
    response.writeHead(500).end('Enforcing job modify index 1: job exists with conflicting job modify index: 2');
  });
  const sidecar = await startNomadSidecar({ url: upstream.host }, ['--nomad-shared']);
  expect(await checkedRegister(sidecar.api, idleJob('web'), 1)).toMatchObject({
    status: 503,
    text: expect.stringMatching(/lock .* was lost.*the write was not sent$/),
  });
  expect(calls('/v1/jobs')).toBe(1);
});

test('a lock that may have been granted is released or logged, and its write is not sent', async () => {
  const upstream = await startScriptedUpstream((_request, response) => response.writeHead(500).end('leadership lost'));
  const sidecar = await startNomadSidecar({ url: upstream.host }, ['--nomad-shared']);
  expect((await sidecar.api.post('/v1/jobs', { Job: idleJob() })).text).toMatch(/leadership lost.*was not sent$/);
  const calls = () => upstream.requests.flatMap(({ url }) => /lock-\w+|^\/v1\/jobs/.exec(url) ?? []);
  await waitFor('a second release', () => calls().length >= 3);
  expect(calls().slice(0, 3)).toEqual(['lock-acquire', 'lock-release', 'lock-release']);
  await sidecar.stop();
  expect(sidecar.logs(LEFT)).toMatchObject([{ cause: 'the sidecar is shutting down' }]);
});

test.each([
  ['is missing', () => '/nonexistent/token', 'ENOENT'],
  ['holds more than the token', () => jobFile('Secret ID = hunter2\n', 'token'), 'Secret ID and nothing else'],
])('a token file that %s stops the start', async (_name, file, cause) => {
  const addresses = ['--nomad-listen', 'http://127.0.0.1:0', '--nomad-upstream', 'unix:///nonexistent/nomad.sock'];
  const { code, stderr } = await specgate(['serve', ...addresses, '--nomad-shared', '--nomad-token-file', file()]);
  expect([code, stderr.includes(cause), stderr.includes('hunter2')]).toEqual([2, true, false]);
});
