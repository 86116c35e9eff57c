// What stands between a CLI and its cluster in some networks: a forward proxy, or a gateway that serves it below a path.
import { once } from 'node:events';
import { createServer, request, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { closeLater } from '../../lab/index.ts';

/** Go uses no proxy for loopback. It does for 0.0.0.0, which on Linux leads to the same server. */
export const notLoopback = (url: string) => url.replace('127.0.0.1', '0.0.0.0');

async function listen(server: Server) {
  server.keepAliveTimeout = 0;
  const close = closeLater(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}

function relay(incoming, response, options) {
  const outgoing = request({ method: incoming.method, ...options }, (reply) => {
    response.writeHead(reply.statusCode, reply.rawHeaders).flushHeaders();
    reply.pipe(response);
  });
  incoming.pipe(outgoing.on('error', () => response.destroy()));
}

function join(client: Socket, server: Socket) {
  client.on('error', () => server.destroy()).pipe(server);
  server.on('error', () => client.destroy()).pipe(client);
}

/** It alone can reach `behind.test`. Like Squid, it makes Host from the URL. `tls` makes it an https:// proxy. */
export async function startProxy(login?: string, tls?: object) {
  const seen: string[] = [];
  const admits = ({ method, url, headers }) => {
    seen.push(`${method} ${url}`);
    return headers['proxy-authorization'] === (login && `Basic ${btoa(login)}`);
  };
  const place = ({ hostname, port }: URL) => ({
    host: hostname.replace('behind.test', '127.0.0.1'),
    port: Number(port),
  });
  const server = tls ? createSecureServer(tls) : createServer();
  server.on('request', (incoming, response) => {
    if (!admits(incoming)) return response.writeHead(407).end();
    if (!URL.canParse(incoming.url)) return response.writeHead(400).end();
    const url = new URL(incoming.url);
    const { 'proxy-authorization': _login, ...headers } = incoming.headers;
    relay(incoming, response, {
      ...place(url),
      path: url.pathname + url.search,
      headers: { ...headers, host: url.host },
    });
  });
  server.on('connect', (incoming, client: Socket) => {
    if (!admits(incoming)) return client.end('HTTP/1.1 407 No\r\n\r\n');
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    join(client, connect({ ...place(new URL(`tcp://${incoming.url}`)), allowHalfOpen: true }));
  });
  const { address, close } = await listen(server);
  const userinfo = login ? `${login.replace('@', '%40')}@` : '';
  /** `take` returns the requests since its last call. */
  return { address, url: `${tls ? 'https' : 'http'}://${userinfo}${address}`, close, take: () => seen.splice(0) };
}

/** Serves a Docker socket below `prefix`, and nothing elsewhere. Returns its tcp:// address. */
export async function startGateway(socketPath: string, prefix: string) {
  const inner = ({ url }) => (url.startsWith(`${prefix}/`) ? url.slice(prefix.length) : undefined);
  const server = createServer((incoming, response) => {
    if (!inner(incoming)) return response.writeHead(404).end();
    relay(incoming, response, { socketPath, path: inner(incoming), headers: incoming.headers });
  });
  server.on('upgrade', (incoming, client: Socket, early) => {
    if (!inner(incoming)) return client.destroy();
    const daemon = connect({ path: socketPath, allowHalfOpen: true });
    const lines = Object.entries(incoming.headers).map(([name, value]) => `${name}: ${String(value)}\r\n`);
    daemon.write(`${incoming.method} ${inner(incoming)} HTTP/1.1\r\n${lines.join('')}\r\n`);
    daemon.write(early);
    join(client, daemon);
  });
  return `tcp://${(await listen(server)).address}`;
}
