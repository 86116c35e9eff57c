// Where a listener or an upstream is.
import { resolve } from 'node:path';

export type Endpoint =
  | { readonly transport: 'unix'; readonly url: string; readonly path: string }
  | {
      readonly transport: 'tcp';
      readonly url: string;
      readonly host: string;
      readonly port: number;
      readonly tls: boolean;
    };

/** sockaddr_un holds 108 bytes on Linux. Node cuts a longer path short, and would bind or dial some other file. */
const MAX_SOCKET_PATH_BYTES = 107;
const DEFAULT_PORTS: Record<string, string> = { http: '80', https: '443' };

/** Throws an Error that says what is wrong. `schemes` are the ones allowed here, such as `unix` and `tcp`. */
export function parseEndpoint(text: string, schemes: readonly string[]): Endpoint {
  const [, spelled = '', rest = ''] = /^([a-z]+):\/\/(.*)$/i.exec(text.trim()) ?? [];
  const scheme = spelled.toLowerCase();
  if (!schemes.includes(scheme))
    throw new Error(`it must start with ${schemes.map((name) => `${name}://`).join(' or ')}`);
  if (scheme === 'unix') {
    if (rest === '') throw new Error('it names no socket');
    const path = resolve(rest);
    if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
      throw new Error(`a socket's path can be at most ${MAX_SOCKET_PATH_BYTES} bytes long`);
    }
    return { transport: 'unix', url: `unix://${path}`, path };
  }
  const [, name, port = DEFAULT_PORTS[scheme]] = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d+))?\/*$/i.exec(rest) ?? [];
  if (name === undefined || port === undefined) throw new Error(`it must be ${scheme}://HOST:PORT, with no path`);
  if (Number(port) > 65535) throw new Error('its port must be at most 65535');
  const host = name.toLowerCase();
  const url = `${scheme}://${host}:${Number(port)}`;
  return { transport: 'tcp', url, host: host.replace(/^\[|\]$/g, ''), port: Number(port), tls: scheme === 'https' };
}
