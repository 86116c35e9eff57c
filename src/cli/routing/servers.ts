// Which servers a client would reach, and whether two ways lead to the same one.
import { createHash } from 'node:crypto';
import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import type { ClientTarget, Command } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { watchTlsFiles } from '../../relay/tls.ts';
import { createUpstream, type Upstream } from '../../relay/upstream.ts';
import { unlessThrown } from '../../unless-thrown.ts';

/** Undefined if the client is set up so that it finds no server, or if that is not certain. */
export function targetOf(
  { clients }: FrontDefinition,
  env: NodeJS.ProcessEnv,
  command?: Command,
): ClientTarget | undefined {
  return unlessThrown(() => clients.findTarget(env, command));
}

/** Empty if an address is not valid. */
export function endpointsOf({ upstream }: FrontDefinition, target: ClientTarget | undefined): Endpoint[] {
  const addresses = target ? [target.address, ...(target.otherAddresses ?? [])] : [];
  return unlessThrown(() => addresses.map(upstream.address.parse)) ?? [];
}

/** The ways to the client's servers, with its own certificates and proxy. Empty if the sidecar cannot use those. */
export function upstreamsOf(definition: FrontDefinition, env: NodeJS.ProcessEnv, command?: Command): Upstream[] {
  const target = targetOf(definition, env, command);
  const { cert, key, ca, ...verification } = target?.tls ?? {};
  const full = (path?: string): string | undefined => path && resolve(command?.cwd ?? '.', path);
  try {
    const tls = target?.tls && watchTlsFiles({ cert: full(cert), key: full(key), ca: full(ca) });
    const proxyRule = definition.clients.proxyRule?.(env, command);
    const options = { ...verification, overSsh: definition.overSsh, proxyRule };
    return endpointsOf(definition, target).map((endpoint) => createUpstream(endpoint, tls, options));
  } catch {
    return [];
  }
}

/** The same for every spelling of one address. */
export function placeOf(endpoint: Endpoint): string {
  if (endpoint.transport === 'unix') return existsSync(endpoint.path) ? realpathSync(endpoint.path) : endpoint.path;
  return endpoint.url.replace('//localhost:', '//127.0.0.1:');
}

/** A call that brings other certificates must not get the sidecar's rights, and another proxy may lead elsewhere. */
export function fingerprintOf({ endpoint, secure, tls, skipVerify, proxy }: Upstream): string {
  const { cert, ca } = tls?.() ?? {};
  const way = [placeOf(endpoint), secure, cert, skipVerify || ca, proxy?.endpoint.url];
  return createHash('sha256').update(JSON.stringify(way)).digest('base64url').slice(0, 16);
}
