// Thousands of callers on bare connections, which cost the test far less than a client each.
import { dial, waitFor, type Wire } from '../../lab/index.ts';
import type { Call } from '../../lab/client-drivers/transport.ts';

export function httpHead({ method, path, headers, body }: Call, length = body.length) {
  const lines = Object.entries({ host: 'lab', ...headers, 'content-length': length }).map((pair) => pair.join(': '));
  return `${method} ${path} HTTP/1.1\r\n${lines.join('\r\n')}\r\n\r\n`;
}

export const httpRequest = (call: Call) => httpHead(call) + call.body.toString('latin1');

export function http2Frame(type: number, flags: number, stream: number, payload = '') {
  const head = Buffer.from([0, 0, 0, type, flags, 0, 0, 0, stream]);
  head.writeUIntBE(payload.length, 0, 3);
  return head.toString('latin1') + payload;
}

/** Opens an HTTP/2 connection, and sends a call's headers and its first bytes. */
export function grpcStart({ path, body }: Call) {
  const [DATA, HEADERS, SETTINGS, END_HEADERS] = [0, 1, 4, 4];
  const fields = { ':method': 'POST', ':scheme': 'http', ':authority': 'lab', ':path': path };
  const literal = (text: string) => String.fromCharCode(text.length) + text;
  const block = Object.entries({ ...fields, 'content-type': 'application/grpc' })
    .map(([name, value]) => `\0${literal(name)}${literal(value)}`)
    .join('');
  return [
    'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n',
    http2Frame(SETTINGS, 0, 0),
    http2Frame(HEADERS, END_HEADERS, 1, block),
    http2Frame(DATA, 0, 1, body.toString('latin1', 0, 8)),
  ].join('');
}

export class Crowd {
  readonly #wires: Wire[] = [];

  /** Opens connections that each send this text. */
  async join(url: string, text: string, count = 1, { reads = true } = {}) {
    const joined: Wire[] = [];
    while (joined.length < count) {
      const some = await Promise.all(Array.from({ length: Math.min(64, count - joined.length) }, () => dial(url)));
      if (!reads) for (const { socket } of some) socket.pause();
      for (const wire of some) wire.write(text);
      joined.push(...some);
    }
    this.#wires.push(...joined);
    return joined;
  }

  /** The same, for connections that then read nothing. */
  stall(url: string, text: string, count: number) {
    return this.join(url, text, count, { reads: false });
  }

  /** Waits until one of them has been refused for this cause. */
  static refusal(wires: Wire[], cause: string) {
    return waitFor(`a refusal for ${cause}`, () => wires.find(({ received }) => received.includes(cause)), 120_000);
  }

  leave() {
    for (const { socket } of this.#wires) socket.destroy();
  }
}
