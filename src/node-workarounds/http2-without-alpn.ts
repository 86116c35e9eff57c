// Lets the HTTP/2 server take a TLS client that negotiated no protocol, or another one, and then sent the HTTP/2
// preface. Go serves such a client. Node turns it away by the socket's `alpnProtocol`, which this overwrites.
//
// Needed on: every version.
// Test: "a TLS client that names no protocol" in test/unit/relay/tls.test.ts.
// Can go: when node:http2 can be told that a connection is known to speak HTTP/2.
import type { Socket } from 'node:net';

export function markAsHttp2(socket: Socket): void {
  if ('alpnProtocol' in socket) socket.alpnProtocol = 'h2';
}
