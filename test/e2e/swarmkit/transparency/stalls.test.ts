// A TLS peer that goes away while the sidecar still owes it answers. Node 20 and 24 do not notice that by themselves.
import { once } from 'node:events';
import type { Http2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import {
  api,
  CONTROL,
  freePort,
  rawGrpc,
  type ScriptedCall,
  type SwarmkitSidecar,
  startSwarmkitSidecar,
  waitFor,
} from '../../../lab/index.ts';
import { GET, startStore } from '../../../lab/swarmkit-store.ts';

let store: Awaited<ReturnType<typeof startStore>>;
let sidecar: SwarmkitSidecar;
let admin: ReturnType<typeof api>;
/** The upstream's end of the connection that the sidecar made last. */
let latest: Socket;

beforeAll(async () => {
  store = await startStore();
  store.server.on('secureConnection', (socket) => (latest = socket));
  admin = api(`http://127.0.0.1:${await freePort()}`);
  sidecar = await startSwarmkitSidecar(store.url, ['--follow', 'off', '--admin-listen', admin.url]);
});

/** The sidecar finds the pings before the end of the connection, and fails to write their answers. */
async function vanish(session: Http2Session, socket: Socket) {
  sidecar.child.kill('SIGSTOP');
  for (let i = 0; i < 5; i++) {
    const { bytesWritten } = socket;
    session.ping(() => {});
    await waitFor('the ping to leave', () => socket.bytesWritten > bytesWritten);
  }
  await once(socket.destroy(), 'close');
  sidecar.child.kill('SIGCONT');
}

async function openStream() {
  const [caller, count] = [await rawGrpc(sidecar.url), store.calls.length];
  const { result } = caller.open('/any.Service/Stream');
  return { caller, result, call: await waitFor('the call', () => store.calls[count]) };
}

test("a caller's streams are reset upstream", async () => {
  const { caller, call } = await openStream();
  await vanish(caller.session, caller.socket);
  await waitFor('the reset', () => call.stream.closed);
});

test("an upstream's streams get UNAVAILABLE, and the next call gets a new connection", async () => {
  const { caller, call, result } = await openStream();
  await vanish(call.stream.session, latest);
  expect((await result).code).toBe(14);
  expect((await caller.send(`${CONTROL}/GetService`, GET)).code).toBe(0);
});

test("the sidecar's own calls get a new connection", async () => {
  let session: Http2Session;
  store.server.once('session', (opened) => (session = opened));
  expect((await admin.get('/readyz')).status).toBe(200);
  await vanish(session, latest);
  await waitFor('readiness', async () => (await admin.get('/readyz')).status === 200);
});

test('a caller that only stops reading its socket is kept', async () => {
  const caller = await rawGrpc(sidecar.url);
  await new Promise((resolve) => caller.session.settings({ initialWindowSize: 2 ** 24 }, resolve));
  caller.session.setLocalWindowSize(2 ** 24);
  // Node's client has no public way to stop reading.
  const { _handle: handle } = caller.socket as any;
  const arrived = new Promise<ScriptedCall>((resolve) => (store.intercept = (call) => (resolve(call), true)));
  const { stream, result } = caller.open('/any.Service/Large');
  stream.end(GET);
  const call = await arrived;
  await new Promise((resolve) => caller.session.ping(resolve));
  await nextTurn();
  handle.readStop();
  call.reply(Buffer.alloc(8e6));
  // Nothing is to happen, so this outlasts the two checks that would close the connection.
  await sleep(2500);
  expect(stream.closed).toBe(false);
  handle.readStart();
  expect(await result).toMatchObject({ code: 0, body: { length: 8e6 + 5 } });
});
