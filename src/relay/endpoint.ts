// Where a listener or an upstream is.
import { resolve } from 'node:path';

export type Endpoint =
  { readonly transport: 'unix'; readonly url: string; readonly path: string } | TcpEndpoint | SshEndpoint;

export interface TcpEndpoint {
  readonly transport: 'tcp';
  readonly url: string;
  readonly host: string;
  readonly port: number;
  readonly tls: boolean;
  /** Where a gateway serves the API, with no slash at its end. It is part of `url`. */
  readonly basePath?: string;
}

export interface SshEndpoint {
  readonly transport: 'ssh';
  readonly url: string;
  readonly user?: string;
  readonly host: string;
  /** Without one, ssh's own configuration decides. */
  readonly port?: number;
  /** A socket on that machine, if not the usual one. */
  readonly socket?: string;
}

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
  if (scheme === 'ssh') return parseSsh(rest);
  const [, name, port = DEFAULT_PORTS[scheme]] = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d+))?\/*$/i.exec(rest) ?? [];
  if (name === undefined || port === undefined) throw new Error(`it must be ${scheme}://HOST:PORT, with no path`);
  if (Number(port) > 65535) throw new Error('its port must be at most 65535');
  const host = name.toLowerCase();
  const url = `${scheme}://${host}:${Number(port)}`;
  return { transport: 'tcp', url, host: host.replace(/^\[|\]$/g, ''), port: Number(port), tls: scheme === 'https' };
}

/** `host:port`, with brackets round an IPv6 address. */
export function authorityOf({ host, port }: TcpEndpoint): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

function parseSsh(rest: string): SshEndpoint {
  const [, user, host, port, path = ''] =
    /^(?:([^\s:/-][^\s:/]*)@)?(\[[\da-f:.]+\]|\w[\w.-]*)(?::(\d{1,5}))?(\/[^?#]*)?$/i.exec(rest) ?? [];
  if (host === undefined) throw new Error('it must be ssh://[USER@]HOST[:PORT][/SOCKET], with no password');
  return {
    transport: 'ssh',
    url: `ssh://${rest.replace(/\/+$/, '')}`,
    user: user && decodeURIComponent(user),
    host: host.replace(/^\[|\]$/g, ''),
    port: port === undefined ? undefined : Number(port),
    socket: decodeURIComponent(path.replace(/\/+$/, '')) || undefined,
  };
}
