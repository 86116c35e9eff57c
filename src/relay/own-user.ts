// Keeps the machine's other users off a loopback listener, as a socket file's mode would.
import { randomUUID } from 'node:crypto';
import { createServer, type Socket } from 'node:net';
import { findPeerUser, readOr } from './peer-user.ts';

/** How long a refused caller may keep its connection, to send its request and read why. */
const REFUSAL_MS = 1_000;

const REASON =
  "specgate: this listener lends the sidecar's socket, login or certificate, so it serves only the sidecar's own user " +
  'and root. Connect as one of those, or start the sidecar with client certificates or --insecure-listen\n';
const REFUSAL = [
  'HTTP/1.1 403 Forbidden',
  'Content-Type: text/plain',
  `Content-Length: ${REASON.length}`,
  'Connection: close',
  '',
  REASON,
].join('\r\n');

type Accept = (socket: Socket, admitted: boolean) => void;

/** Hands on the connections of this process's user and of root, and refuses any other, also one whose user is not found. */
export function forOwnUser(accept: Accept, onRefused: (cause: string) => void): Accept {
  return (socket, admitted) =>
    void objectionTo(socket).then((cause) => {
      // A caller that ended without a byte has had its `end` event, for which a front would wait for ever.
      if (socket.destroyed || socket.readableEnded) return void socket.destroy();
      if (cause === undefined) return accept(socket, admitted);
      onRefused(cause);
      refuse(socket);
    });
}

/**
 * Lets other sidecars know that this port serves one user. One of that user's that relays to it, such as a `run` before a
 * `serve`, must then do the same, or it would let everyone in under its uid. The sign is a socket with an abstract name,
 * which like a port belongs to the network namespace and ends with its process. Returns the function that removes it.
 */
export function announceOwnUserPort(port: number): () => void {
  const sign = createServer((socket) => socket.destroy());
  // Running out of descriptors fails one accept, and must not end the process.
  sign.on('error', () => undefined);
  // The random part keeps anyone from taking the name first.
  sign.listen(`\0${signOf(port)}${randomUUID()}`).unref();
  return () => void sign.close();
}

export function isOwnUserPort(port: number): boolean {
  return readOr('/proc/net/unix', '').includes(` @${signOf(port)}`);
}

function signOf(port: number): string {
  return `specgate/own-user/${port}/`;
}

async function objectionTo(socket: Socket): Promise<string | undefined> {
  try {
    const uid = await findPeerUser(socket);
    if (uid === undefined) return 'it has closed, or comes from outside this network namespace';
    return uid === 0 || uid === process.geteuid?.() ? undefined : `uid ${uid} is neither the sidecar's user nor root`;
  } catch (error) {
    return `its user cannot be looked up: ${(error as NodeJS.ErrnoException).code}`;
  }
}

/** The request is never parsed. Go's client drops a reply that comes before it has sent one, so this waits for a byte. */
function refuse(socket: Socket): void {
  const timer = setTimeout(() => socket.destroy(), REFUSAL_MS);
  socket.once('close', () => clearTimeout(timer));
  socket.once('data', () => socket.end(REFUSAL));
}
