// What an HTTP/1 request calls its target, when the upstream has a base path or is behind a proxy.
import type { Upstream } from './upstream.ts';
import { proxyLogin } from './proxy-tunnel.ts';

const ORIGIN = /^[a-z][a-z\d+.-]*:(\/\/[^/?]*)?/i;

/**
 * Returns the target, and headers to add. Most proxies allow CONNECT only to TLS ports, so a plain request goes to the
 * proxy itself and names the whole URL. A host that the caller named is dropped, or the caller could steer the proxy.
 */
export function addressTo(upstream: Upstream, target: string, isUpgrade: boolean): [string, string[]] {
  const { endpoint, secure } = upstream;
  const proxy = secure || isUpgrade ? undefined : upstream.proxy;
  if (endpoint.transport !== 'tcp' || (!proxy && !endpoint.basePath)) return [target, []];
  const path = `${endpoint.basePath ?? ''}${target.replace(ORIGIN, '').replace(/^\/?/, '/')}`;
  if (!proxy) return [path, []];
  // The proxy makes Host from this, and an S3 signature covers a Host that has no default port.
  const { origin } = new URL(endpoint.url.replace(/^tcp:/, 'http:'));
  return [`${origin}${path}`, proxyLogin(proxy)];
}
