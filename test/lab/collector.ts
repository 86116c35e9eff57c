// An OTLP receiver in this process, over HTTP or gRPC. It decodes protobuf by field number, unlike the exporter.
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { createServer as createHttp2Server, createSecureServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { closeLater } from './basics.ts';

export type Span = ReturnType<typeof decodeSpans>[number];

/** One protobuf message, read without a schema. */
export function message(bytes: Uint8Array = new Uint8Array()) {
  const reader = new BinaryReader(bytes);
  const fields = new Map<number, Buffer[]>();
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    const value = type === WireType.LengthDelimited ? reader.bytes() : reader.skip(type);
    fields.set(number, [...(fields.get(number) ?? []), Buffer.from(value)]);
  }
  const first = (number: number) => fields.get(number)?.[0];
  return {
    first,
    text: (number: number, encoding: BufferEncoding = 'utf8') => first(number)?.toString(encoding) ?? '',
    int: (number: number) => (first(number) ? Number(new BinaryReader(first(number)).int64()) : 0),
    all: (number: number): Buffer[] => fields.get(number) ?? [],
  };
}

function anyValue(bytes?: Uint8Array) {
  const value = message(bytes);
  if (value.first(2)) return value.int(2) === 1;
  if (value.first(3)) return value.int(3);
  if (value.first(4)) return value.first(4).readDoubleLE();
  if (value.first(5)) return message(value.first(5)).all(1).map(anyValue);
  return value.text(1);
}

export function attributes(pairs: Buffer[]): Record<string, any> {
  return Object.fromEntries(pairs.map(message).map((pair) => [pair.text(1), anyValue(pair.first(2))]));
}

function decodeSpans(request: Uint8Array) {
  return message(request)
    .all(1)
    .map(message)
    .flatMap((batch) =>
      batch
        .all(2)
        .flatMap((scope) => message(scope).all(2))
        .map(message)
        .map((span) => ({
          traceId: span.text(1, 'hex'),
          spanId: span.text(2, 'hex'),
          traceState: span.text(3),
          /** Empty for a root. */
          parentSpanId: span.text(4, 'hex'),
          name: span.text(5),
          kind: ['unspecified', 'internal', 'server', 'client', 'producer', 'consumer'][span.int(6)],
          startNs: span.first(7).readBigUInt64LE(),
          endNs: span.first(8).readBigUInt64LE(),
          attributes: attributes(span.all(9)),
          events: span
            .all(11)
            .map(message)
            .map((event) => ({ name: event.text(2), attributes: attributes(event.all(3)) })),
          links: span
            .all(13)
            .map(message)
            .map((link) => ({
              traceId: link.text(1, 'hex'),
              spanId: link.text(2, 'hex'),
              attributes: attributes(link.all(4)),
            })),
          status: {
            code: ['unset', 'ok', 'error'][message(span.first(15)).int(3)],
            message: message(span.first(15)).text(2),
          },
          resource: attributes(message(batch.first(1)).all(1)),
        })),
    );
}

/** Each metric's name, with the resource that it came from. */
function decodeMetrics(request: Uint8Array) {
  return message(request)
    .all(1)
    .map(message)
    .flatMap((batch) =>
      batch
        .all(2)
        .flatMap((scope) => message(scope).all(2))
        .map((metric) => ({ name: message(metric).text(1), resource: attributes(message(batch.first(1)).all(1)) })),
    );
}

function decodeLogs(request: Uint8Array) {
  return message(request)
    .all(1)
    .flatMap((batch) => message(batch).all(2))
    .flatMap((scope) => message(scope).all(2))
    .map(message)
    .map((record) => ({
      severity: record.text(3),
      body: anyValue(record.first(5)),
      attributes: attributes(record.all(6)),
      traceId: record.text(9, 'hex'),
      spanId: record.text(10, 'hex'),
    }));
}

export type Collector = Awaited<ReturnType<typeof startCollector>>;

/** `tls` holds the options of a TLS server. */
export async function startCollector({ grpc = false, tls = undefined as object, port = 0 } = {}) {
  const spans: Span[] = [];
  const metrics: ReturnType<typeof decodeMetrics> = [];
  const logs: ReturnType<typeof decodeLogs> = [];
  const requests: { path: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const receive = (request, response) => {
    const accept = (sent: Buffer) => {
      const { url: path, headers } = request;
      const zipped = grpc ? sent[0] === 1 : headers['content-encoding'] === 'gzip';
      const payload = sent.subarray(grpc ? 5 : 0);
      const body = zipped ? gunzipSync(payload) : payload;
      requests.push({ path, headers, body });
      if (headers['content-type'] === 'application/json') return response.end('{}');
      if (/logs$|LogsService/.test(path)) logs.push(...decodeLogs(body));
      if (/traces$|TraceService/.test(path)) spans.push(...decodeSpans(body));
      if (/metrics$|MetricsService/.test(path)) metrics.push(...decodeMetrics(body));
      response.writeHead(200, { 'Content-Type': grpc ? 'application/grpc' : 'application/x-protobuf' });
      if (grpc) response.addTrailers({ 'grpc-status': '0' });
      response.end(Buffer.alloc(grpc ? 5 : 0));
    };
    buffer(request).then(accept, () => response.destroy());
  };
  const secure = () => createSecureServer({ ...tls, allowHTTP1: !grpc }, receive);
  const server = tls ? secure() : grpc ? createHttp2Server(receive) : createServer(receive);
  const close = closeLater(server);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    /** Makes a sidecar export here, promptly. */
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: url,
      OTEL_BSP_SCHEDULE_DELAY: '50',
      ...(grpc && { OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }),
    },
    spans,
    metrics,
    logs,
    requests,
    children: (parent: Span) => spans.filter((span) => span.parentSpanId === parent.spanId),
    close,
  };
}
