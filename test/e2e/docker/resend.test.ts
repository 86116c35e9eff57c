// What goes upstream when a write is rebased, and when it must not go again.
import { expect, test } from 'vitest';
import { edit, startDockerSidecar, startTap, type TapHooks, touch, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { adminListener } from '../../lab/telemetry.ts';
import {
  expectRescued,
  label,
  NO_FOLLOW,
  newService,
  outcome,
  REFUSAL,
  readDraft,
  useSwarm,
} from '../../lab/docker-writes.ts';

suite('a second send', ['swarm'], () => {
  const lab = useSwarm(NO_FOLLOW);

  async function tapped(hooks?: TapHooks) {
    const tap = await startTap(lab.swarm.host, hooks);
    const { api } = await startDockerSidecar(tap.host, NO_FOLLOW);
    const path = await newService(lab.direct);
    return { tap, api, path, write: await readDraft(api, path) };
  }

  test('differs from the request in its version alone', async () => {
    const { tap, api, path, write } = await tapped();
    const { Version } = await touch(lab.direct, path);
    const rest = JSON.stringify({ ...write.spec, Labels: undefined }, null, '\t').slice(1);
    const body = `\n{ "labels" : {"caf\\u00e9":"☃\\/"}, "Unknown": [1.0, 1e2, 18446744073709551615],${rest}\r\n`;
    const headers = { 'X-Registry-Auth': btoa('{"username":"deployer"}'), Authorization: 'Bearer mine' };
    const query = '&registryAuthFrom=spec&extra=a%20b+c';

    await expectRescued({ direct: lab.direct, through: api }, (to) =>
      to.post(`/v1.41${write.url}${query}`, body, headers),
    );
    const sent = tap.writes().at(-1);
    expect(sent.url).toBe(`/v1.41${path}/update?version=${Version.Index}${query}`);
    expect(sent.body).toBe(body);
    expect(sent.headers['x-registry-auth']).toBe(headers['X-Registry-Auth']);
    // The sidecar's own read of the current object has the caller's rights and no others.
    expect(tap.requests.findLast(({ method }) => method === 'GET').headers.authorization).toBe('Bearer mine');
  });

  test('is not needed, nor any read, for a write whose version is current', async () => {
    const { tap, api, write } = await tapped();
    const before = tap.requests.length;
    expect(outcome(await write.send(api))).toBe('200 forwarded');
    expect(tap.requests.slice(before).map(({ url }) => url)).toEqual([write.url]);
  });

  test('is checked again when a rival slips in just before it', async () => {
    const { api, path, write } = await tapped({
      beforeWrite: ({ url }) => url !== write.url && edit(lab.direct, path, label('rival')),
    });
    await touch(lab.direct, path);
    expect(outcome(await write.send(api))).toBe('500 conflict');
    expect((await lab.direct.read(path)).Spec.Labels).toEqual({ rival: 'yes' });
  });

  test('is repeated while a slow upstream keeps moving the version', async () => {
    let moves = 3;
    const { api, path, write } = await tapped({ beforeWrite: () => moves-- > 0 && touch(lab.direct, path) });
    expect(outcome(await write.send(api))).toBe('200 rebased');
    expect(moves).toBe(-1);
  });

  test("ends in the upstream's refusal when the version never rests", async () => {
    const { tap, api, path, write } = await tapped({ beforeWrite: () => touch(lab.direct, path) });
    const reply = await write.send(api);
    expect(reply.status).toBe(500);
    expect(reply.json.message).toContain(REFUSAL);
    expect(tap.writes()).toHaveLength(10);
  });

  test('counts against --max-attempts also when the write travels in a batch', async () => {
    const names = ['first', 'second', 'third', 'fourth'];
    const [admin, path] = [await adminListener(), await newService(lab.direct)];
    let allQueued: Promise<unknown>;
    const tap = await startTap(lab.swarm.host, {
      async beforeWrite() {
        await (allQueued ??= waitFor('a queue', async () => (await admin.series()).specgate_queue_depth === 3));
        await touch(lab.direct, path);
      },
    });
    const flags = [...NO_FOLLOW, ...admin.args, '--coalesce', '--max-attempts', '10'];
    const { api } = await startDockerSidecar(tap.host, flags);
    const writes = await Promise.all(names.map((name) => readDraft(api, path, label(name))));

    for (const reply of await Promise.all(writes.map((write) => write.send(api)))) {
      expect([outcome(reply), reply.json.message]).toEqual(['500 conflict', expect.stringContaining(REFUSAL)]);
    }
    const carried = tap.writes().map(({ body }) => Object.keys(JSON.parse(body).Labels));
    expect(carried.map(({ length }) => length)).toContain(3);
    expect(names.map((name) => carried.filter((labels) => labels.includes(name)).length)).toEqual([10, 10, 10, 10]);
    expect((await lab.direct.read(path)).Spec.Labels).toEqual({});
  });

  test('never follows a lost reply', async () => {
    const { tap, api, path, write } = await tapped({ afterWrite: (response) => response.destroy() });
    expect((await write.send(api)).status).toBe(502);
    expect(tap.writes()).toHaveLength(1);
    const { Spec, PreviousSpec } = await lab.direct.read(path);
    expect([PreviousSpec.Labels, Spec.Labels]).toEqual([{}, { mine: 'yes' }]);
  });

  test('depends on integers past 2^53, compared exactly', async () => {
    const path = await newService(lab.direct);
    const withLimit = async (bytes: bigint) => {
      const { url, spec } = await readDraft(lab.through, path, (spec) => {
        spec.TaskTemplate.Resources = { Limits: { MemoryBytes: 'BYTES' } };
      });
      return (api) => api.post(url, JSON.stringify(spec).replace('"BYTES"', String(bytes)));
    };
    const big = 2n ** 53n;
    expect(Number(big + 1n)).toBe(Number(big));
    await (await withLimit(big))(lab.direct);

    const stale = await withLimit(big + 3n);
    await (await withLimit(big + 1n))(lab.direct);
    expect((await stale(lab.through)).json.message).toMatch(/read: TaskTemplate\.Resources\.Limits\.MemoryBytes\)$/);

    const fresh = await withLimit(big + 3n);
    await (await withLimit(big + 1n))(lab.direct);
    await expectRescued(lab, fresh);
    expect((await lab.direct.get(path)).text).toContain(`"MemoryBytes":${big + 3n}`);
  });
});
