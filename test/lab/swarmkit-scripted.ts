// A scripted stand-in for control.sock, for what a real daemon cannot be made to do.
import { once } from 'node:events';
import { createSecureServer, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { selfSigned } from '../../src/fronts/swarmkit/self-signed.ts';
import { closeLater, tempDir } from './basics.ts';
import { grpcFrame } from './grpc.ts';

export interface ScriptedCall {
  /** The last part of its path. */
  name: string;
  stream: ServerHttp2Stream;
  headers: IncomingHttpHeaders;
  rawHeaders: string[];
  /** The request, frames and all. */
  body(): Promise<Buffer>;
  /** Sends the headers. */
  open(headers?: object): void;
  /** Sends the trailers, alone if nothing came before. */
  finish(code: number, details?: string, trailers?: object): void;
  /** Sends one message and OK. */
  reply(message: Uint8Array | string): void;
}

export async function scriptedControl(script: (call: ScriptedCall) => unknown) {
  const socket = join(tempDir(), 'scripted.sock');
  const calls: ScriptedCall[] = [];
  const { cert, key } = selfSigned();
  const server = createSecureServer({ cert, key, maxSessionMemory: 1024, settings: { maxHeaderListSize: 2 ** 20 } });
  server.on('stream', (stream: ServerHttp2Stream, headers, _flags, rawHeaders?: string[]) => {
    const grpc = { ':status': 200, 'content-type': 'application/grpc' };
    const respond = (fields: object, options: object) =>
      stream.respond({ ...grpc, ...fields }, Object.assign(options, { sendDate: false }));
    const call: ScriptedCall = {
      name: headers[':path'].split('/').at(-1),
      stream: stream.on('error', () => {}),
      headers,
      rawHeaders,
      body: () => buffer(stream.iterator({ destroyOnReturn: false })),
      open: (fields = {}) => respond(fields, { waitForTrailers: true }),
      finish(code, details = '', extra = {}) {
        const trailers = { 'grpc-status': code, 'grpc-message': encodeURIComponent(details), ...extra };
        if (stream.headersSent) stream.once('wantTrailers', () => stream.sendTrailers(trailers)).end();
        else respond(trailers, { endStream: true });
      },
      reply(message) {
        call.open();
        stream.write(grpcFrame(message));
        call.finish(0);
      },
    };
    calls.push(call);
    // A script may find its caller gone.
    Promise.resolve(script(call)).catch((error) => {
      if (!stream.destroyed) throw error;
    });
  });
  const close = closeLater(server);
  const listen = () => once(server.listen(socket), 'listening');
  await listen();
  return {
    url: `unix://${socket}`,
    server,
    calls,
    close,
    listen,
    named: (name: string) => calls.filter((call) => call.name === name),
  };
}
