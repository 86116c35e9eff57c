// What the lab's dockerd cannot show: cluster volumes, and the errors of other versions and of sick clusters.
import { describe, expect, test } from 'vitest';
import { api, startDockerSidecar, startScriptedUpstream } from '../../lab/index.ts';
import { expectRescued, NO_FOLLOW, outcome, REFUSAL, readDraft } from '../../lab/docker-writes.ts';

const json = (response, status: number, body: unknown) =>
  response.writeHead(status, { 'Content-Type': 'application/json' }).end(`${JSON.stringify(body)}\n`);

describe('a cluster volume', () => {
  const ID = 'k3v9x0q7m2c8r5t1w6y4z0b7n';

  async function start() {
    const stored = { ID, Version: { Index: 10 }, Spec: { Group: 'db', Availability: 'active' } };
    const volume = { Name: 'data', Driver: 'csi', Scope: 'global', Labels: {}, ClusterVolume: stored };
    const upstream = await startScriptedUpstream(({ method, url, body }, response) => {
      const { pathname, searchParams } = new URL(url, 'http://docker');
      if (pathname.endsWith('/volumes')) return json(response, 200, { Volumes: [{ Name: 'local' }, volume] });
      if (method === 'GET') return json(response, 200, volume);
      if (searchParams.get('version') !== String(stored.Version.Index))
        return json(response, 500, { message: REFUSAL });
      stored.Spec.Availability = JSON.parse(body).Spec.Availability;
      stored.Version.Index += 3;
      return response.end();
    });
    const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW);
    const drain = (to) => to.send('PUT', `/v1.42/volumes/${ID}?version=10`, { Spec: { Availability: 'drain' } });
    return { stored, drain, direct: api(upstream.host), through: sidecar.api };
  }

  test.each([`/volumes/${ID}`, '/volumes/data', '/volumes'])('is rebased on a base read from %s', async (path) => {
    const lab = await start();
    await lab.through.read(`/v1.42${path}`);
    lab.stored.Version.Index = 14;
    await expectRescued(lab, lab.drain);
    expect(lab.stored.Spec.Availability).toBe('drain');
  });

  test('is refused after a rival edit', async () => {
    const lab = await start();
    await lab.through.read('/v1.42/volumes/data');
    lab.stored.Version.Index = 14;
    lab.stored.Spec.Availability = 'pause';
    const reply = await lab.drain(lab.through);
    expect(outcome(reply)).toBe('500 conflict');
    expect(reply.json.message).toMatch(/Availability\)$/);
    expect(lab.stored.Spec.Availability).toBe('pause');
  });
});

describe('a stale write', () => {
  const ID = 'p8d2f6h0j4l7n1s5u9a3e6g0i';

  /** The upstream refuses version 10 with the given reply, and accepts version 11. */
  async function refusedWith(status: number, message: string, readStatus = 200) {
    let Index = 10;
    const upstream = await startScriptedUpstream(({ method, url }, response) => {
      if (method !== 'GET') return url.endsWith('=10') ? json(response, status, { message }) : json(response, 200, {});
      if (Index === 11 && readStatus !== 200) return json(response, readStatus, { message: 'no' });
      return json(response, 200, { ID, Version: { Index }, Spec: { Name: 'web' } });
    });
    const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW);
    const write = await readDraft(sidecar.api, `/services/${ID}`);
    Index = 11;
    const reply = await write.send(sidecar.api);
    return { reply, sends: upstream.requests.filter(({ method }) => method === 'POST').length };
  }

  test.each(['rpc error: code = 2 desc = update out of sequence', REFUSAL])(
    'is rebased after "%s"',
    async (message) => {
      expect(outcome((await refusedWith(500, message)).reply)).toBe('200 rebased');
    },
  );

  test.each([
    [500, 'rpc error: code = Unknown desc = The swarm does not have a leader.'],
    [500, 'rpc error: code = Unknown desc = node lost leader status'],
    [500, 'rpc error: code = DeadlineExceeded desc = context deadline exceeded'],
    [503, 'This node is not a swarm manager.'],
    [400, 'invalid label "update out of sequence"'],
  ])('is not sent again after %d "%s"', async (status, message) => {
    expect(await refusedWith(status, message)).toMatchObject({ reply: { status, json: { message } }, sends: 1 });
  });

  test.each([403, 404, 500])("keeps the upstream's refusal when the side read gets %d", async (readStatus) => {
    const expected = { reply: { status: 500, json: { message: REFUSAL } }, sends: 1 };
    expect(await refusedWith(500, REFUSAL, readStatus)).toMatchObject(expected);
  });
});
