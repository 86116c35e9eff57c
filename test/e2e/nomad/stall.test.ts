// A server that is stopped by SIGSTOP still takes requests, and runs them all at once when it goes on.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import {
  type Api,
  checkedRegister,
  createJob,
  editJob,
  idleJob,
  jobPath,
  type Nomad,
  scaleJob,
  startNomad,
  startNomadSidecar,
  startScriptedUpstream,
  waitFor,
} from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { adminListener } from '../../lab/telemetry.ts';

const OVERDUE = 'Nomad has not answered a write, so the job takes no other until it does';
const ENDED = 'an overdue write has ended';
const LOST = 'Nomad accepted two writes at once, and an edit was lost';
/** A write that needs a lock from a stalled Nomad is never sent, so these stalls would not meet it. */
const LONE = ['--no-nomad-shared'];
const QUICK = [...LONE, '--write-timeout', '1s'];

suite('a stalled Nomad', ['namespace', 'nomad'], () => {
  let nomad: Nomad;
  beforeAll(async () => {
    nomad = await startNomad();
  });

  const newJobs = (length: number) => Promise.all(Array.from({ length }, () => createJob(nomad.api)));
  /** Each writer adds its own key to Meta, with the index that both read. */
  const write = (api: Api, key: string, jobs: any[]) =>
    Promise.all(jobs.map((job) => checkedRegister(api, { ...job, Meta: { [key]: '1' } })));
  const statuses = (replies: { status: number }[]) => replies.map(({ status }) => status);
  const stored = (jobs: any[]) => Promise.all(jobs.map(({ ID }) => nomad.api.read(jobPath(ID))));
  const appliedTwice = async (jobs: any[]) => (await stored(jobs)).filter(({ Version }) => Version === 2);
  /** How many connections hold a request that the server has not read. */
  const unread = () => {
    const port = nomad.server.ports.http.toString(16).toUpperCase().padStart(4, '0');
    const sockets = readFileSync('/proc/net/tcp', 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/\s+/));
    return sockets.filter(
      ([, local, , state, queues]) => local?.endsWith(port) && state !== '0A' && !/:0+$/.test(queues),
    ).length;
  };
  const untilUnread = (count: number) => waitFor(`${count} requests to arrive`, () => unread() >= count);
  async function stalled<T>(during: () => Promise<T>): Promise<T> {
    nomad.server.signal('SIGSTOP');
    try {
      return await during();
    } finally {
      nomad.server.signal('SIGCONT');
    }
  }

  test('directly, applies two writes that enforce one index', async () => {
    await waitFor('a lost edit', async () => {
      const jobs = await newJobs(8);
      const replies = await stalled(async () => {
        const both = [write(nomad.api, 'a', jobs), write(nomad.api, 'b', jobs)];
        await untilUnread(16);
        return both;
      });
      await Promise.all(replies);
      return (await appliedTwice(jobs)).length > 0;
    });
  });

  test('keeps the turn of a write that timed out, until it answers', async () => {
    const admin = await adminListener();
    const sidecar = await startNomadSidecar(nomad, [...QUICK, '--max-wait', '3s', ...admin.args]);
    const jobs = await newJobs(8);
    const { waiting } = await stalled(async () => {
      const first = await write(sidecar.api, 'a', jobs);
      expect(statuses(first)).toEqual(jobs.map(() => 504));
      expect(first[0].text).toMatch(/may or may not have been applied$/);
      expect(statuses(await write(sidecar.api, 'b', jobs))).toEqual(jobs.map(() => 503));
      expect((await admin.series()).specgate_nomad_overdue_writes).toBe(8);
      const waiting = write(sidecar.api, 'c', jobs);
      await waitFor('the writes to queue', async () => (await admin.series()).specgate_queue_depth === 8);
      return { waiting };
    });
    expect(statuses(await waiting)).not.toContain(200);
    await waitFor('the late replies', () => sidecar.logs(ENDED).length === 8);
    expect((await stored(jobs)).map(({ Version, Meta }) => [Version, Meta])).toEqual(jobs.map(() => [1, { a: '1' }]));
    expect(sidecar.logs(OVERDUE)).toHaveLength(8);
    expect(sidecar.logs(ENDED).map(({ status }) => status)).toEqual(jobs.map(() => 'applied'));
    expect((await admin.series()).specgate_nomad_overdue_writes).toBe(0);
  });

  test('keeps the turn of a write that a gateway or an agent gave up on', async () => {
    let isImpatient = true;
    const gateway = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const asked = nomad.api.send(method, url, body || undefined, headers);
      const reply = isImpatient ? { status: 500, text: 'rpc error: EOF' } : await asked;
      response.writeHead(reply.status).end(reply.text);
    });
    const sidecar = await startNomadSidecar({ url: gateway.host }, [...LONE, '--max-wait', '1s']);
    const jobs = await newJobs(2);
    await stalled(async () => {
      expect((await write(sidecar.api, 'a', jobs)).map(({ text }) => text)).toEqual(jobs.map(() => 'rpc error: EOF'));
      expect(statuses(await write(sidecar.api, 'b', jobs))).toEqual([503, 503]);
      isImpatient = false;
    });
    await waitFor('the turns', async () => statuses(await write(sidecar.api, 'b', jobs)).join() === '500,500');
    expect((await stored(jobs)).map(({ Version, Meta }) => [Version, Meta])).toEqual(jobs.map(() => [1, { a: '1' }]));
  });

  test('never gets a write that was still waiting for a connection at its deadline', async () => {
    const sidecar = await startNomadSidecar(nomad, [...QUICK, '--nomad-max-connections', '1']);
    const [first, ...others] = await newJobs(4);
    await stalled(async () => {
      const sent = write(sidecar.api, 'a', [first]);
      await untilUnread(1);
      for (const { status, text } of await write(sidecar.api, 'b', others))
        expect([status, text]).toEqual([503, expect.stringMatching(/no connection.*the write was not sent$/)]);
      expect(statuses(await sent)).toEqual([504]);
    });
    // The one connection serves in order, so this comes after anything that was left in its queue.
    await waitFor('a later write', async () => (await sidecar.api.post('/v1/jobs', { Job: idleJob() })).status === 200);
    expect((await stored([first, ...others])).map(({ Version }) => Version)).toEqual([1, 0, 0, 0]);
  });

  test('does not hold up a shutdown', async () => {
    const sidecar = await startNomadSidecar(nomad, QUICK);
    const jobs = await newJobs(1);
    await stalled(async () => {
      expect(statuses(await write(sidecar.api, 'a', jobs))).toEqual([504]);
      // The sidecar gives requests in flight 7 s.
      expect(await sidecar.stop('SIGTERM', 6000)).toBe(0);
    });
  });

  test('keeps the lock of a write that timed out, against another sidecar', async () => {
    const two = await startNomadSidecar(nomad);
    const [job] = await newJobs(1);
    // The stall has to begin between the lock and the write, so the first sidecar reaches Nomad through a tap.
    const tap = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      if (url === '/v1/jobs') nomad.server.signal('SIGSTOP');
      const reply = await nomad.api.send(method, url, body || undefined, headers);
      response.writeHead(reply.status).end(reply.text);
    });
    const first = await startNomadSidecar({ url: tap.host }, ['--write-timeout', '2s']);
    let second: ReturnType<typeof write>;
    try {
      expect(statuses(await write(first.api, 'a', [job]))).toEqual([504]);
      await waitFor('a renewal after the deadline', () => tap.requests.some(({ url }) => url.includes('lock-renew')));
      expect(tap.requests.filter(({ url }) => url.includes('lock-release'))).toEqual([]);
      const arrived = unread();
      second = write(two.api, 'b', [job]);
      await untilUnread(arrived + 1);
    } finally {
      nomad.server.signal('SIGCONT');
    }
    expect(statuses(await second)).not.toContain(200);
    await waitFor('the release', () => tap.requests.some(({ url }) => url.includes('lock-release')));
    expect(await stored([job])).toMatchObject([{ Version: 1, Meta: { a: '1' } }]);
  });

  test('that loses an edit across a restart of the sidecar has it reported', async () => {
    const admin = await adminListener();
    const after = await startNomadSidecar(nomad, [...LONE, ...admin.args]);
    const lost = await waitFor('a lost edit', async () => {
      const before = await startNomadSidecar(nomad, QUICK);
      const jobs = await newJobs(8);
      const { second } = await stalled(async () => {
        await write(before.api, 'a', jobs);
        await before.stop('SIGKILL');
        const second = write(after.api, 'b', jobs);
        await untilUnread(16);
        // The stall has to last: only a slow write is checked.
        await sleep(150);
        return { second };
      });
      await second;
      await waitFor('the first writes', () => unread() === 0);
      // A write of its own goes through Raft behind them.
      await createJob(nomad.api);
      const twice = await appliedTwice(jobs);
      return twice.length > 0 && twice;
    });
    await waitFor('the reports', () => after.logs(LOST).length >= lost.length);
    expect(new Set(after.logs(LOST).map(({ id }) => id))).toEqual(new Set(lost.map(({ ID }) => `default/${ID}`)));
    expect(after.logs(LOST)[0]).toMatchObject({ level: 'error', lostJobVersion: 1, byJobVersion: 2 });
    expect((await admin.series()).specgate_nomad_lost_edits_total).toBe(lost.length);
  });

  test('raises no alarm for slow writes that lost nothing', async () => {
    const admin = await adminListener();
    const checked = new Set<string>();
    let follow: (() => Promise<unknown>) | undefined;
    const tap = await startScriptedUpstream(async ({ method, url, body, headers }, response) => {
      const reply = await nomad.api.send(method, url, body || undefined, headers);
      if (method !== 'GET' && url.startsWith('/v1/job')) await Promise.all([sleep(120), follow?.()]);
      response.writeHead(reply.status).end(reply.text);
      if (url.includes('/versions')) checked.add(url.split('/')[3]);
    });
    const sidecar = await startNomadSidecar({ url: tap.host }, admin.args);
    const revert = (api: Api, JobID: string, JobVersion: number) =>
      api.ok('PUT', jobPath(JobID, '/revert'), { JobID, JobVersion });
    const edit = (api: Api, id: string, key: string) =>
      editJob(api, id, (job) => (job.Meta = { ...job.Meta, [key]: '1' }));
    const writes = {
      edit: (api: Api, id: string) => edit(api, id, api === nomad.api ? 'direct' : 'through'),
      scale: (api: Api, id: string) => scaleJob(api, id, api === nomad.api ? 3 : 2),
      revert: (api: Api, id: string) => revert(api, id, api === nomad.api ? 1 : 0),
      stop: (api: Api, id: string) => api.ok('DELETE', jobPath(id)),
      // What a promotion and a healthy deployment do to the job.
      stable: async (api: Api, JobID: string) =>
        api.ok('PUT', jobPath(JobID, '/stable'), { JobID, JobVersion: 2, Stable: true }),
    };
    const ids: string[] = [];
    for (const first of ['edit', 'scale', 'revert']) {
      for (const next of Object.values(writes)) {
        const { ID } = await createJob(nomad.api);
        await edit(nomad.api, ID, 'earlier');
        follow = () => next(nomad.api, ID);
        await writes[first](sidecar.api, ID);
        ids.push(ID);
      }
    }
    await waitFor('every check', () => ids.every((id) => checked.has(id)));
    expect((await admin.series()).specgate_nomad_lost_edits_total).toBe(0);
    expect(sidecar.logs(LOST)).toEqual([]);
  });
});
