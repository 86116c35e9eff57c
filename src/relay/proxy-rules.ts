// Which proxy a Go program would use for an address, from HTTP_PROXY, HTTPS_PROXY and NO_PROXY. npm's libraries follow
// curl instead: they prefer lower case, and know neither address ranges nor the exemption of loopback.
import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';
import { parseEndpoint, type TcpEndpoint } from './endpoint.ts';

export interface Proxy {
  readonly endpoint: TcpEndpoint;
  /** `user:password`. It must never be shown. */
  readonly login?: string;
  /** Only ordinary requests use it. An upgrade, such as `docker exec`, connects directly. */
  readonly skipsUpgrades?: boolean;
}

/** The CLI may well work through this proxy, but the sidecar cannot. */
export class UnusableProxy extends Error {}

/** Undefined for a direct connection. It may throw an UnusableProxy. */
export type ProxyRule = (endpoint: TcpEndpoint, secure: boolean) => Proxy | undefined;

/** The rule of Go's HTTP client. */
export function goProxyRule(env: NodeJS.ProcessEnv): ProxyRule {
  return (endpoint, secure) => {
    const name = proxyVariable(env, secure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
    if (!name || isAlwaysDirect(env, endpoint)) return undefined;
    return parseProxy(name, env[name] ?? '');
  };
}

/** The spelling of the variable that counts, if either is set. */
export function proxyVariable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return [name, name.toLowerCase()].find((spelling) => env[spelling]);
}

/** Whether Go would use no proxy for the address, whichever one is set. */
export function isAlwaysDirect(env: NodeJS.ProcessEnv, endpoint: TcpEndpoint): boolean {
  return isLoopback(endpoint.host) || isExempt(env, endpoint);
}

/** Whether NO_PROXY covers the address. */
export function isExempt(env: NodeJS.ProcessEnv, endpoint: TcpEndpoint): boolean {
  const entries = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  return entries.some((entry) => covers(entry.trim(), endpoint));
}

/** The variables that keep clients away from a proxy for this host. Go's exempt loopback, but curl and Python do not. */
export function exempting(host: string, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY'].some((name) => proxyVariable(env, name))) return {};
  const spellings = ['NO_PROXY', 'no_proxy'];
  // Setting the other spelling too would hide the user's list from the clients that prefer that one.
  const inUse = spellings.filter((name) => env[name]);
  const extended = (list: string | undefined): string => {
    if (!list) return host;
    return list === '*' || list.split(',').includes(host) ? list : `${list},${host}`;
  };
  return Object.fromEntries((inUse.length > 0 ? inUse : spellings).map((name) => [name, extended(env[name])]));
}

function covers(entry: string, { host, port }: TcpEndpoint): boolean {
  if (entry === '*') return true;
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network) return isInRange(host, network, Number(bits));
  const [, bracketed, bare, onlyPort] = /^(?:\[(.*)\]|([^:]*)):(\d*)$/.exec(entry) ?? [];
  const name = bracketed ?? bare ?? entry;
  if (name === '' || (onlyPort && onlyPort !== String(port))) return false;
  if (isIP(name) || isIP(host)) return isInRange(host, name);
  // A leading dot or `*.` leaves the domain itself out.
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || isInRange(host, '127.0.0.0', 8) || isInRange(host, '::1');
}

function isInRange(host: string, network: string, bits?: number): boolean {
  const allBits = isIP(network) === 6 ? 128 : 32;
  if (!isIP(host) || !isIP(network) || (bits ?? 0) > allBits) return false;
  // To Node an IPv6 range can hold IPv4 addresses. To Go it cannot.
  if (isIP(host) === 4 && allBits === 128 && !network.startsWith('::ffff:')) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? allBits, allBits === 128 ? 'ipv6' : 'ipv4');
  return range.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');
}

function parseProxy(name: string, text: string): Proxy {
  const [, scheme = 'http', login, address] = /^(?:(\w+):\/\/)?(?:([^/]*)@)?([^/@]*)[^@]*$/s.exec(text.trim()) ?? [];
  if (/^socks/i.test(scheme))
    throw new UnusableProxy(`${name} names a SOCKS proxy, and specgate can use only an HTTP proxy`);
  try {
    const endpoint = parseEndpoint(`${scheme}://${address ?? ''}`, ['http', 'https']) as TcpEndpoint;
    return { endpoint, login: login && unescape(login.includes(':') ? login : `${login}:`) };
  } catch (error) {
    // The value is not quoted, since it may hold a password.
    throw new UnusableProxy(`${name} cannot be used: ${(error as Error).message}`, { cause: error });
  }
}
