// The upstream of this front is an auth URL, which unlike other upstreams has a path.
import type { Endpoint } from '../../relay/endpoint.ts';
import { endpoint } from '../../settings/parsers.ts';

export const SCHEMES = ['http', 'https'];
export const EXAMPLE = 'https://keystone.example:5000/v3';

export function parseAuthUrl(text: string): Endpoint & { readonly authPath: string } {
  const [, origin = text, path = ''] = /^(\w+:\/\/[^/]*)(.*?)\/*$/s.exec(text) ?? [];
  if (origin.includes('@')) throw new Error('it cannot hold a login; set OS_USERNAME and OS_PASSWORD instead');
  if (!/^[\w/.~%-]*$/.test(path)) throw new Error(`it cannot have a query or a space; for example, ${EXAMPLE}`);
  return { ...endpoint(SCHEMES, EXAMPLE)(origin), authPath: path };
}

/** Empty, or a path with no slash at its end. */
export function authPathOf(upstream: Endpoint): string {
  return 'authPath' in upstream ? String(upstream.authPath) : '';
}

/** The auth path less its version, which is where clients look for the other versions. */
export function authRootOf(upstream: Endpoint): string {
  return authPathOf(upstream).replace(/\/v\d(\.\d+)?$/, '');
}
