// How to open a connection to the real API.
import { errorMonitor } from 'node:events';
import { connect, isIP, type NetConnectOpts } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, checkServerIdentity, connect as connectTls, type TLSSocket } from 'node:tls';
import type { Endpoint, SshEndpoint } from './endpoint.ts';
import { KEEP_ALIVE_MS } from './sockets.ts';
import { dialSsh } from './ssh.ts';
import { clientContext, type TlsMaterial } from './tls.ts';

export interface Upstream {
  readonly endpoint: Endpoint;
  /** Present if certificates were given. */
  readonly tls?: () => TlsMaterial;
  /** True if connections use TLS. */
  readonly secure: boolean;
  readonly skipVerify?: boolean;
  /** Requests name the upstream in their Host header, whatever their caller named. */
  readonly ownHost?: boolean;
  /** A new connection, which may be half-closed from either side. */
  dial(options?: DialOptions): Duplex;
}

export interface DialOptions {
  /** Added to the TLS options. `tls` alone does not turn TLS on. */
  readonly tls?: ConnectionOptions;
  /** For an upstream that speaks TLS whatever its address says. */
  readonly forceTls?: boolean;
  readonly localAddress?: string;
}

export interface Verification {
  /** The name that the upstream's certificate must hold, if not its address. */
  readonly serverName?: string;
  readonly skipVerify?: boolean;
}

export interface UpstreamOptions extends Verification {
  /** The command that reaches the upstream from the other machine. */
  readonly overSsh?: (endpoint: SshEndpoint) => readonly string[];
}

export function createUpstream(
  endpoint: Endpoint,
  tls?: () => TlsMaterial,
  { serverName, skipVerify, overSsh }: UpstreamOptions = {},
): Upstream {
  if (endpoint.transport === 'ssh') {
    if (!overSsh) throw new Error('this API cannot be reached over ssh');
    return { endpoint, secure: false, dial: () => dialSsh(endpoint, overSsh(endpoint)) };
  }
  const secure = tls !== undefined || (endpoint.transport === 'tcp' && endpoint.tls);
  const address: NetConnectOpts =
    endpoint.transport === 'unix'
      ? { path: endpoint.path }
      : {
          host: endpoint.host,
          port: endpoint.port,
          noDelay: true,
          keepAlive: true,
          keepAliveInitialDelay: KEEP_ALIVE_MS,
        };
  const name = serverName ?? (endpoint.transport === 'tcp' ? endpoint.host : 'localhost');
  const verification: ConnectionOptions = {
    // TLS cannot ask for an address, though a certificate can hold one.
    servername: isIP(name) ? undefined : name,
    checkServerIdentity: (_host, peer) => checkServerIdentity(name, peer),
    rejectUnauthorized: !skipVerify,
  };
  return {
    endpoint,
    tls,
    secure,
    skipVerify,
    dial(options = {}) {
      const plain = { ...address, localAddress: options.localAddress, allowHalfOpen: true };
      if (!secure && !options.forceTls) return connect(plain);
      const settings = { ...plain, ...verification, ...options.tls };
      // Reading the system's CAs takes a while, and is of no use to a connection that checks no certificate.
      const secureContext = tls || settings.rejectUnauthorized ? clientContext(tls?.()) : undefined;
      const socket = connectTls({ ...settings, secureContext });
      // tls.connect ignores these two among its options.
      return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    },
  };
}

/** The same upstream, which reports a handshake that either side refuses. Otherwise only the caller would hear of it. */
export function reportingRefusedHandshakes(upstream: Upstream, onRefused: (cause: string) => void): Upstream {
  return {
    ...upstream,
    dial(options) {
      const socket = upstream.dial(options);
      // This event leaves the error to the connection's user.
      return socket.once(errorMonitor, ({ code }: NodeJS.ErrnoException) => {
        const { authorizationError } = socket as Partial<TLSSocket>;
        if (code && (code === String(authorizationError) || code.startsWith('ERR_SSL_'))) onRefused(code);
      });
    },
  };
}
