// Takes a connection away from Node's HTTP server after an ordinary request. Docker's attach and exec turn into raw
// streams without an Upgrade header, and Node lets go of a connection only for requests that have one. This removes the
// server's own listeners, one of them by its position.
//
// Needed on: every version.
// Test: "an attach with no Upgrade header" in test/e2e/docker/transparency/upgrades.test.ts.
// Can go: when node:http can hand over the connection of any request, as Go's Hijacker does.
import type { Socket } from 'node:net';

/** The server's listener, which is the last one, would treat the end of input as the end of the exchange. */
export function hideEndFromServer(socket: Socket): void {
  const listener = socket.listeners('end').at(-1);
  if (listener) socket.off('end', listener as () => void);
}

/** Leaves the socket paused. The parser reads below the stream, and stops when anyone listens for `data`. */
export function detachParser(socket: Socket): void {
  const listener = (): void => undefined;
  socket.removeAllListeners('data').on('data', listener).off('data', listener).pause();
}
