// A sidecar between a raw client and a raw upstream, both played by the test.
import { beforeAll } from 'vitest';
import { dial, startDockerSidecar, startRawUpstream, unique } from '../../../lab/index.ts';
import { NO_FOLLOW } from '../../../lab/docker-writes.ts';

export const head = (...lines: string[]) => `${lines.join('\r\n')}\r\n\r\n`;
export const chunk = (text: string) => `${text.length.toString(16)}\r\n${text}\r\n`;
export const LAST_CHUNK = '0\r\n\r\n';
export const CHUNKED = 'Transfer-Encoding: chunked';
export const UPGRADE = ['Connection: Upgrade', 'Upgrade: tcp'];
export const SWITCHED = head('HTTP/1.1 101 UPGRADED', ...UPGRADE);
export const EVERY_BYTE = String.fromCharCode(...Array(256).keys());

/** Everything after the first blank line. */
export const bodyOf = (message: string) => message.slice(message.indexOf('\r\n\r\n') + 4);

export async function startRaw(env = {}) {
  const upstream = await startRawUpstream();
  const sidecar = await startDockerSidecar(upstream.host, NO_FOLLOW, { env });

  /** Sends a request's head and `rest` on a new connection, and returns both ends of the exchange. */
  async function open(line: string, headers: string[] = [], rest = '') {
    const mark = `Host: ${unique('docker')}.`;
    const client = await dial(sidecar.host);
    const sent = head(`${line} HTTP/1.1`, mark, ...headers);
    client.write(sent + rest);
    const server = await upstream.receiving(mark);
    // A pooled connection also holds earlier exchanges.
    server.received = server.received.slice(server.received.lastIndexOf(`${line} HTTP/1.1\r\n${mark}`));
    await server.until('\r\n\r\n');
    return { client, server, sent };
  }
  return { upstream, sidecar, open };
}

export function useRaw() {
  const raw = {} as Awaited<ReturnType<typeof startRaw>>;
  beforeAll(async () => {
    Object.assign(raw, await startRaw());
  });
  return raw;
}
