// Other ways to spell a gRPC write, and damaged ones.
import { deflateSync, gzipSync } from 'node:zlib';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { grpcFrame } from '../../lab/index.ts';
import { encode } from '../../lab/client-drivers/protobuf.ts';
import type { Random } from '../../lab/random.ts';
import type { Call } from '../../lab/client-drivers/transport.ts';
import { damage, some } from './mutate.ts';

function split(message: Buffer) {
  const fields: Buffer[] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const start = reader.pos;
    reader.skip(reader.tag()[1]);
    fields.push(message.subarray(start, reader.pos));
  }
  return fields;
}

/** The same field with its one-byte tag in more bytes. `high` sets bits that a 32-bit decoder drops. */
const longTag = (field: Buffer, high: number[]) =>
  Buffer.concat([Buffer.of(field[0] | 0x80, ...high), field.subarray(1)]);

/** `intact` is true if the request still asks for the same, to a decoder that accepts it at all. */
export function spellGrpc({ path, body }: Call, random: Random): Call & { intact: boolean } {
  let intact = true;
  const damaging =
    <T>(change: (value: T) => T) =>
    (value: T) => ((intact = false), change(value));
  const insert = (field: Buffer) => (fields: Buffer[]) => fields.toSpliced(random.between(0, fields.length), 0, field);
  const padTag = (high: number[]) => (fields: Buffer[]) => {
    const chosen = random.pick(fields);
    return fields.map((field) => (field === chosen && field[0] < 0x80 ? longTag(field, high) : field));
  };
  const fields = some(
    split(body.subarray(5)),
    [
      random.shuffle,
      padTag([0x00]),
      padTag([0x80, 0x80, 0x00]),
      damaging(padTag([0x80, 0x80, 0x80, 0x80, 0x01])),
      damaging(insert(encode([random.between(50, 5000), random.pick<string | number>([7, 'unknown'])]))),
      // An empty group, and a field number that no message may have.
      damaging(insert(Buffer.from(random.pick(['9b069c06', '0000']), 'hex'))),
      damaging((all) => [encode([1, 'decoy']), ...all]),
      damaging((all) => insert(random.pick(all))(all)),
      damaging((all) => [damage(Buffer.concat(all), random)]),
    ],
    random,
  );
  const message = Buffer.concat(fields);
  const withHeaders = (headers: object) => (call: Call) => ({ ...call, headers: { ...call.headers, ...headers } });
  const compress = (name: string, bytes: Buffer) => (call: Call) =>
    withHeaders({ 'grpc-encoding': name })({ ...call, body: grpcFrame(bytes, 1) });
  const call = some<Call>(
    { method: 'POST', path, body: grpcFrame(message) },
    [
      compress('gzip', gzipSync(message)),
      compress(random.pick(['deflate', 'identity', 'snappy']), deflateSync(message)),
      withHeaders({ 'content-type': `application/grpc${random.pick(['+proto', ';x=y', '+json', '-web'])}` }),
      withHeaders({ 'grpc-timeout': random.pick(['1H', '99999999S', '5x']) }),
      (each) => ({ ...each, method: random.pick(['PUT', 'PATCH']) }),
      (each) => ({
        ...each,
        path: random.pick([path.slice(1), `/${path}`, `${path}/`, `${path}?x`, path.toLowerCase()]),
      }),
      (each) => ({ ...each, path: path.replace(/.$/, (last) => `%${last.charCodeAt(0).toString(16)}`) }),
      damaging((each) => ({ ...each, body: Buffer.concat([each.body, random.pick([each.body, Buffer.of(0)])]) })),
      damaging((each) => ({ ...each, body: damage(each.body, random) })),
    ],
    random,
  );
  return { ...call, intact };
}
