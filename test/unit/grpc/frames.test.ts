import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameScanner, frame } from '../../../src/relay/grpc/frames.ts';
import { statusDetails, statusTrailers, timeoutMs } from '../../../src/relay/grpc/message.ts';

const seeded = { seed: 3, numRuns: 200 };

test('the scanner finds each frame that fits, however the bytes are cut', () => {
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 12 })),
    fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1 }),
    (messages, cuts) => {
      const found: Buffer[] = [];
      const scanner = new FrameScanner(8, (framed) => found.push(framed));
      let rest = Buffer.concat(messages.map(frame));
      for (let i = 0; rest.length > 0; rest = rest.subarray(cuts[i++ % cuts.length]))
        scanner.push(rest.subarray(0, cuts[i % cuts.length]));
      expect(found).toEqual(messages.filter(({ length }) => length <= 8).map(frame));
    },
  );
  fc.assert(property, seeded);
});

test("any text survives as a status's message, in characters that a header allows", () => {
  const property = fc.property(fc.string({ unit: 'binary' }), (details) => {
    const trailers = statusTrailers({ code: 2, details });
    expect(trailers['grpc-message']).toMatch(/^([!-~]([ -~]*[!-~])?)?$/);
    expect(statusDetails(trailers)).toBe(details);
  });
  fc.assert(property, { ...seeded, examples: [[' 100% '], ['%41']] });
});

test.each([
  ['1H', 3_600_000],
  ['2M', 120_000],
  ['3S', 3000],
  ['4m', 4],
  ['5000u', 5],
  ['6000000n', 6],
  ['99999999H', undefined],
  ['5', undefined],
  ['-1S', undefined],
])('a timeout of %s is %s ms', (text, ms) => expect(timeoutMs({ 'grpc-timeout': text })).toBe(ms));
