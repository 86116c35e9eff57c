// Three switches of Node's HTTP server that work but are not documented.
//
// Needed on: every version.
// Test: each function names its own.
// Can go: each one when `createServer` has an option for it.
import type { Server, ServerResponse } from 'node:http';

/**
 * Without this, a client that half-closes after its request loses the reply.
 * Test: "still gets its reply after the client half-closes" in test/e2e/docker/transparency/streams.test.ts.
 */
export function allowHalfOpen(server: Server): void {
  Object.assign(server, { httpAllowHalfOpen: true });
}

/**
 * Node starts to enforce `headersTimeout` when a server listens, and ours are handed their connections instead.
 * Test: "an idle connection all go on" in test/e2e/docker/transparency/streams.test.ts, for its 408.
 */
export function enforceTimeouts(server: Server): void {
  server.emit('listening');
}

/**
 * Node would send chunks to an HTTP/1.0 client that names them in a TE header. Go never does.
 * Test: "generated requests and replies" in test/robustness/input/pass-through.test.ts.
 */
export function neverChunk(response: ServerResponse): void {
  response.useChunkedEncodingByDefault = false;
}
