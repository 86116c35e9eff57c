// One front's listener and upstream: from its flags, and where those are silent, as its own CLI would have it.
import type { ClientTarget } from '../../fronts/clients.ts';
import type { CreateFront, EndpointSettings, FrontDefinition } from '../../fronts/definition.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import type { Permissions } from '../../relay/unix-socket.ts';
import { type TlsFiles, type TlsMaterial, watchTlsFiles } from '../../relay/tls.ts';
import { createUpstream, type Upstream } from '../../relay/upstream.ts';
import { UsageError, type Values, withoutPassword } from '../../settings/setting.ts';
import { checkListenerAccess } from '../listener-access.ts';

export interface FrontConfig {
  readonly definition: FrontDefinition;
  readonly listen: Endpoint;
  readonly listenTls?: () => TlsMaterial;
  readonly permissions?: () => Permissions;
  readonly upstream: Upstream;
  /** The flag, variable or context that named the upstream. Absent if it is only a CLI's default. */
  readonly source?: string;
  /** Asked at each new connection, which is closed unread if the answer is no. */
  readonly admit?: () => boolean;
  readonly create: CreateFront;
}

/** The address of a listener that no flag has placed. */
export type Placement = (definition: FrontDefinition, upstream: Upstream) => string;

export function readFront(definition: FrontDefinition, values: Values, place: Placement): FrontConfig {
  const { upstream, source } = readUpstream(definition, values);
  const listen = values.get(definition.listen.address) ?? definition.listen.address.parse(place(definition, upstream));
  if (listen.url === upstream.endpoint.url)
    throw new UsageError(
      `${listen.url} cannot be its own upstream; give --${definition.upstream.address.flag} the real API`,
    );
  const files = readTlsFiles(definition.listen, listen, values);
  const wantsTls = files !== undefined || (listen.transport === 'tcp' && listen.tls);
  if (wantsTls && !files?.cert)
    throw new UsageError(
      `TLS on ${listen.url} needs --${definition.listen.cert.flag} and --${definition.listen.key.flag}`,
    );
  return {
    definition,
    listen,
    listenTls: watchCertificates(files, `--${definition.listen.address.flag}`),
    permissions: checkListenerAccess(definition, listen, upstream.endpoint, values),
    upstream,
    source,
    create: definition.configure(values),
  };
}

function readUpstream(definition: FrontDefinition, values: Values): Pick<FrontConfig, 'upstream' | 'source'> {
  const target = findUpstream(definition, values);
  const { endpoint, source } = target;
  const files = readTlsFiles(definition.upstream, endpoint, values) ?? target.tls;
  const tls = watchCertificates(files, source ?? endpoint.url);
  const { serverName, skipVerify } = target.tls ?? {};
  return { source, upstream: createUpstream(endpoint, tls, { serverName, skipVerify, overSsh: definition.overSsh }) };
}

/** The upstream that the flag names, or else the one that the front's own CLI would use. */
function findUpstream({ upstream, clients }: FrontDefinition, values: Values): ClientTarget & { endpoint: Endpoint } {
  const given = values.get(upstream.address);
  if (given) {
    const tls = asUsageError('', () => clients.tlsForGiven?.(values.env, given));
    return { endpoint: given, address: given.url, source: `--${upstream.address.flag}`, tls };
  }
  const target = asUsageError('', () => clients.findTarget(values.env));
  const prefix = `${target.source} cannot be ${withoutPassword(target.address)}: `;
  return { ...target, endpoint: asUsageError(prefix, () => upstream.address.parse(target.address)) };
}

function readTlsFiles(settings: EndpointSettings, { url }: Endpoint, values: Values): TlsFiles | undefined {
  const files = { cert: values.get(settings.cert), key: values.get(settings.key), ca: values.get(settings.ca) };
  if (Object.values(files).every((file) => file === undefined)) return undefined;
  if (!files.cert !== !files.key)
    throw new UsageError(`give --${settings.cert.flag} and --${settings.key.flag} together`);
  if (/^(http|ssh):/.test(url)) {
    const fix = url.startsWith('http:') ? 'type https://, or leave them out' : 'leave them out';
    throw new UsageError(`--${settings.address.flag} has certificates, but ${url} does not use TLS; ${fix}`);
  }
  return files;
}

function watchCertificates(files: TlsFiles | undefined, owner: string): (() => TlsMaterial) | undefined {
  return files && asUsageError(`the certificates for ${owner} cannot be used: `, () => watchTlsFiles(files));
}

function asUsageError<T>(prefix: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new UsageError(`${prefix}${(error as Error).message}`);
  }
}
