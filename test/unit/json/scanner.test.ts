import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonScanner, nestingDepth } from '../../../src/json/scanner.ts';
import { holds } from '../../lab/seeded.ts';

function scan(text, chunkBytes, maxBytes = Infinity) {
  const found = [];
  const scanner = new JsonScanner(maxBytes, (bytes) => found.push(bytes.toString()));
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += chunkBytes) scanner.push(bytes.subarray(at, at + chunkBytes));
  return found;
}

test('the elements of a list come out whole, wherever the chunks are cut', () => {
  const awkward = fc.string({ unit: fc.constantFrom('"', '\\', '{', '}', '[', ']', 'é', 'a') });
  const objects = fc.array(fc.dictionary(awkward, fc.oneof(awkward, fc.jsonValue())));
  return holds(
    fc.property(objects, fc.integer({ min: 1, max: 50 }), (list, chunkBytes) => {
      expect(scan(JSON.stringify(list), chunkBytes)).toEqual(list.map((object) => JSON.stringify(object)));
    }),
  );
});

test('an object past the limit is passed over, and the next is found', () => {
  expect(scan(`[{"a":"${'x'.repeat(100)}"},{"b":1}]`, 7, 50)).toEqual(['{"b":1}']);
});

test('depth counts brackets outside strings', () => {
  expect(nestingDepth(Buffer.from('{"a":[{"b":"[[[[{{{{"}],"c":{}}'))).toBe(3);
});
