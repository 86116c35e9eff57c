// How to open a connection to the real API.
import { errorMonitor } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, checkServerIdentity, connect as connectTls, type TLSSocket } from 'node:tls';
import type { Endpoint, SshEndpoint } from './endpoint.ts';
import type { Proxy, ProxyRule } from './proxy-rules.ts';
import { tunnelThrough } from './proxy-tunnel.ts';
import { KEEP_ALIVE_MS, TCP_OPTIONS } from './sockets.ts';
import { dialSsh } from './ssh.ts';
import { clientContext, type TlsMaterial } from './tls.ts';

/** Tells an enclosing `specgate run` that a request is specgate's own, and no part of its command's deploy. */
export const NOT_RELAYED_HEADER = 'specgate-not-relayed';

export interface Upstream {
  readonly endpoint: Endpoint;
  /** Present if certificates were given. */
  readonly tls?: () => TlsMaterial;
  /** True if connections use TLS. */
  readonly secure: boolean;
  readonly skipVerify?: boolean;
  /** Present if this upstream is reached through one. */
  readonly proxy?: Proxy;
  /** For the other servers that this one names. */
  readonly proxyRule?: ProxyRule;
  /** Requests name the upstream in their Host header, whatever their caller named. */
  readonly ownHost?: boolean;
  /** Named in each write, since the upstream may be a standing sidecar that keeps records. */
  readonly actor?: string;
  /** Whether a request that is sent now gets NOT_RELAYED_HEADER. */
  readonly isOwnCall?: () => boolean;
  /** A new connection, which may be half-closed from either side. */
  dial(options?: DialOptions): Duplex;
}

export interface DialOptions {
  /** Added to the TLS options. `tls` alone does not turn TLS on. */
  readonly tls?: ConnectionOptions;
  /** For an upstream that speaks TLS whatever its address says. */
  readonly forceTls?: boolean;
  readonly localAddress?: string;
  /** It will carry ordinary HTTP/1 requests, whose targets come from `addressTo`. */
  readonly forRequests?: boolean;
}

export interface Verification {
  /** The name that the upstream's certificate must hold, if not its address. */
  readonly serverName?: string;
  readonly skipVerify?: boolean;
}

export interface UpstreamOptions extends Verification {
  /** The command that reaches the upstream from the other machine. */
  readonly overSsh?: (endpoint: SshEndpoint) => readonly string[];
  readonly proxyRule?: ProxyRule;
}

/** Throws if the upstream is behind a proxy that cannot be used. */
export function createUpstream(
  endpoint: Endpoint,
  tls?: () => TlsMaterial,
  { serverName, skipVerify, overSsh, proxyRule }: UpstreamOptions = {},
): Upstream {
  if (endpoint.transport === 'ssh') {
    if (!overSsh) throw new Error('this API cannot be reached over ssh');
    return { endpoint, secure: false, dial: () => dialSsh(endpoint, overSsh(endpoint)) };
  }
  const secure = tls !== undefined || (endpoint.transport === 'tcp' && endpoint.tls);
  const proxy = endpoint.transport === 'tcp' ? proxyRule?.(endpoint, secure) : undefined;
  const name = serverName ?? (endpoint.transport === 'tcp' ? endpoint.host : 'localhost');

  const tlsSettings = (expected: string, added?: ConnectionOptions): ConnectionOptions => {
    const settings: ConnectionOptions = {
      // TLS cannot ask for an address, though a certificate can hold one.
      servername: isIP(expected) ? undefined : expected,
      checkServerIdentity: (_host, peer) => checkServerIdentity(expected, peer),
      rejectUnauthorized: !skipVerify,
      ...added,
    };
    // Reading the system's CAs takes a while, and is of no use to a connection that checks no certificate.
    return { ...settings, secureContext: tls || settings.rejectUnauthorized ? clientContext(tls?.()) : undefined };
  };
  const dial = (options: DialOptions = {}): Duplex => {
    const settings = secure || options.forceTls ? tlsSettings(name, options.tls) : undefined;
    if (!proxy || endpoint.transport !== 'tcp' || (proxy.skipsUpgrades && !options.forRequests))
      return open(endpoint, settings, options.localAddress);
    // Go checks an https:// proxy against the upstream's CA too.
    const toProxy = open(proxy.endpoint, proxy.endpoint.tls ? tlsSettings(proxy.endpoint.host) : undefined);
    if (!settings && options.forRequests) return toProxy;
    const tunnel = tunnelThrough(toProxy, proxy, endpoint);
    return settings ? connectTls({ ...settings, socket: tunnel }) : tunnel;
  };
  return { endpoint, tls, secure, skipVerify, proxy, proxyRule, dial };
}

function open(endpoint: Exclude<Endpoint, SshEndpoint>, settings?: ConnectionOptions, localAddress?: string): Socket {
  const address =
    endpoint.transport === 'unix'
      ? { path: endpoint.path }
      : { host: endpoint.host, port: endpoint.port, ...TCP_OPTIONS };
  const plain = { ...address, localAddress, allowHalfOpen: true };
  if (!settings) return connect(plain);
  // tls.connect ignores these two among its options.
  return connectTls({ ...plain, ...settings })
    .setNoDelay(true)
    .setKeepAlive(true, KEEP_ALIVE_MS);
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
