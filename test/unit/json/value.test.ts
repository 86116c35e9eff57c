import fc from 'fast-check';
import { expect, test } from 'vitest';
import { equal, field, parseJson, parseUnambiguous, stringifyJson } from '../../../src/json/value.ts';
import { holds } from '../../lab/seeded.ts';

test('integers past 2^53 keep every digit, and digits inside strings stay text', () => {
  const text = '{"a":9007199254740993,"b":[-9223372036854775808,9007199254740991],"c":": 12345678901234567890 \\" 1"}';
  expect(parseJson(text)).toEqual({
    a: 9007199254740993n,
    b: [-9223372036854775808n, 9007199254740991],
    c: ': 12345678901234567890 " 1',
  });
  expect(stringifyJson(parseJson(text))).toBe(text);
  expect(equal(parseJson('9007199254740993'), parseJson('9007199254740992'))).toBe(false);
});

test('a long run of digits in a fraction or an exponent is no integer', () => {
  const text = '[0.12345678901234567890,12345678901234567890.5,12345678901234567890e2,1e-00000000000000000002]';
  expect(parseJson(text)).toEqual(JSON.parse(text));
  expect(parseJson(' -12345678901234567890 ')).toBe(-12345678901234567890n);
  expect(stringifyJson(parseJson('{"__proto__":12345678901234567890}'))).toBe('{"__proto__":12345678901234567890}');
});

test('any JSON beside any 64-bit integer survives a round trip', () =>
  holds(
    fc.property(fc.json(), fc.bigInt({ min: -(2n ** 63n), max: 2n ** 64n - 1n }), (json, integer) => {
      const text = `[${JSON.stringify(JSON.parse(json))},${integer}]`;
      expect(stringifyJson(parseJson(text))).toBe(text);
    }),
  ));

test('keys that mean something to JavaScript are ordinary keys', () => {
  const text = '{"__proto__":"a","constructor":"b","toJSON":"c","n":12345678901234567890}';
  expect(stringifyJson(parseJson(text))).toBe(text);
  expect(equal(parseJson('{"__proto__":"a"}'), parseJson('{}'))).toBe(false);
  expect(equal(parseJson('{}'), parseJson('{"constructor":"a"}'))).toBe(false);
});

test('field names match as Go folds them', () => {
  expect(field({ LABELſ: { a: 1 } }, 'Labels', 'a')).toBe(1);
  expect(field({ 'Tas\u212a': 2 }, 'Task')).toBe(2);
  expect(field({}, 'constructor')).toBeUndefined();
});

test.each([
  ['a repeated name', '{"Labels":{"a":"1"},"Labels":{"b":"2"}}'],
  ['a repeated name, spelled with an escape', '{"a":{"x":1,"\\u0078":2}}'],
  ['trailing text', '{"a":1} x'],
  ['a list', '[]'],
  ['bytes that are not UTF-8', Buffer.from([0x7b, 0x22, 0xff, 0x22, 0x3a, 0x31, 0x7d])],
])('a body with %s is not one to rewrite', (_name, body) => {
  expect(parseUnambiguous(Buffer.from(body))).toBeUndefined();
});

test('a colon inside a string is not taken for a name', () => {
  expect(parseUnambiguous(Buffer.from('{"a" : ["\\":", ":"], "b":{"a":":"}}'))).toEqual({
    a: ['":', ':'],
    b: { a: ':' },
  });
});
