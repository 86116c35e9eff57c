// One front's listener and upstream: from its flags, and where those are silent, as its own CLI would have it.
import type { Socket } from 'node:net';
import type { ClientTarget, Command } from '../../fronts/clients.ts';
import type { CreateFront, EndpointSettings, FrontDefinition } from '../../fronts/definition.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { type TlsFiles, type TlsMaterial, watchTlsFiles } from '../../relay/tls.ts';
import { createUpstream, type Upstream } from '../../relay/upstream.ts';
import { asUsageError, UsageError, type Values, withoutPassword } from '../../settings/setting.ts';
import { checkListenerAccess, type ListenerAccess } from '../listener-access.ts';
import { ROUTES_VARIABLE } from '../routing/route.ts';

export interface FrontConfig extends ListenerAccess {
  readonly definition: FrontDefinition;
  readonly listen: Endpoint;
  readonly listenTls?: () => TlsMaterial;
  readonly upstream: Upstream;
  /** The other servers that the command's CLI lists. Each gets a listener of its own. */
  readonly otherUpstreams: readonly Upstream[];
  /** The flag, variable or context that named the upstream. Absent if it is only a CLI's default. */
  readonly source?: string;
  /** Asked at each new connection, which is closed unread if the answer is no. */
  readonly admit?: (socket: Socket) => boolean;
  readonly create: CreateFront;
}

/** The address of a listener that no flag has placed. */
export type Placement = (definition: FrontDefinition, upstream: Upstream) => string;

export function readFront(
  definition: FrontDefinition,
  values: Values,
  place: Placement,
  command?: Command,
): FrontConfig {
  const { upstream, otherUpstreams, source } = readUpstream(definition, values, command);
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
    ...checkListenerAccess(definition, listen, upstream, values),
    upstream,
    otherUpstreams,
    source,
    create: definition.configure(values, command),
  };
}

function readUpstream(
  definition: FrontDefinition,
  values: Values,
  command?: Command,
): Pick<FrontConfig, 'upstream' | 'otherUpstreams' | 'source'> {
  const target = findUpstream(definition, values, command);
  const { endpoint, others, source } = target;
  const files = readTlsFiles(definition.upstream, endpoint, values) ?? target.tls;
  const tls = watchCertificates(files, source ?? endpoint.url);
  const { serverName, skipVerify } = target.tls ?? {};
  // A sidecar that serves others is no stand-in for one user's CLI, and `doctor` checks what `serve` would do.
  const isServer = values.command === 'serve' || values.command === 'doctor';
  const proxyRule = isServer ? undefined : definition.clients.proxyRule?.(values.env, command);
  const options = { serverName, skipVerify, overSsh: definition.overSsh, proxyRule };
  // `doctor`, `locks` and `explain` may be called by a script under `run`, and deploy nothing.
  const isOwn =
    definition.deploy &&
    values.env[ROUTES_VARIABLE] &&
    !['run', 'serve', 'rollback', 'recover'].includes(values.command);
  const create = (one: Endpoint): Upstream => ({
    ...asUsageError('', () => createUpstream(one, tls, options)),
    isOwnCall: isOwn ? () => true : undefined,
  });
  return { source, upstream: create(endpoint), otherUpstreams: others.map(create) };
}

/** The upstream that the flag names, or else the one that the front's own CLI would use. */
function findUpstream(
  { upstream, clients }: FrontDefinition,
  values: Values,
  command?: Command,
): ClientTarget & { endpoint: Endpoint; others: Endpoint[] } {
  const given = values.get(upstream.address);
  if (given) {
    const tls = asUsageError('', () => clients.tlsForGiven?.(values.env, given));
    return { endpoint: given, others: [], address: given.url, source: `--${upstream.address.flag}`, tls };
  }
  const target = asUsageError('', () => clients.findTarget(values.env, command));
  const { source, otherAddresses = [] } = target;
  if (otherAddresses.length > 0 && !command)
    throw new UsageError(`${source} lists several members; choose one with --${upstream.address.flag}`);
  const parse = (address: string): Endpoint =>
    asUsageError(`${source} cannot be ${withoutPassword(address)}: `, () => upstream.address.parse(address));
  return { ...target, endpoint: parse(target.address), others: otherAddresses.map(parse) };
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
