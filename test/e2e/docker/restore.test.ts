// A Swarm that is restored from a backup uses its version numbers again, for other specs.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { draft, expectRefusal, label, NO_FOLLOW, newService, outcome } from '../../lab/docker-writes.ts';
import { api, control, edit, startSidecar, startSwarm, tempDir, touch } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';

const ENOUGH_VERSIONS = 120;

suite('after a restore', ['swarm'], () => {
  let swarm, engine, grpc, path, id;
  /** The versions that the sidecar saw with release=2, before the restore. */
  const usedBefore = new Set<number>();

  beforeAll(async () => {
    swarm = await startSwarm();
    const [engineUrl, grpcUrl] = ['engine', 'grpc'].map((name) => `unix://${join(tempDir(), name)}`);
    const engineFlags = ['--docker-listen', engineUrl, '--docker-upstream', swarm.host];
    const grpcFlags = ['--swarmkit-listen', grpcUrl, '--swarmkit-upstream', `unix://${swarm.controlSocket}`];
    await startSidecar([...engineFlags, ...grpcFlags, ...NO_FOLLOW]);
    engine = api(engineUrl);
    grpc = control(grpcUrl, undefined, { 'grpc.max_reconnect_backoff_ms': 200 });
    path = await newService(swarm.api, { Labels: { release: '1' } });
    id = path.split('/').at(-1);

    const [live, backup] = [join(swarm.dir, 'data/swarm'), join(tempDir(), 'swarm')];
    await swarm.restart(() => cpSync(live, backup, { recursive: true }));
    await edit(swarm.api, path, label('release', '2'));
    for (let round = 0; round < ENOUGH_VERSIONS; round++) {
      await touch(swarm.api, path);
      usedBefore.add((await engine.read(path)).Version.Index);
      await grpc.get('Service', id);
    }
    await swarm.restart(() => {
      rmSync(live, { recursive: true });
      cpSync(backup, live, { recursive: true });
    });
    expect((await swarm.api.read(path)).Spec.Labels).toEqual({ release: '1' });
  });

  /** Leaves the service with release=1, at a version that the sidecar knows with release=2. */
  async function reuseVersion() {
    for (let round = 0; round < ENOUGH_VERSIONS; round++) {
      const { Version } = await edit(swarm.api, path, (spec) => (spec.Labels = { release: '1' }));
      if (usedBefore.has(Version.Index)) return;
    }
    throw new Error('no version was used twice');
  }
  const rival = () => edit(swarm.api, path, label('release', '2'));
  const labels = async () => (await swarm.api.read(path)).Spec.Labels;

  describe.each([
    ['an inspect', () => engine.read(path)],
    ['an inspect with defaults', () => engine.read(`${path}?insertDefaults=true`)],
    ['a list', async () => (await engine.read('/services'))[0]],
  ])('a version read again by %s', (_how, read) => {
    test("conflicts with a rival who brings back that number's old spec", async () => {
      await reuseVersion();
      const write = draft(path, await read());
      await rival();
      expectRefusal(await write.send(swarm.api));
      expect(outcome(await write.send(engine))).toBe('500 conflict');
      expect(await labels()).toEqual({ release: '2' });
    });

    test('is rebased if there is no rival', async () => {
      await reuseVersion();
      const write = draft(path, await read());
      await touch(swarm.api, path);
      expect(outcome(await write.send(engine))).toBe('200 rebased');
      expect(await labels()).toEqual({ release: '1', mine: 'yes' });
    });
  });

  test.each([
    ['conflict', rival],
    ['rebased', () => touch(swarm.api, path)],
  ])('a version read again over gRPC ends as %s', async (expected, move) => {
    await reuseVersion();
    const object = await grpc.get('Service', id);
    await move();
    expect((await grpc.write('Service', object)).trailers['specgate-outcome']).toBe(expected);
  });

  test('a reading on one front retires the old one on the other', async () => {
    await reuseVersion();
    const write = draft(path, await swarm.api.read(path));
    await grpc.get('Service', id);
    await rival();
    expect(outcome(await write.send(engine))).toBe('500 unknown-base');
  });

  test('and leaves a reading of the same write in place', async () => {
    const write = draft(path, await engine.read(path));
    await grpc.get('Service', id);
    await touch(swarm.api, path);
    expect(outcome(await write.send(engine))).toBe('200 rebased');
  });
});
