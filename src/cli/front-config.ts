// One front's listener and upstream: from its flags, and where those are silent, as its own CLI would have it.
import type { Front, FrontContext } from '../fronts/front.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import type { Permissions } from '../relay/socket-file.ts';
import { type TlsFiles, type TlsMaterial, watchTlsFiles } from '../relay/tls.ts';
import { createUpstream, type Upstream } from '../relay/upstream.ts';
import { checkExposure } from './exposure.ts';
import type { FrontEntry, Side } from './fronts/entry.ts';
import { UsageError, type Values, withoutPassword } from './setting.ts';

export interface FrontConfig {
  readonly entry: FrontEntry;
  readonly listen: Endpoint;
  readonly listenTls?: () => TlsMaterial;
  readonly permissions?: () => Permissions;
  readonly upstream: Upstream;
  /** The flag, variable or context that named the upstream. Absent if it is only a CLI's default. */
  readonly source?: string;
  /** Asked at each new connection, which is closed unread if the answer is no. */
  readonly admit?: () => boolean;
  readonly create: (context: FrontContext) => Promise<Front>;
}

/** The address of a listener that no flag has placed. */
export type Placement = (entry: FrontEntry, upstream: Upstream) => string;

export function readFront(entry: FrontEntry, values: Values, place: Placement): FrontConfig {
  const { upstream, source } = readUpstream(entry, values);
  const listen = values.get(entry.listen.address) ?? entry.listen.address.parse(place(entry, upstream));
  if (listen.url === upstream.endpoint.url)
    throw new UsageError(
      `${listen.url} cannot be its own upstream; give --${entry.upstream.address.flag} the real API`,
    );
  const files = readFiles(entry.listen, listen, values);
  if (!files?.cert && (files || (listen.transport === 'tcp' && listen.tls)))
    throw new UsageError(`TLS on ${listen.url} needs --${entry.listen.cert.flag} and --${entry.listen.key.flag}`);
  return {
    entry,
    listen,
    listenTls: watch(files, `--${entry.listen.address.flag}`),
    permissions: checkExposure(entry, listen, upstream.endpoint, values),
    upstream,
    source,
    create: entry.configure(values),
  };
}

function readUpstream(entry: FrontEntry, values: Values): Pick<FrontConfig, 'upstream' | 'source'> {
  const { address } = entry.upstream;
  const given = values.get(address);
  const found = given ? undefined : attempt('', () => entry.clients.find(values.env));
  const source = found ? found.source : `--${address.flag}`;
  const text = found?.address ?? '';
  const endpoint = given ?? attempt(`${source} cannot be ${withoutPassword(text)}: `, () => address.parse(text));
  const tls = watch(readFiles(entry.upstream, endpoint, values) ?? found?.tls, source ?? endpoint.url);
  const { serverName, skipVerify } = found?.tls ?? {};
  return { source, upstream: createUpstream(endpoint, tls, { serverName, skipVerify, overSsh: entry.overSsh }) };
}

function readFiles(side: Side, { url }: Endpoint, values: Values): TlsFiles | undefined {
  const files = { cert: values.get(side.cert), key: values.get(side.key), ca: values.get(side.ca) };
  if (Object.values(files).every((file) => file === undefined)) return undefined;
  if (!files.cert !== !files.key) throw new UsageError(`give --${side.cert.flag} and --${side.key.flag} together`);
  if (/^(http|ssh):/.test(url)) {
    const fix = url.startsWith('http:') ? 'type https://, or leave them out' : 'leave them out';
    throw new UsageError(`--${side.address.flag} has certificates, but ${url} does not use TLS; ${fix}`);
  }
  return files;
}

function watch(files: TlsFiles | undefined, owner: string): (() => TlsMaterial) | undefined {
  return files && attempt(`the certificates for ${owner} cannot be used: `, () => watchTlsFiles(files));
}

function attempt<T>(prefix: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new UsageError(`${prefix}${(error as Error).message}`);
  }
}
