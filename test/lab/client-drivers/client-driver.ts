// What the traffic needs to know of one API.
import type { Spec, Verdict } from '../guarded-cluster/history.ts';
import type { Answer, Call, Protocol } from './transport.ts';

/** An object as one read showed it. */
export interface Seen {
  version: number;
  ordinal?: number;
  spec: Spec;
  /** The conditional write of this spec, in place of the one that was read. */
  write(spec: Spec, form?: Form): Call;
  /** The conditional write of the field `count` alone, where the API has one. */
  scale?(id: string): Call;
}

/** A client posts back what it read, or sends a file that leaves the defaults out. */
export type Form = 'stored' | 'file';

export interface ClientDriver {
  front: string;
  protocol: Protocol;
  /** The fields are all in one value, so `merge` can do no more than `spec`. */
  oneValue?: boolean;
  read(object: string): Call;
  /** Throws unless the answer shows the object. */
  decode(answer: Answer): Seen;
  /** Moves the version and keeps the spec. By default, that is a write of the same spec. */
  touch?(object: string): Call;
  isWrite(call: Call): boolean;
  verdict(answer: Answer): Verdict;
  /** The locks by which sidecars take turns, where the upstream keeps them. */
  locks?: {
    nameFor(object: string): string;
    recognise(call: Call): { name: string; action: string } | undefined;
  };
}

/** A client of the runs under faults, whose histories are checked. */
export interface CheckedDriver extends ClientDriver {
  /** The fields that clients write. */
  fields: string[];
  /** The `Specgate-Keep` path of each field that a client can keep. */
  keepPaths: Record<string, string>;
  /** The fields in a write's body. */
  sent(call: Call): Spec;
}

/** The part that a tap needs, which a state lock's client has too. */
export type TappedApi = Pick<ClientDriver, 'front' | 'protocol' | 'isWrite' | 'verdict' | 'locks'>;

/** For an answer that is neither success nor conflict. The sidecar's claim to have sent nothing is held against it. */
export const failure = (text: string): Verdict =>
  /was not sent|cannot reach the up/.test(text) ? 'unsent' : 'unknown';

export function jsonCall(method: string, path: string, body: unknown): Call {
  return { method, path, headers: { 'content-type': 'application/json' }, body: Buffer.from(JSON.stringify(body)) };
}

export function httpVerdict({ status, body }: Answer, conflict: string): Verdict {
  if (status === 200) return 'applied';
  return body.includes(conflict) ? 'conflict' : failure(body.toString());
}
