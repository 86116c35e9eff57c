// Callers and upstreams that stop halfway. What the sidecar holds for them counts against --max-buffered.
import { expect, test } from 'vitest';
import {
  CONTROL,
  createService,
  grpcFrame,
  rawGrpc,
  type Sidecar,
  serviceSpec,
  startDockerSidecar,
  startRawUpstream,
  startScriptedUpstream,
  startSwarm,
  startSwarmkitSidecar,
  tempDir,
  unique,
  waitFor,
} from '../../lab/index.ts';
import { NO_FOLLOW } from '../../lab/docker-writes.ts';
import { expectGuards } from '../../lab/expect-guards.ts';
import { suite } from '../../lab/suite.ts';
import { adminListener } from '../../lab/telemetry.ts';
import { Crowd, http2Frame } from './crowd.ts';
import { capAndWatch, HEAP } from './refusal.ts';

const MIB = 2 ** 20;
const CUT = 'slow streams were cut (--max-buffered)';
/** Streams may hold 16 MiB under any budget. */
const SMALL_BUDGET = ['--max-buffered', '4MiB', '--max-body', '1MiB', ...NO_FOLLOW];
type Admin = Awaited<ReturnType<typeof adminListener>>;

/** Some of the callers are cut, but no more than it takes, and the others' bytes are given back when they leave. */
async function expectCutToFit(sidecar: Sidecar, admin: Admin, leave: () => void, allowedMiB = 16) {
  const heldMiB = async () => (await admin.series()).specgate_buffered_bytes / MIB;
  await sidecar.until('streams to be cut', () => sidecar.logs(CUT)[0], 120_000);
  await waitFor('the rest to fit', async () => (await heldMiB()) <= allowedMiB, 120_000);
  expect(await heldMiB()).toBeGreaterThan(allowedMiB / 2);
  leave();
  await waitFor('an empty budget', async () => (await heldMiB()) === 0);
  expect(sidecar.logs('internal error')).toEqual([]);
}

suite('callers that stop reading a long list', ['swarm'], () => {
  const SERVICE_BYTES = 300_000;

  async function swarmWithLongList(services = 3) {
    const swarm = await startSwarm();
    for (let i = 0; i < services; i++)
      await createService(swarm.api, serviceSpec(unique('web'), { Labels: { pad: 'x'.repeat(SERVICE_BYTES) } }));
    return swarm;
  }

  /** Asks for the list over gRPC, and reads none of it. */
  async function stallGrpc(services: number, callers: number) {
    const [swarm, admin] = [await swarmWithLongList(services), await adminListener()];
    const sidecar = await startSwarmkitSidecar(`unix://${swarm.controlSocket}`, [...SMALL_BUDGET, ...admin.args]);
    const { session } = await rawGrpc(sidecar.url);
    const statuses = [];
    for (let i = 0; i < callers; i++) {
      const call = session.request({
        ':method': 'POST',
        ':path': `${CONTROL}/ListServices`,
        'content-type': 'application/grpc',
      });
      call.on('error', () => {}).on('trailers', (trailers) => statuses.push(trailers['grpc-status']));
      call.end(grpcFrame(Buffer.alloc(0)));
    }
    return { sidecar, admin, statuses, leave: () => session.destroy() };
  }

  test('are cut on the Engine API, while writes stay guarded', async () => {
    const [swarm, admin, crowd] = [await swarmWithLongList(), await adminListener(), new Crowd()];
    const sidecar = await startDockerSidecar(swarm.host, [...SMALL_BUDGET, ...admin.args]);
    await crowd.stall(sidecar.host, 'GET /services HTTP/1.1\r\nHost: lab\r\n\r\n', 150);
    await expectGuards(swarm, sidecar.host);
    await expectCutToFit(sidecar, admin, () => crowd.leave());
  });

  test('are cut on gRPC, and none of them is told that its call succeeded', async () => {
    // This list is too long for the budget to record in the ledger, so all that it holds is in transit.
    const { sidecar, admin, statuses, leave } = await stallGrpc(13, 100);
    await expectCutToFit(sidecar, admin, leave);
    expect(statuses).toEqual([]);
  });

  test('are charged for all of a gRPC list that is being recorded, until they leave', async () => {
    const { admin, leave } = await stallGrpc(3, 1);
    const heldBytes = async () => (await admin.series()).specgate_buffered_bytes;
    await expect.poll(heldBytes, { timeout: 30_000 }).toBeGreaterThan(3 * SERVICE_BYTES);
    leave();
    await waitFor('an empty budget', async () => (await heldBytes()) === 0);
  });

  test('get all of it later, if there was room', async () => {
    const [swarm, admin] = [await swarmWithLongList(), await adminListener()];
    const sidecar = await startDockerSidecar(swarm.host, [...SMALL_BUDGET, ...admin.args]);
    const readers = await new Crowd().stall(sidecar.host, 'GET /services HTTP/1.1\r\nHost: lab\r\n\r\n', 10);
    await waitFor('their bytes to count', async () => (await admin.series()).specgate_buffered_bytes > MIB);
    await new Promise((resolve) => setTimeout(resolve, 2_000));
    for (const { socket } of readers) socket.resume();
    await waitFor('whole lists', () => readers.every(({ received }) => received.endsWith(']\n\r\n0\r\n\r\n')));
    expect(sidecar.logs(CUT)).toEqual([]);
  });
});

const post = (path: string, bytes: number, headers = '') =>
  `POST ${path} HTTP/1.1\r\nHost: lab\r\n${headers}Content-Length: ${bytes}\r\n\r\n${'x'.repeat(bytes)}`;

test.each([
  ['uploads', post('/build', MIB), 400],
  ['upgrades', post('/session', MIB, 'Connection: Upgrade\r\nUpgrade: h2c\r\n'), 400],
  ['HTTP/2 connections', `PRI * HTTP/2.0\r\n${'x'.repeat(MIB)}`, 400],
  ['pipelined bodies', post('/build', 15_000).repeat(12), 150],
])('%s that the upstream does not read are cut', async (_, text, count) => {
  const [upstream, admin, crowd] = [await startRawUpstream({ reads: false }), await adminListener(), new Crowd()];
  const sidecar = await startDockerSidecar(upstream.host, [...SMALL_BUDGET, ...admin.args]);
  await crowd.stall(sidecar.host, text, count);
  await expectCutToFit(sidecar, admin, () => {
    crowd.leave();
    for (const { socket } of upstream.connections) socket.destroy();
  });
});

test('gRPC callers that send half of their metadata are cut', async () => {
  const [admin, crowd] = [await adminListener(), new Crowd()];
  const sidecar = await startSwarmkitSidecar(`unix://${tempDir()}/absent.sock`, [...SMALL_BUDGET, ...admin.args]);
  const [HEADERS, SETTINGS] = [1, 4];
  const greeting = `PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${http2Frame(SETTINGS, 0, 0)}`;
  const idle = await crowd.join(sidecar.url, greeting, 40);
  await crowd.join(sidecar.url, greeting + http2Frame(HEADERS, 0, 1, '\0\x07:method\x04POST'), 40);
  await expectCutToFit(sidecar, admin, () => {
    expect(idle.filter(({ socket }) => socket.readableEnded || socket.destroyed)).toEqual([]);
    crowd.leave();
  });
});

// A real daemon would need gigabytes of its own for so many replies.
test('4,000 callers that stop reading fit under the cap', { timeout: 480_000 }, async () => {
  const service = Buffer.from(JSON.stringify({ ID: 'a', Spec: { Labels: { pad: 'x'.repeat(MIB) } } }));
  const upstream = await startScriptedUpstream((_, response) => response.end(service));
  const [admin, crowd] = [await adminListener(), new Crowd()];
  const sidecar = await startDockerSidecar(upstream.host, [...NO_FOLLOW, ...admin.args], { env: HEAP });
  const check = await capAndWatch(sidecar, admin.url);
  // The scripted upstream refuses connections once 511 wait for it, and those requests would never arrive.
  for (let sent = 500; sent <= 4000; sent += 500) {
    await crowd.stall(sidecar.host, 'GET /services/a HTTP/1.1\r\nHost: lab\r\n\r\n', 500);
    await waitFor('every request', () => upstream.requests.length === sent, 120_000);
  }
  await expectCutToFit(sidecar, admin, () => crowd.leave(), 112);
  await check();
});
