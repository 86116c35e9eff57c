// Raw connections: a client and a scripted upstream, for tests about exact bytes and faults that no real daemon shows.
import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { closeLater, tempDir, waitFor } from './basics.ts';
import { defer } from './cleanup.ts';
import { endpoint } from './http.ts';

export type Wire = ReturnType<typeof wire>;

/** One end of a connection. Text is latin1, so one character is one byte. */
function wire(socket: Socket) {
  const self = {
    socket,
    received: '',
    /** The peer has finished sending. */
    ended: false,
    closed: false,
    write: (text: string) => socket.write(text, 'latin1'),
    /** Half-closes. */
    end: (text = '') => socket.end(text, 'latin1'),
    /** Waits until `text` has arrived, and returns everything so far. */
    async until(text: string) {
      await waitFor(JSON.stringify(text), () => self.received.includes(text) || self.ended || self.closed);
      if (!self.received.includes(text)) throw new Error(`closed before ${JSON.stringify(text)}:\n${self.received}`);
      return self.received;
    },
    /** Waits until the peer has finished, and returns everything. */
    async all() {
      await waitFor('the peer to finish', () => self.ended || self.closed);
      return self.received;
    },
  };
  socket.on('data', (bytes) => (self.received += bytes.toString('latin1')));
  socket.on('end', () => (self.ended = true));
  socket.on('close', () => (self.closed = true));
  socket.on('error', () => {});
  return self;
}

export async function dial(url: string) {
  const { socketPath, host, port } = endpoint(url);
  const socket = connect({ path: socketPath, host, port, allowHalfOpen: true });
  defer(() => socket.destroy());
  await once(socket, 'connect');
  return wire(socket);
}

async function onSocket(server: Server) {
  const socket = join(tempDir(), 'upstream.sock');
  const close = closeLater(server);
  await once(server.listen(socket), 'listening');
  return { socket, host: `unix://${socket}`, close };
}

/** An upstream that says nothing by itself. The test plays its part on each connection. */
export async function startRawUpstream({ reads = true } = {}) {
  const connections: Wire[] = [];
  const server = createServer({ allowHalfOpen: true, pauseOnConnect: !reads }, (socket) =>
    connections.push(wire(socket)),
  );
  return {
    ...(await onSocket(server)),
    connections,
    /** The connection on which `text` arrives. */
    receiving: (text: string) =>
      waitFor(`the upstream to get ${JSON.stringify(text)}`, () =>
        connections.find((each) => each.received.includes(text)),
      ),
  };
}

export type Received = IncomingMessage & { body: string };

/** An HTTP upstream. The script gets each request with its whole body, and `requests` keeps them. */
export async function startScriptedUpstream(script: (request: Received, response: ServerResponse) => unknown) {
  const requests: Received[] = [];
  const server = createHttpServer({ keepAliveTimeout: 0, maxHeaderSize: 2 ** 20 }, (incoming, response) => {
    const play = (body: Buffer) => {
      requests.push(Object.assign(incoming, { body: body.toString() }));
      return script(requests.at(-1), response);
    };
    buffer(incoming).then(play, () => response.destroy());
  });
  return { ...(await onSocket(server)), requests };
}
