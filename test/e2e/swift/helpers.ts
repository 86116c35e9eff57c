// Terraform's lock requests, one at a time, and a tap that can delay or answer what a sidecar sends to Swift.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { closeLater, endpoint, freePort, type SwiftClient, startSidecar, swiftLogin } from '../../lab/index.ts';

export const STATE = 'tfstate.tf';
export const LOCK = `${STATE}.lock`;
export const TAKE = { 'If-None-Match': '*', 'X-Delete-After': '600' };

export async function startSwiftSidecar(authUrl: string, args: string[] = [], options = {}, port?: number) {
  const url = `http://127.0.0.1:${port ?? (await freePort())}`;
  const sidecar = await startSidecar(['--swift-listen', url, '--swift-upstream', authUrl, ...args], options);
  return Object.assign(sidecar, { url });
}

export type Run = ReturnType<typeof runOf>;

export function runOf(client: SwiftClient, container: string) {
  const id = randomUUID();
  const body = JSON.stringify({ ID: id, Operation: 'OperationTypeApply', Who: 'ci@runner' });
  const lock = `/${container}/${LOCK}`;
  return {
    id,
    body,
    client,
    take: () => client.send('PUT', lock, body, TAKE),
    renew: () => client.send('PUT', lock, body, { 'X-Delete-After': '600' }),
    read: () => client.newest(lock),
    release: () => client.send('DELETE', lock),
    write: (state: string) => client.send('PUT', `/${container}/${STATE}`, state),
  };
}

/** Logs in at a Swift or a sidecar, as each run of Terraform does. */
export async function newRun(url: string, container: string) {
  return runOf(await swiftLogin(url), container);
}

/** Sends the head of a PUT, and resolves once the server has asked for the body. */
export async function beginPut({ storageUrl, token }: SwiftClient, path: string, length: number, headers = {}) {
  const outgoing = request(storageUrl + path, {
    method: 'PUT',
    agent: false,
    headers: { 'X-Auth-Token': token, Expect: '100-continue', 'Content-Length': length, ...headers },
  });
  const reply = once(outgoing, 'response').then(([incoming]) => incoming.resume() as IncomingMessage);
  await Promise.race([once(outgoing, 'continue'), reply]);
  return { outgoing, reply };
}

/** `before` sees each request's head. It may answer in Swift's place, or return a promise that holds the body back. */
export async function startSwiftTap(
  target: string,
  before: (incoming: IncomingMessage, response: ServerResponse) => unknown = () => {},
) {
  const requests: string[] = [];
  const server = createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    const { method, url: path, headers } = incoming;
    requests.push(`${method} ${path}`);
    const held = before(incoming, response);
    if (response.writableEnded) return;
    const outgoing = request({ ...endpoint(target), method, path, headers, agent: false }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    outgoing.on('error', () => response.destroy()).flushHeaders();
    void Promise.resolve(held).then(() => incoming.pipe(outgoing));
  });
  const port = await freePort();
  closeLater(server);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${port}`;
  return { url, authUrl: `${url}/auth/v1.0`, requests };
}
