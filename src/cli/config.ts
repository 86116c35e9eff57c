// Turns the settings into a validated Config, before anything is started.
import type { Front, FrontContext } from '../fronts/front.ts';
import type { Policy } from '../guard/decide.ts';
import type { Endpoint } from '../relay/endpoint.ts';
import { type TlsMaterial, watchTlsFiles } from '../relay/tls.ts';
import { createUpstream, type Upstream } from '../relay/upstream.ts';
import type { LOG_FORMATS, LOG_LEVELS } from '../telemetry/log.ts';
import { type FrontEntry, type Side, settingsOf } from './fronts/entry.ts';
import { FRONTS } from './fronts/index.ts';
import { type Setting, UsageError, type Values } from './setting.ts';
import { GENERAL, LIMITS, type Limits } from './settings.ts';

export interface FrontConfig {
  readonly name: string;
  readonly listen: Endpoint;
  readonly listenTls?: () => TlsMaterial;
  readonly upstream: Upstream;
  readonly create: (context: FrontContext) => Promise<Front>;
}

export interface Config {
  readonly fronts: readonly FrontConfig[];
  readonly admin?: Endpoint;
  readonly policy: Policy;
  readonly coalesce: boolean;
  readonly follow: boolean;
  readonly limits: Limits;
  readonly logLevel: (typeof LOG_LEVELS)[number];
  readonly logFormat: (typeof LOG_FORMATS)[number];
}

export const SETTINGS: readonly Setting<unknown>[] = [
  ...FRONTS.flatMap(settingsOf),
  ...Object.values(GENERAL),
  ...Object.values(LIMITS),
];

export function readConfig(values: Values): Config {
  const coalesce = values.get(GENERAL.coalesce) ?? false;
  const general = {
    admin: values.get(GENERAL.adminListen),
    policy: coalesce && !values.has(GENERAL.policy) ? 'merge' : values.get(GENERAL.policy),
    coalesce,
    follow: values.get(GENERAL.follow),
    limits: Object.fromEntries(Object.entries(LIMITS).map(([name, setting]) => [name, values.get(setting)])) as Limits,
    logLevel: values.get(GENERAL.logLevel),
    logFormat: values.get(GENERAL.logFormat),
  };
  const named = FRONTS.filter((entry) => settingsOf(entry).some((setting) => values.has(setting)));
  if (named.length === 0) throw new UsageError('name a front, as in --docker-listen URL --docker-upstream URL');
  return { ...general, fronts: named.map((entry) => readFront(entry, values)) };
}

function readFront(entry: FrontEntry, values: Values): FrontConfig {
  const [listen, upstream] = [readAddress(entry.listen, values), readAddress(entry.upstream, values)];
  if (listen.url === upstream.url)
    throw new UsageError(`--${entry.name}-listen and --${entry.name}-upstream must differ`);
  return {
    name: entry.name,
    listen,
    listenTls: readTls(entry.listen, values),
    upstream: createUpstream(upstream, readTls(entry.upstream, values)),
    create: entry.configure(values),
  };
}

function readAddress({ address, example }: Side, values: Values): Endpoint {
  const endpoint = values.get(address);
  if (!endpoint) throw new UsageError(`add --${address.flag} URL, as in --${address.flag} ${example}`);
  return endpoint;
}

function readTls(side: Side, values: Values): (() => TlsMaterial) | undefined {
  const files = { cert: values.get(side.cert), key: values.get(side.key), ca: values.get(side.ca) };
  if (Object.values(files).every((file) => file === undefined)) return undefined;
  if (!files.cert !== !files.key) throw new UsageError(`give --${side.cert.flag} and --${side.key.flag} together`);
  try {
    return watchTlsFiles(files);
  } catch (error) {
    throw new UsageError(`the certificates for --${side.address.flag} cannot be used: ${(error as Error).message}`);
  }
}
