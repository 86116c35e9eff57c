// Which Txns are scoped. The bytes are written here by field number, so they owe nothing to the front's codec.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { expect, test } from 'vitest';
import { MAX_OTHER_KEYS, recognise } from '../../../src/fronts/etcd/txn/recognise.ts';

type Field = [number, string | bigint | Field[]];
function encode(fields: Field[]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === 'bigint') writer.tag(number, WireType.Varint).int64(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(Array.isArray(value) ? encode(value) : Buffer.from(value));
  }
  return writer.finish();
}

const KEY = '/größe/a';
const compare = (...extra: Field[]): Field => [1, [[2, 2n], [3, KEY], [6, 7n], ...extra]];
const get = (key: string): Field[] => [[1, [[1, key]]]];
const put = (key: string): Field[] => [[2, [[1, key]]]];
const del = (key: string, end = ''): Field[] => [
  [
    3,
    [
      [1, key],
      [2, end],
    ],
  ],
];
const nested: Field[] = [[4, [[2, put(KEY)]]]];
const others = (count: number) => Array.from({ length: count }, (_, i): Field => [2, put(`other-${i}`)]);
const scoped = (...fields: Field[]) => recognise(encode(fields), ['/a/', '/größe/']);

test('one EQUAL compare on a mod_revision, with a failure branch that reads, is scoped', () => {
  const found = scoped(compare([6, 2n ** 62n + 1n]), [2, get('x')], [2, put(KEY)], [2, del('y')], [3, get(KEY)]);
  expect(found).toMatchObject({ revision: 2n ** 62n + 1n, onlyPut: undefined, others: [{ name: 'success[2]' }] });
  expect(scoped(compare(), [2, put(KEY)]).onlyPut).toBeDefined();
  expect(scoped(compare(), ...others(MAX_OTHER_KEYS))).toBeDefined();
});

const WRITE: Field = [2, put(KEY)];
test.each<[string, ...Field[]]>([
  ['no compare', WRITE],
  ['two compares', compare(), compare(), WRITE],
  ['GREATER', compare([1, 1n]), WRITE],
  ['LESS', compare([1, 2n]), WRITE],
  ['NOT_EQUAL', compare([1, 3n]), WRITE],
  ['the target VERSION', compare([2, 0n]), WRITE],
  ['the target CREATE', compare([2, 1n]), WRITE],
  ['the revision zero', compare([6, 0n]), WRITE],
  ['a negative revision', compare([6, -1n]), WRITE],
  ['a later operand that displaces the revision', compare([4, 1n]), WRITE],
  ['a compare over a range', compare([64, '/größe/z']), WRITE],
  ['a key that only starts like a prefix', compare([3, '/größe']), WRITE],
  ['a put on failure', compare(), WRITE, [3, put('x')]],
  ['a delete on failure', compare(), WRITE, [3, del('x')]],
  ['a Txn on failure', compare(), WRITE, [3, nested]],
  ['a read on failure that a Txn displaces', compare(), WRITE, [3, [...get('x'), ...nested]]],
  ['a read on failure that a put displaces', compare(), WRITE, [3, [...get('x'), ...put('x')]]],
  ['no write', compare(), [2, get(KEY)]],
  ['the deletion of a range', compare(), [2, del(KEY, '/größe/z')]],
  ['a Txn on success', compare(), [2, nested]],
  ['too many other keys', compare(), ...others(MAX_OTHER_KEYS + 1)],
  ['a flood of reads', compare(), WRITE, ...Array<Field>(7000).fill([3, get('x')])],
  ['a field from a later etcd', compare(), WRITE, [9, 1n]],
])('a Txn with %s is not', (_, ...fields) => {
  expect(scoped(...fields)).toBeUndefined();
});

test('a damaged Txn never throws, and never shows its key', () => {
  const whole = encode([compare(), WRITE, [3, get(KEY)]]);
  const damaged = [...whole.keys()].flatMap((at) => [
    whole.subarray(0, at),
    ...[0, 1, 0x7f, 0x80, 0xff].map((byte) => whole.with(at, byte)),
  ]);
  const ids = damaged.flatMap((message) => recognise(message, ['/größe/'])?.id ?? []);
  // Damage to the value leaves a Txn that is still recognised, and damage to its frame does not.
  expect(ids.length).toBeGreaterThan(10);
  expect(ids.length).toBeLessThan(damaged.length);
  expect(ids.filter((id) => !/^\/größe\/#[\da-f]{16}$/.test(id))).toEqual([]);
});
