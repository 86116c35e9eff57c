// The load generator's HTTP/1 connection. It shares two cores with what it measures, so it does as little as it can.
import { once } from 'node:events';
import { connect } from 'node:net';
import { defer, endpoint } from '../lab/index.ts';

export type Connection = Awaited<ReturnType<typeof openConnection>>;

export function dial(url: string) {
  const { socketPath, host, port } = endpoint(url);
  const socket = socketPath ? connect(socketPath) : connect({ host, port, noDelay: true });
  defer(() => socket.destroy());
  return socket;
}

export function requestText(method: string, path: string, body = '', headers = '') {
  const length = `Content-Length: ${Buffer.byteLength(body)}\r\n`;
  const framing = method === 'GET' ? '' : `Content-Type: application/json\r\n${length}`;
  return `${method} ${path} HTTP/1.1\r\nHost: bench\r\n${headers}${framing}\r\n${body}`;
}

export async function openConnection(url: string) {
  const socket = dial(url);
  await once(socket, 'connect');
  let waiting: { resolve: (reply: { status: number; parts: Buffer[] }) => void; reject: (error: Error) => void };
  let [status, chunked, owed, parts] = [0, false, 0, [] as Buffer[]];
  let unread: Buffer | undefined;

  socket.on('error', () => {}).on('close', () => waiting?.reject(new Error(`${url} closed the connection`)));
  socket.on('data', (fresh: Buffer) => {
    const data = unread ? Buffer.concat([unread, fresh]) : fresh;
    unread = undefined;
    for (let at = 0; ; ) {
      if (owed > 0) {
        const part = data.subarray(at, at + owed);
        parts.push(part);
        [at, owed] = [at + part.length, owed - part.length];
        if (owed > 0) return;
      }
      if (status !== 0 && !chunked) break;
      // The next piece of framing: the head, or a chunk's size, which after the first follows a line end.
      const end = status === 0 ? data.indexOf('\r\n\r\n', at) : data.indexOf('\r\n', at + 1);
      const text = data.toString('latin1', at, Math.max(at, end));
      const last = status !== 0 && Number.parseInt(text, 16) === 0;
      if (end < 0 || (last && data.length < end + 4)) return void (unread = data.subarray(at));
      if (last) break;
      if (status === 0) {
        [status, chunked, at] = [Number(text.slice(9, 12)), /transfer-encoding: chunked/i.test(text), end + 4];
        owed = Number(/content-length: (\d+)/i.exec(text)?.[1] ?? 0);
      } else {
        [owed, at] = [Number.parseInt(text, 16), end + 2];
      }
    }
    waiting.resolve({ status, parts });
    [status, parts] = [0, []];
  });

  const send = (text: string) =>
    new Promise<{ status: number; parts: Buffer[] }>((resolve, reject) => {
      waiting = { resolve, reject };
      socket.write(text, socket.destroyed ? reject : undefined);
    });
  // A connection that stays silent from its start is closed as a slow sender while the others warm up.
  await send(requestText('GET', '/v1/status/leader'));
  return {
    send,
    async text(method: string, path: string, body?: string) {
      const reply = await send(requestText(method, path, body));
      return { status: reply.status, text: Buffer.concat(reply.parts).toString() };
    },
  };
}
