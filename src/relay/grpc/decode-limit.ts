// Bounds the work of decoding a caller's message. Two bytes of protobuf can become an object of a few hundred.
import type { BinaryReader } from '@bufbuild/protobuf/wire';

/** A field is a tag and, unless it is a number, a length. So this is 20,000 fields, where real writes have hundreds. */
const MAX_VARINTS = 40_000;

/** The same reader, which now throws if the message has too many fields, at whatever depth. */
export function limitFields(reader: BinaryReader): BinaryReader {
  // Generated codecs read each tag through this, and have no other hook.
  const read = reader.uint32.bind(reader);
  let left = MAX_VARINTS;
  reader.uint32 = () => {
    if (--left < 0) throw new RangeError('the message has too many fields');
    return read();
  };
  return reader;
}
