// Reads the daemon's answer to a write.
import type { Sent } from '../../guard/contract.ts';
import { field, parseUnambiguous } from '../../json/value.ts';
import type { HttpReply } from '../../relay/http/message.ts';

// The pattern is anchored because other errors can quote text that a user chose. Older daemons print the code as a
// number.
const OUT_OF_SEQUENCE = /^(rpc error: code = (Unknown|2) desc = )*update out of sequence$/;
/** The daemon gives these statuses while it validates a write, so they prove that nothing was applied. */
const INVALID = new Set([400, 404, 409, 501]);

export function classify(reply: HttpReply): Sent<HttpReply> {
  if (reply.status >= 200 && reply.status < 300) return { status: 'applied', reply };
  if (reply.status === 500 && OUT_OF_SEQUENCE.test(errorMessage(reply))) return { status: 'stale', reply };
  return { status: INVALID.has(reply.status) ? 'invalid' : 'failed', reply };
}

/** Before API 1.24, errors are plain text. */
export function errorMessage({ body }: HttpReply): string {
  const message = field(parseUnambiguous(body), 'message');
  return typeof message === 'string' ? message : body.toString().trim();
}
