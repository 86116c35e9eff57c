// gRPC clients that share no codec with the product: one that loads proto/, and one that writes raw frames.
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect as connectHttp2, type OutgoingHttpHeaders } from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import { connect as connectTls } from 'node:tls';
import { type ChannelCredentials, Client, credentials, Metadata } from '@grpc/grpc-js';
import { loadSync, type MethodDefinition } from '@grpc/proto-loader';
import { defer } from './cleanup.ts';
import { endpoint } from './http.ts';
import { ROOT } from './programs.ts';

export interface GrpcResult {
  code: number;
  details: string;
  /** Fields have their names in the .proto file, and 64-bit numbers are strings. */
  message: any;
  headers: Record<string, any>;
  trailers: Record<string, any>;
}

export type GrpcTestClient = ReturnType<typeof grpcClient>;

/** TLS that takes any certificate, as SwarmKit's own clients do on a socket. */
export const ANY_CERTIFICATE = credentials.createSsl(null, null, null, { rejectUnauthorized: false });

const loaded = new Map<string, Record<string, MethodDefinition<any, any>>>();

/** The methods in one folder of proto/, by their bare names, such as `GetService`. */
export function grpcMethods(api: string) {
  if (!loaded.has(api)) {
    const files = readdirSync(join(ROOT, 'proto', api)).map((file) => `${api}/${file}`);
    const all = loadSync(files, { includeDirs: [join(ROOT, 'proto')], keepCase: true, longs: String, enums: String });
    const services = Object.values(all).filter((definition) => !('format' in definition));
    loaded.set(api, Object.assign({}, ...services));
  }
  return loaded.get(api);
}

function toMetadata(pairs: Record<string, string | Buffer>) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(pairs)) metadata.add(name, value);
  return metadata;
}

/** `api` is a folder of proto/, and `url` is unix://, tcp://, http:// or https://. Plaintext unless told otherwise. */
export function grpcClient(
  api: string,
  url: string,
  security: ChannelCredentials = credentials.createInsecure(),
  options = {},
) {
  const methods = grpcMethods(api);
  const client = new Client(url.replace(/^(tcp|https?):\/\//, ''), security, {
    'grpc.max_receive_message_length': -1,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_retries': 0,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.initial_reconnect_backoff_ms': 50,
    'grpc.max_reconnect_backoff_ms': 200,
    ...options,
  });
  defer(() => client.close());

  /** Starts a call with one request. Its replies gather in `messages`, and `result` resolves with its status. */
  function stream(name: string, request: object = {}, metadata = {}, callOptions = {}) {
    const { path, requestSerialize, responseDeserialize } = methods[name];
    const sent = toMetadata(metadata);
    const call = client.makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      sent,
      callOptions,
    );
    const messages: any[] = [];
    let headers = {};
    call.on('metadata', (received) => (headers = received.getMap()));
    call.on('data', (message) => messages.push(message)).on('error', () => {});
    const result = new Promise<GrpcResult>((resolve) =>
      call.on('status', ({ code, details, metadata: trailers }) => {
        while (call.read() !== null);
        resolve({ code, details, message: messages.at(-1), headers, trailers: trailers.getMap() });
      }),
    );
    return { messages, result, cancel: () => call.cancel() };
  }

  /** Resolves to any status. */
  const call = (...args: Parameters<typeof stream>) => stream(...args).result;

  /** As call(), but fails unless the status is OK, and returns the message. */
  async function ok(...args: Parameters<typeof stream>) {
    const { code, details, message } = await call(...args);
    if (code !== 0) throw new Error(`${args[0]}: code ${code}: ${details}`);
    return message;
  }

  return { url, client, methods, call, ok, stream };
}

export function grpcFrame(message: Uint8Array | string, flag = 0) {
  const framed = Buffer.concat([Buffer.from([flag, 0, 0, 0, 0]), Buffer.from(message)]);
  framed.writeUInt32BE(framed.length - 5, 1);
  return framed;
}

/** One HTTP/2 connection, for what a gRPC library would hide or refuse to send. */
export async function rawGrpc(url: string, { tls = true } = {}) {
  const { socketPath: path, host, port } = endpoint(url);
  const socket = tls
    ? connectTls({ path, host, port, ALPNProtocols: ['h2'], rejectUnauthorized: false })
    : connect({ path, host, port });
  const session = connectHttp2('http://lab', { createConnection: () => socket, maxSendHeaderBlockLength: 2 ** 21 });
  defer(() => session.destroy());
  await once(session, 'connect');
  session.on('error', () => {});

  /** Starts a call, whose request the test writes to `stream`. `headers` and `trailers` are flat lists. */
  function open(method: string, metadata: OutgoingHttpHeaders = {}) {
    const base = { ':method': 'POST', ':path': method, 'content-type': 'application/grpc', te: 'trailers' };
    const stream = session.request({ ...base, ...metadata });
    const chunks: Buffer[] = [];
    const seen = { headers: [] as string[], trailers: [] as string[], ending: {} as Record<string, any> };
    stream.on('response', (ending, _flags, headers?: string[]) => Object.assign(seen, { headers, ending }));
    stream.on('trailers', (ending, _flags, trailers?: string[]) => Object.assign(seen, { trailers, ending }));
    stream.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
    const body = () => Buffer.concat(chunks);
    const result = new Promise((resolve) => stream.on('close', resolve)).then(() => ({
      ...seen,
      body: body(),
      code: Number(seen.ending['grpc-status']),
      details: decodeURIComponent(seen.ending['grpc-message'] ?? ''),
      reset: stream.rstCode,
    }));
    return { stream, body, result };
  }

  function send(method: string, body: Buffer, metadata: OutgoingHttpHeaders = {}) {
    const { stream, result } = open(method, metadata);
    stream.end(body);
    return result;
  }

  return { socket, session, open, send };
}
