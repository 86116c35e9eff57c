// A relay in this process, with no front: the test gives it its routes, and plays the upstream.
import { join } from 'node:path';
import { ROOT_CONTEXT } from '@opentelemetry/api';
import { BufferBudget } from '../../../src/relay/buffer-budget.ts';
import { parseEndpoint } from '../../../src/relay/endpoint.ts';
import { HttpClient } from '../../../src/relay/http/client.ts';
import { HttpRelay } from '../../../src/relay/http/relay.ts';
import type { Route } from '../../../src/relay/http/route.ts';
import { listen } from '../../../src/relay/listener.ts';
import { createUpstream } from '../../../src/relay/upstream.ts';
import { tempDir } from '../../lab/basics.ts';
import { defer } from '../../lab/cleanup.ts';
import { dial, startRawUpstream } from '../../lab/wire.ts';

export const LIMITS = { maxBodyBytes: 1024, readTimeoutMs: 60_000 };

export const head = (...lines: string[]) => `${lines.join('\r\n')}\r\n\r\n`;
export const upstreamAt = (url: string) => createUpstream(parseEndpoint(url, ['unix']));

/** Keeps what the relay reports as internal errors, and traces nothing. */
export function recordingObserver() {
  const errors: unknown[] = [];
  const span = { context: ROOT_CONTEXT, end() {}, endWith() {}, inject: (sent) => sent };
  const observer: any = { server: () => span, client: () => span, internalError: (error) => errors.push(error) };
  return { observer, errors };
}

export async function listenFor(relay: { accept: HttpRelay['accept'] }, tls?) {
  const endpoint = parseEndpoint(`unix://${join(tempDir(), 'relay.sock')}`, ['unix']);
  const accept = (socket, admitted) => relay.accept(socket, admitted);
  const listener = await listen({ endpoint, tls, alpn: ['h2'], maxConnections: 100, accept });
  defer(() => {
    listener.close();
    listener.destroyConnections();
  });
  return listener.url;
}

export async function startRelay(route: () => Route) {
  const upstream = await startRawUpstream();
  const { observer, errors } = recordingObserver();
  const error = ({ status, message }) => ({ status, headers: [], body: Buffer.from(`${message}.`) });
  const client = new HttpClient(upstreamAt(upstream.host), observer);
  const budget = new BufferBudget(1024);
  const relay = new HttpRelay({ api: { route, error }, client, observer, limits: LIMITS, budget });
  const url = await listenFor(relay);
  /** A new connection that has sent the head of a request. */
  async function ask(line: string, ...headers: string[]) {
    const caller = await dial(url);
    caller.write(head(`${line} HTTP/1.1`, 'Host: lab', ...headers));
    return caller;
  }
  return { relay, upstream, errors, ask };
}
