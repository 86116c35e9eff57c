// A body's check must not depend on where the network cuts it, and a wrong body must never come out whole.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CheckedBody, readPayload } from '../../../src/fronts/s3/payload.ts';
import { SEEDED } from '../../lab/seeded.ts';

const chunks = fc.array(
  fc.uint8Array({ minLength: 1, maxLength: 40 }).map((bytes) => Buffer.from(bytes)),
  { minLength: 1 },
);
const pieceSize = fc.integer({ min: 1, max: 64 });

function framed(parts: Buffer[], checksumOf: Buffer) {
  const checksum = createHash('sha256').update(checksumOf).digest('base64');
  const text = parts.map((part) => `${part.length.toString(16)}\r\n${part.toString('latin1')}\r\n`).join('');
  return Buffer.from(`${text}0\r\nx-amz-checksum-sha256:${checksum}\r\n\r\n`, 'latin1');
}

async function decode(body: Buffer, length: number, size: number) {
  const headers = {
    'x-amz-content-sha256': 'STREAMING-UNSIGNED-PAYLOAD-TRAILER',
    'x-amz-decoded-content-length': String(length),
    'x-amz-trailer': 'x-amz-checksum-sha256',
  };
  const pieces = Array.from({ length: Math.ceil(body.length / size) }, (_, i) =>
    body.subarray(i * size, (i + 1) * size),
  );
  const output: Buffer[] = [];
  const checked = new CheckedBody(readPayload(Object.entries(headers).flat())).on('data', (data) => output.push(data));
  const error = await pipeline(Readable.from(pieces), checked).catch((thrown) => thrown);
  return { error, output: Buffer.concat(output) };
}

test('an aws-chunked body decodes to its data, however it is cut', () =>
  fc.assert(
    fc.asyncProperty(chunks, pieceSize, async (parts, size) => {
      const data = Buffer.concat(parts);
      expect(await decode(framed(parts, data), data.length, size)).toEqual({ error: undefined, output: data });
    }),
    SEEDED,
  ));

test('a body with a wrong checksum, or longer than it says, is refused before its declared length has passed', () =>
  fc.assert(
    fc.asyncProperty(chunks, pieceSize, fc.nat(), async (parts, size, pick) => {
      const data = Buffer.concat(parts);
      const declared = 1 + (pick % data.length);
      const { error, output } = await decode(framed(parts, Buffer.alloc(0)), declared, size);
      expect(error).toMatchObject({ status: 400 });
      expect(output.length).toBeLessThan(declared);
    }),
    SEEDED,
  ));
