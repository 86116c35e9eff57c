import { once } from 'node:events';
import http2 from 'node:http2';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GrpcClient } from '../../../src/relay/grpc/client.ts';
import { Status } from '../../../src/relay/grpc/message.ts';
import { createUpstream } from '../../../src/relay/upstream.ts';
import { closeLater, defer, tempDir } from '../../lab/index.ts';

test("a call that waits for the connection outlasts another caller's hang-up", async () => {
  const path = join(tempDir(), 'upstream.sock');
  const listener = createServer({ pauseOnConnect: true });
  closeLater(listener);
  await once(listener.listen(path), 'listening');
  const client = new GrpcClient(createUpstream({ transport: 'unix', path, url: `unix://${path}` }), undefined);
  defer(() => client.close());

  const hangUp = new AbortController();
  const [left, stayed] = [hangUp.signal, undefined].map((signal) => client.call('a/B', new Uint8Array(), { signal }));
  const [socket] = await once(listener, 'connection');
  defer(() => socket.destroy());
  hangUp.abort();
  expect((await left).code).toBe(Status.CANCELLED);

  const reply = { 'content-type': 'application/grpc', 'grpc-status': '0' };
  const server = http2.createServer().on('stream', (stream) => stream.resume().respond(reply, { endStream: true }));
  closeLater(server);
  await once(server.listen(`${path}2`), 'listening');
  const behind = connect(`${path}2`);
  defer(() => behind.destroy());
  socket.pipe(behind).pipe(socket);
  expect(await stayed).toMatchObject({ code: Status.OK });
});
