// A network link to a server: as far away as a test wants it, and with a count of what crosses it.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { closeLater } from './basics.ts';
import { endpoint } from './http.ts';

export type Link = Awaited<ReturnType<typeof startLink>>;

/** A new connection costs a round trip, as TCP's handshake does. */
export async function startLink(target: string, roundTripMs = 0) {
  const link = {
    port: 0,
    /** From the server. */
    bytes: 0,
    requests: [] as { method: string; url: string; atMs: number }[],
    connections: 0,
    mostConnections: 0,
  };
  const carry = (from: Socket, to: Socket, notBeforeMs: number) => {
    let last: Promise<unknown> = Promise.resolve();
    const later = (deliver: () => unknown) => {
      const dueMs = Math.max(performance.now(), notBeforeMs) + roundTripMs / 2;
      last = last.then(() => dueMs > performance.now() && sleep(dueMs - performance.now())).then(deliver);
    };
    from.on('data', (bytes) => later(() => to.write(bytes)));
    from.on('end', () => later(() => to.end()));
    from.on('error', () => {}).on('close', () => later(() => to.destroySoon()));
  };
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const { socketPath, host, port } = endpoint(target);
    const far = connect({ path: socketPath, host, port, allowHalfOpen: true, noDelay: true });
    link.mostConnections = Math.max(link.mostConnections, ++link.connections);
    near.on('close', () => link.connections--);
    near.on('data', (bytes) => {
      const [, method, url] = /^([A-Z]+) (\/\S*) HTTP\/1\.1\r/.exec(bytes.toString('latin1')) ?? [];
      if (method) link.requests.push({ method, url, atMs: performance.now() });
    });
    far.on('data', (bytes) => (link.bytes += bytes.length));
    carry(near, far, performance.now() + roundTripMs);
    carry(far, near, 0);
  });
  closeLater(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  link.port = (server.address() as AddressInfo).port;
  return link;
}

export const longestUrl = ({ requests }: Link) => Math.max(...requests.map(({ url }) => url.length));

export function printRequests(requests: Link['requests'], sinceMs: number) {
  for (const { method, url, atMs } of requests)
    console.log(Math.round(atMs - sinceMs), method, decodeURIComponent(url).slice(0, 100));
}
