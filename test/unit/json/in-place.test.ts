import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pick, replace, slices, text } from '../../../src/json/in-place.ts';
import { holds } from '../../lab/seeded.ts';

const objects = fc.dictionary(fc.constantFrom('a', 'b', 'c"', '}\\'), fc.jsonValue({ maxDepth: 3 }));
const spacing = fc.constantFrom('', ' ', '\t');

test('each member is found whole, however the text is spaced and whatever follows it', () =>
  holds(
    fc.property(objects, spacing, fc.string(), (object, space, junk) => {
      const json = JSON.stringify(object, null, space);
      const found = [...slices(Buffer.from(json + junk), Object.keys(object))];
      const members = found.map(({ name, bytes }) => [name, JSON.parse(bytes.toString())]);
      expect(Object.fromEntries(members)).toEqual(JSON.parse(json));
    }),
  ));

test('a replacement changes that member and no other', () =>
  holds(
    fc.property(objects, spacing, (rest, space) => {
      const json = Buffer.from(JSON.stringify({ z: 1, ...rest, Y: 2 }, null, space));
      const { y, z } = pick(json, 'y', 'z');
      expect(replace(json, [y, '"y"'], [z, '[]']).toString()).toBe(
        JSON.stringify({ z: [], ...rest, Y: 'y' }, null, space),
      );
    }),
  ));

test('text that is cut short or is no JSON ends the search without an error', () =>
  holds(
    fc.property(fc.string({ unit: fc.constantFrom(...'{}[]",:\\a '.split('')) }), (junk) => {
      expect(typeof text(pick(Buffer.from(`{"a":${junk}`), 'a').a)).toBe('string');
    }),
  ));
