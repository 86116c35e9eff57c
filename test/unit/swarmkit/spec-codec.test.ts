// Specs are generated from proto/ and encoded by protobufjs, which shares no code with the product's codec.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { KINDS } from '../../../src/fronts/swarmkit/kinds.ts';
import { holdBase } from '../../../src/fronts/shared/swarm/objects.ts';
import { Bases, PLAIN } from '../../../src/fronts/swarmkit/bases.ts';
import { UpdateRequest } from '../../../src/fronts/swarmkit/request.ts';
import { changedPaths } from '../../../src/spec/compare.ts';
import { Ledger } from '../../../src/guard/ledger.ts';
import { GrpcError } from '../../../src/relay/grpc/message.ts';
import { field, labels, updateRequest } from '../../lab/swarmkit-store.ts';
import { grpcMethods } from '../../lab/grpc.ts';
import { anyMessage, withoutZeros } from './arbitrary.ts';

const seeded = { seed: 3, numRuns: 60 };
const treeOf = (...spec: Buffer[]) => new UpdateRequest(KINDS.service, updateRequest(1, ...spec), 100).spec();

describe.each(Object.values(KINDS))('a $name', (kind) => {
  const { requestSerialize, requestDeserialize } = grpcMethods('swarmkit')[`Update${kind.title}`];
  const requests = anyMessage(`Update${kind.title}Request`).map((request) => ({
    spec: {},
    ...request,
    version: { index: '1' },
  }));

  test('comes back from its tree with every value, and with the new version', () => {
    const property = fc.property(requests, (sent) => {
      const bytes = requestSerialize(sent);
      const request = new UpdateRequest(kind, bytes, 100);
      expect(request.spec()).toBeDefined();
      const version = '18446744073709551615';
      const rewritten = requestDeserialize(request.rewrite(version, request.spec()));
      expect(withoutZeros(rewritten)).toEqual(
        withoutZeros({ ...requestDeserialize(bytes), version: { index: version } }),
      );
    });
    fc.assert(property, seeded);
  });

  test('that is mangled is refused with a status, or read without a crash', () => {
    const property = fc.property(
      requests,
      fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 }),
      (sent, flips) => {
        const bytes = Buffer.from(requestSerialize(sent));
        for (const [at, value] of flips) bytes[at % bytes.length] = value;
        try {
          const request = new UpdateRequest(kind, bytes, 100);
          expect(new UpdateRequest(kind, request.rewrite('7', request.spec()), 100)).toMatchObject({
            id: request.id,
            version: '7',
          });
        } catch (error) {
          if (!(error instanceof GrpcError)) throw error;
        }
      },
    );
    fc.assert(property, seeded);
  });
});

test('the order of a map and an explicit zero are no change', () => {
  const [one, other] = [
    treeOf(labels({ a: '1', b: '' }), field(3)),
    treeOf(field(3, field(1, 0)), labels({ b: '', a: '1' })),
  ];
  expect(one).toMatchObject({ annotations: { labels: { a: '1', b: '' } } });
  expect(changedPaths(one, other, KINDS.service.shape)).toEqual([]);
});

test('a label named by a number may come after others, as Go sends it', () => {
  const spec = field(1, field(2, field(1, 'b'), field(2, 'x')), field(2, field(1, '1'), field(2, 'y')));
  expect(treeOf(spec)).toMatchObject({ annotations: { labels: { b: 'x', 1: 'y' } } });
});

test('a ratio that is not a number equals itself, and is not zero', () => {
  const spec = field(6, Buffer.from('2d0000c07f', 'hex'));
  const request = new UpdateRequest(KINDS.service, updateRequest(1, spec), 100);
  expect(request.rewrite('1', request.spec())).toEqual(updateRequest(1, spec));
  expect(changedPaths(treeOf(spec), treeOf(spec), KINDS.service.shape)).toEqual([]);
  expect(changedPaths(treeOf(spec), treeOf(field(6)), KINDS.service.shape)).toEqual(['update.max_failure_ratio']);
});

test('a spec is decoded up to 20,000 fields, and no further', () => {
  const mounts = (count: number) => field(2, field(1, Buffer.alloc(2 * count, field(8))));
  expect(treeOf(mounts(19_998))).toBeDefined();
  expect(treeOf(mounts(19_999))).toBeUndefined();
});

test.each([
  ['a label with no value', labels({}), labels({ a: '' }), 'annotations.labels.a'],
  ['a label named __proto__', labels({}), labels({ ['__proto__']: 'x' }), 'annotations.labels.__proto__'],
  ['an init that is off, not unset', field(2, field(1)), field(2, field(1, field(23))), 'task.runtime.container.init'],
  ['a user named 0', field(2, field(1)), field(2, field(1, field(7, '0'))), 'task.runtime.container.user'],
])('%s is a change', (_what, before, after, path) => {
  expect(changedPaths(treeOf(before), treeOf(after), KINDS.service.shape)).toEqual([path]);
});

test.each([
  ['a block given in two parts', [labels({ a: '1' }), labels({ b: '2' })]],
  ['text that is not UTF-8', [field(1, field(1, Buffer.of(0xff)))]],
  ['a stray end of group', [Buffer.of(0x7c), labels({ a: '1' })]],
])('a spec with %s is not merged', (_what, parts) => expect(treeOf(...parts)).toBeUndefined());

test('the ledger keeps no payload and no CA key from a watch, and has what a read would show', () => {
  const object = (spec: Buffer[]) => [field(1, 'id'), field(2, field(1, field(1, 5))), field(3, ...spec)];
  const [watched, read] = [new Ledger(1e6), new Ledger(1e6)];
  const entryIn = (ledger, kind) => holdBase(ledger, { kind: kind.name, id: 'id' }, '5', [PLAIN]).entry();
  const cases = [
    [KINDS.secret, 6, field(2, 'planted'), Buffer.of()],
    [KINDS.config, 9, field(2, 'planted'), field(2, 'planted')],
    [KINDS.cluster, 5, field(6, field(3, 'planted'), field(4, 'planted')), field(6)],
  ] as const;
  for (const [kind, watchField, hidden, shown] of cases) {
    const rootCa = field(4, field(1, 'planted'));
    new Bases(watched).recordEvents(
      field(1, field(2, field(watchField, ...object([labels({ a: 'kept' }), hidden]), rootCa))),
    );
    new Bases(read).record(kind, PLAIN, 'read', field(1, ...object([labels({ a: 'kept' }), shown])));
    const entry = entryIn(watched, kind);
    const text = Object.values(entry)
      .map((part) => Buffer.from(part as string, 'base64').toString())
      .join();
    expect([text.includes('kept'), text.includes('planted')]).toEqual([true, false]);
    expect(entry).toEqual(entryIn(read, kind));
  }
});
