// The listening side of a tap, for HTTP/1 and for gRPC.
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import * as http2 from 'node:http2';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { endpoint, must, program, tempDir } from '../index.ts';
import { type Answer, type Call, grpcSession, type Protocol, whole } from '../client-drivers/transport.ts';

export interface Exchange {
  call: Call;
  /** Whether the sidecar has stopped waiting. */
  abandoned(): boolean;
  reply(answer: Answer): void;
  /** Ends the exchange with no reply. */
  cut(): void;
}

export async function tapServer(protocol: Protocol, upstream: string, handle: (exchange: Exchange) => unknown) {
  if (protocol === 'http') return httpServer(upstream, handle);
  const server = protocol === 'grpc' ? http2.createServer() : http2.createSecureServer(await certificate());
  return server.on('stream', (stream: http2.ServerHttp2Stream, all: http2.IncomingHttpHeaders) => {
    const { ':method': method, ':path': path, ':scheme': _, ...headers } = all;
    if (path.endsWith('/Watch')) return relayWatch(stream, all, grpcSession(upstream, protocol === 'grpcs'));
    const abandoned = () => stream.closed || stream.destroyed;
    const reply = ({ headers, body, trailers }: Answer) => {
      stream.respond(headers, { endStream: !trailers, waitForTrailers: Boolean(trailers) });
      if (trailers) stream.on('wantTrailers', () => stream.sendTrailers(trailers)).end(body);
    };
    // The one code that promises nothing about the call. REFUSED_STREAM would say that it was not processed.
    const cut = () => stream.close(http2.constants.NGHTTP2_INTERNAL_ERROR);
    whole(stream.on('error', () => {})).then(
      (body) => handle({ call: { method, path, headers, body }, abandoned, reply, cut }),
      () => {},
    );
  });
}

/** The follower's stream never ends, so it cannot be held whole like other answers. */
function relayWatch(stream: http2.ServerHttp2Stream, headers: object, session: http2.ClientHttp2Session) {
  const watch = session.request({ ...headers });
  const end = () => {
    stream.close(http2.constants.NGHTTP2_INTERNAL_ERROR);
    session.destroy();
  };
  for (const side of [stream, watch]) side.on('error', end).on('close', end);
  stream.pipe(watch).on('response', (head) => {
    if (stream.closed || stream.destroyed) return;
    stream.respond(head);
    watch.on('end', end).pipe(stream, { end: false });
  });
}

function httpServer(upstream: string, handle: (exchange: Exchange) => unknown) {
  return createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const cut = () => void response.destroy();
    if (path.startsWith('/events')) {
      const outgoing = request({ ...endpoint(upstream), path, agent: false }, (events) => {
        response.writeHead(events.statusCode).flushHeaders();
        pipeline(events, response, () => {});
      });
      return void outgoing.on('error', cut).end();
    }
    const reply = (answer: Answer) => response.writeHead(answer.status, answer.headers).end(answer.body);
    whole(incoming).then(
      (body) =>
        handle({ call: { method, path, headers, body }, abandoned: () => incoming.socket.destroyed, reply, cut }),
      cut,
    );
  });
}

async function certificate() {
  const cwd = tempDir();
  const args = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tap -keyout key -out cert';
  await must(program('openssl'), args.split(' '), { cwd });
  return { key: readFileSync(join(cwd, 'key')), cert: readFileSync(join(cwd, 'cert')) };
}
