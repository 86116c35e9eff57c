// Ends a TLS connection that Node has lost track of. When the peer goes away just before two writes of an HTTP/2
// session, the first fails unreported and the second never completes. The session reads nothing while it writes, so it
// never learns of the end: every stream on it hangs, and so does every new one.
// This reads the private `_handle` of the socket.
//
// Needed on: 20, 22 and 24.
// Test: test/e2e/swarmkit/transparency/stalls.test.ts. test/unit/relay/tls.test.ts shows that Node still stalls.
// Can go: when `engines` starts at 26.
import type { Duplex } from 'node:stream';

const CHECK_MS = 1_000;

/** Node shows this state nowhere else. A ping would, but Go's servers hang up on clients that send many. */
interface TlsHandle {
  readonly writeQueueSize: number;
  readonly _parent?: { readonly writeQueueSize: number; readonly bytesWritten: number };
}

export function closeWhenStalled(socket: Duplex): void {
  if (!('encrypted' in socket)) return;
  let stalledAt: number | undefined;
  const timer = setInterval(() => {
    const tls = (socket as { _handle?: TlsHandle })._handle;
    // TLS holds bytes that it has not handed on. With a peer that is merely slow, they wait in the socket below.
    const holdsBytes = Boolean(tls?.writeQueueSize) && tls?._parent?.writeQueueSize === 0;
    const written = holdsBytes ? tls?._parent?.bytesWritten : undefined;
    if (written && written === stalledAt) socket.destroy();
    stalledAt = written;
  }, CHECK_MS).unref();
  socket.once('close', () => clearInterval(timer));
}
