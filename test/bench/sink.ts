// An OTLP receiver that only counts spans, so that the benchmark can show that they really were exported.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { closeLater } from '../lab/index.ts';

/** How many messages lie at this path of field numbers. */
function count(bytes: Uint8Array, [field, ...rest]: number[]) {
  let found = 0;
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) {
    const [number, type] = reader.tag();
    if (number !== field) reader.skip(type);
    else found += rest.length > 0 ? count(reader.bytes(), rest) : (reader.skip(type), 1);
  }
  return found;
}

export async function startSink() {
  const sink = { spans: 0, env: {} };
  const server = createServer((request, response) => {
    const parts: Buffer[] = [];
    request.on('data', (part) => parts.push(part));
    request.on('end', () => {
      if (request.url === '/v1/traces') sink.spans += count(Buffer.concat(parts), [1, 2, 2]);
      response.writeHead(200, { 'Content-Type': 'application/x-protobuf' }).end();
    });
  });
  closeLater(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  sink.env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  return sink;
}
