// etcd: the fields are a query string in one key's value.
import { parse } from 'node:querystring';
import type { Spec } from '../guarded-cluster/history.ts';
import { type CheckedDriver, failure } from './client-driver.ts';
import { encode, grpcCall, within } from './protobuf.ts';
import { grpcStatus } from './transport.ts';

const KV = '/etcdserverpb.KV';
const MOD_REVISION = 2;

export const put = (key: string, value: string) => grpcCall(`${KV}/Put`, encode([1, key], [2, value]));

export const etcd: CheckedDriver = {
  front: 'etcd',
  protocol: 'grpc',
  oneValue: true,
  fields: ['a', 'b', 'c', 'd'],
  keepPaths: {},
  sent: ({ body }) => ({ ...parse(within({ body }, 2, 2).text(2)) }) as Spec,
  read: (key) => grpcCall(`${KV}/Range`, encode([1, key])),
  decode(answer) {
    const pair = within(answer, 2);
    const [key, version] = [pair.text(1), pair.int(3)];
    return {
      version,
      spec: { ...parse(pair.text(5)) } as Spec,
      write(spec) {
        const compare = encode([2, MOD_REVISION], [3, key], [6, version]);
        const success = encode([
          2,
          encode(
            [1, key],
            [
              2,
              Object.entries(spec)
                .map((field) => field.join('='))
                .join('&'),
            ],
          ),
        ]);
        return grpcCall(`${KV}/Txn`, encode([1, compare], [2, success]));
      },
    };
  },
  isWrite: ({ path }) => path.endsWith('/Txn'),
  verdict(answer) {
    const { code, text } = grpcStatus(answer);
    if (code !== 0) return failure(text);
    return within(answer).int(2) ? 'applied' : 'conflict';
  },
};
