// Stopping the sidecar, and restarting its daemon.
import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { api, dial, freePort, startCollector, startDockerSidecar, startTap, waitFor } from '../../lab/index.ts';
import { suite } from '../../lab/suite.ts';
import { expectRescued, NO_FOLLOW, newService, outcome, readDraft, useSwarm } from '../../lab/docker-writes.ts';

suite('the life of a sidecar', ['swarm'], () => {
  const lab = useSwarm(NO_FOLLOW);

  /** A sidecar with a write that the upstream is sitting on. */
  async function withWriteInFlight(env = {}) {
    let release: () => void;
    const tap = await startTap(lab.swarm.host, {
      beforeWrite: () => new Promise<void>((resolve) => (release = resolve)),
    });
    const sidecar = await startDockerSidecar(tap.host, NO_FOLLOW, { env });
    const reply = (await readDraft(sidecar.api, await newService(lab.direct))).send(sidecar.api);
    await waitFor('the write to reach the upstream', () => release);
    return { sidecar, reply, release };
  }

  test('SIGTERM finishes a write in flight, exports its spans and exits 0', async () => {
    const collector = await startCollector();
    const { sidecar, reply, release } = await withWriteInFlight({ OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
    const exited = sidecar.stop();
    await sidecar.until('the listener to close', () => !existsSync(sidecar.socket));
    release();
    expect(outcome(await reply)).toBe('200 forwarded');
    expect(await exited).toBe(0);
    expect(collector.spans.map(({ name }) => name)).toContain('specgate.write');
  });

  test('SIGTERM exits 0 before Docker would kill it, even if the upstream never answers', async () => {
    const { sidecar, reply } = await withWriteInFlight();
    const status = reply.then(
      ({ status }) => status,
      () => 'closed',
    );
    expect(await sidecar.stop('SIGTERM', 10_000)).toBe(0);
    expect(await status).not.toBe(200);
  });

  test.each(['SIGTERM', 'SIGINT'] as const)('%s closes streams and idle connections, and exits 0', async (signal) => {
    const sidecar = await startDockerSidecar(lab.swarm.host);
    const connections = [await dial(sidecar.host), await dial(sidecar.host), await dial(sidecar.host)];
    for (const [index, path] of ['/events', '/_ping'].entries()) {
      connections[index].write(`GET ${path} HTTP/1.1\r\nHost: docker\r\n\r\n`);
      await connections[index].until('200 OK');
    }
    expect(await sidecar.stop(signal, 10_000)).toBe(0);
    for (const connection of connections) await connection.all();
    expect(existsSync(sidecar.socket)).toBe(false);
  });

  test('a daemon restart is a 502 and not ready while it lasts, and earlier reads still count after it', async () => {
    const admin = api(`http://127.0.0.1:${await freePort()}`);
    const sidecar = await startDockerSidecar(lab.swarm.host, ['--admin-listen', admin.url]);
    const health = async () => [(await admin.get('/livez')).status, (await admin.get('/readyz')).status];
    const write = await readDraft(sidecar.api, '/nodes/manager');
    expect(await health()).toEqual([200, 200]);

    await lab.swarm.restart(async () => {
      await waitFor('the socket to refuse', () =>
        lab.direct.get('/_ping').then(
          () => false,
          () => true,
        ),
      );
      expect((await write.send(sidecar.api)).status).toBe(502);
      expect(await health()).toEqual([200, 503]);
    });

    expect(await health()).toEqual([200, 200]);
    await expectRescued({ direct: lab.direct, through: sidecar.api }, write.send);
  });
});
