// The first bytes of an object in the daemon's replies. They say which version it is, without decoding the rest.

export interface Opening {
  readonly id: string;
  readonly version: string;
  readonly updatedAt: string;
}

const OPENING = String.raw`\{"ID":"(\w{1,64})","Version":\{"Index":(\d{1,20})\},"CreatedAt":"[^"]{0,64}","UpdatedAt":"([^"]{1,64})"`;
const OF_OBJECT = new RegExp(`^${OPENING}`);
const OPENING_BYTES = 192;
/**
 * Quotes inside a string are escaped, and no spec holds a list of versioned objects. So this matches only where an
 * element of the reply's own list begins, whatever users have put in their specs.
 */
const OF_ELEMENT = new RegExp(`,${OPENING}`, 'g');

export function openingOf(object: Buffer): Opening | undefined {
  const match = OF_OBJECT.exec(object.toString('latin1', 0, OPENING_BYTES));
  return match ? toOpening(match) : undefined;
}

/**
 * Passes on a chunk of a list, less the elements that `skips` takes. It is offered those that lie whole between two
 * openings, so the rest is still a well-formed list.
 */
export function skippingElements(
  chunk: Buffer,
  skips: (opening: Opening, length: number) => boolean,
  pass: (rest: Buffer) => void,
): void {
  let passedTo = 0;
  let previous: RegExpExecArray | undefined;
  for (const next of chunk.toString('latin1').matchAll(OF_ELEMENT)) {
    if (previous && skips(toOpening(previous), next.index - previous.index)) {
      if (passedTo < previous.index) pass(chunk.subarray(passedTo, previous.index));
      passedTo = next.index;
    }
    previous = next;
  }
  pass(chunk.subarray(passedTo));
}

function toOpening(match: RegExpExecArray): Opening {
  return { id: match[1] as string, version: match[2] as string, updatedAt: match[3] as string };
}
