// Protobuf by field number, so that the traffic shares no codec with the product.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { grpcFrame, message } from '../index.ts';
import type { Answer, Call } from './transport.ts';

export function encode(...fields: [number: number, value: number | string | Uint8Array][]) {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.tag(number, WireType.Varint).uint64(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value));
  }
  return Buffer.from(writer.finish());
}

export const grpcCall = (path: string, payload: Uint8Array): Call => ({
  method: 'POST',
  path,
  body: grpcFrame(payload),
});

/** The message at a path of field numbers in an answer or a call. */
export function within({ body }: Pick<Answer, 'body'>, ...path: number[]) {
  return path.reduce((outer, number) => message(outer.first(number)), message(body.subarray(5)));
}
