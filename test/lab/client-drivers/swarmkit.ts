// SwarmKit's Control API: the same services and labels as on the Engine API.
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { message } from '../index.ts';
import { type ClientDriver, failure } from './client-driver.ts';
import { encode, grpcCall, within } from './protobuf.ts';
import { grpcStatus } from './transport.ts';

const CONTROL = '/docker.swarmkit.v1.Control';

export const swarmkit: ClientDriver = {
  front: 'swarmkit',
  protocol: 'grpcs',
  read: (id) => grpcCall(`${CONTROL}/GetService`, encode([1, id])),
  decode(answer) {
    const service = within(answer, 1);
    const version = within(answer, 1, 2, 1).int(1);
    const annotations = within(answer, 1, 3, 1);
    // The annotations are the spec's first field.
    const reader = new BinaryReader(service.first(3));
    reader.skip(reader.tag()[1]);
    const rest = service.first(3).subarray(reader.pos);
    const labels = annotations.all(2).map(message);
    return {
      version,
      spec: Object.fromEntries(labels.map((label) => [label.text(1), label.text(2)])),
      write(spec) {
        const entries = Object.entries(spec).map(([key, value]) => encode([2, encode([1, key], [2, value])]));
        const own = encode([1, Buffer.concat([encode([1, annotations.text(1)]), ...entries])]);
        const request = encode([1, service.text(1)], [2, encode([1, version])], [3, Buffer.concat([own, rest])]);
        return grpcCall(`${CONTROL}/UpdateService`, request);
      },
    };
  },
  isWrite: ({ path }) => path.endsWith('/UpdateService'),
  verdict(answer) {
    const { code, text } = grpcStatus(answer);
    if (code === 0) return 'applied';
    return text.endsWith('update out of sequence') ? 'conflict' : failure(text);
  },
};
