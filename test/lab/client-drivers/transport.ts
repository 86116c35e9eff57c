// One request and its whole answer, over HTTP/1 or gRPC, on connections that are kept.
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import { type ClientHttp2Session, connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { defer, endpoint } from '../index.ts';

/** `grpcs` is gRPC in TLS with no check of the certificate, as SwarmKit's own client dials its socket. */
export type Protocol = 'http' | 'grpc' | 'grpcs';

export interface Call {
  method: string;
  path: string;
  headers?: Record<string, any>;
  body?: Buffer;
}

export interface Answer {
  status: number;
  headers: Record<string, any>;
  body: Buffer;
  trailers?: Record<string, any>;
}

/** Rejects if no whole answer comes. */
export type Transport = (call: Call, timeoutMs: number) => Promise<Answer>;

export function transport(protocol: Protocol, url: string): Transport {
  return protocol === 'http' ? overHttp(url) : overGrpc(url, protocol === 'grpcs');
}

/** node:stream/consumers goes through a Blob, which costs more than the request. */
export async function whole(stream: NodeJS.ReadableStream) {
  const chunks: Buffer[] = [];
  await once(
    stream.on('data', (chunk) => chunks.push(chunk)),
    'end',
  );
  return Buffer.concat(chunks);
}

function overHttp(url: string): Transport {
  // Nomad allows one address 100 connections.
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 16 });
  defer(() => agent.destroy());
  return async ({ method, path, headers, body }, timeoutMs) => {
    const outgoing = request({ ...endpoint(url), agent, method, path, headers });
    const timer = setTimeout(() => outgoing.destroy(new Error('no answer in time')), timeoutMs);
    try {
      const [reply] = (await once(outgoing.on('error', () => {}).end(body), 'response')) as [IncomingMessage];
      return { status: reply.statusCode, headers: reply.headers, body: await whole(reply) };
    } finally {
      clearTimeout(timer);
    }
  };
}

export function grpcSession(url: string, tls: boolean) {
  const { socketPath: path, host, port } = endpoint(url);
  const address = { path, host, port, noDelay: true };
  const socket = tls ? connectTls({ ...address, rejectUnauthorized: false, ALPNProtocols: ['h2'] }) : connect(address);
  // A session with unsent data would outlive its peer.
  const createConnection = () => socket.once('end', () => socket.destroy());
  return connectHttp2(`${tls ? 'https' : 'http'}://localhost`, { createConnection, maxSessionMemory: 4096 }).on(
    'error',
    () => {},
  );
}

function overGrpc(url: string, tls: boolean): Transport {
  let session: ClientHttp2Session;
  defer(() => session?.destroy());
  return ({ method, path, headers, body }, timeoutMs) =>
    new Promise((resolve, reject) => {
      if (!session || session.closed || session.destroyed) session = grpcSession(url, tls);
      const grpc = { 'content-type': 'application/grpc', te: 'trailers' };
      const stream = session.request({ ...grpc, ...headers, ':method': method, ':path': path });
      const timer = setTimeout(() => stream.destroy(), timeoutMs);
      const chunks: Buffer[] = [];
      let head: Answer['headers'];
      let trailers: Answer['trailers'];
      stream.on('response', (received) => (head = received)).on('trailers', (received) => (trailers = received));
      stream.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', () => {});
      const settle = () => {
        clearTimeout(timer);
        if (!head || (head[':status'] === 200 && !(trailers ?? head)['grpc-status'])) reject(new Error('no status'));
        else resolve({ status: head[':status'], headers: head, trailers, body: Buffer.concat(chunks) });
        stream.close();
      };
      stream.on('end', settle).on('close', settle).end(body);
    });
}

/** The status of a gRPC answer. */
export function grpcStatus({ headers, trailers = headers }: Answer) {
  return { code: Number(trailers['grpc-status']), text: decodeURIComponent(trailers['grpc-message'] ?? '') };
}
