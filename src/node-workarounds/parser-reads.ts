// Tells of each read by the HTTP server's parser. The parser reads below the stream, so nothing public shows headers that
// are still arriving, and a listener for `data` would move every read of the connection into JavaScript.
//
// Needed on: every version.
// Test: test/e2e/limits/transparency/headers.test.ts.
// Can go: when node:http can limit the header bytes of all of its connections together.
import type { Socket } from 'node:net';

interface Parser {
  readonly constructor: { readonly kOnExecute: number };
  /** The names and values so far of a request that has many. */
  readonly _headers: readonly string[];
  [callback: number]: (...args: unknown[]) => unknown;
}

/** For a socket that the server has just been given. `listener` gets the number of names and values parsed so far. */
export function afterEachParse(socket: Socket, listener: (strings: number) => void): void {
  const { parser } = socket as Socket & { parser: Parser };
  const { kOnExecute } = parser.constructor;
  const own = parser[kOnExecute];
  parser[kOnExecute] = (...args) => {
    own?.(...args);
    listener(parser['_headers'].length);
  };
}
