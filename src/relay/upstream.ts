// How to open a connection to the real API.
import { connect, isIP, type NetConnectOpts } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import type { Endpoint } from './endpoint.ts';
import { KEEP_ALIVE_MS } from './sockets.ts';
import type { TlsMaterial } from './tls.ts';

export interface Upstream {
  readonly endpoint: Endpoint;
  /** Present if certificates were given. */
  readonly tls?: () => TlsMaterial;
  /** True if connections use TLS. */
  readonly secure: boolean;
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

export function createUpstream(endpoint: Endpoint, tls?: () => TlsMaterial): Upstream {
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
  const servername = endpoint.transport === 'tcp' && !isIP(endpoint.host) ? endpoint.host : undefined;
  return {
    endpoint,
    tls,
    secure,
    dial(options = {}) {
      const plain = { ...address, localAddress: options.localAddress, allowHalfOpen: true };
      if (!secure && !options.forceTls) return connect(plain);
      const socket = connectTls({ ...plain, servername, secureContext: tls?.().context, ...options.tls });
      // tls.connect ignores these two among its options.
      return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    },
  };
}
