// What etcdctl makes of its flags and variables. Every flag is also ETCDCTL_NAME, and giving both is an error.
import { basename } from 'node:path';
import { isTrue } from '../../../relay/http/target.ts';
import { type ClientTarget, type Command, variable } from '../../clients.ts';

const DEFAULT_ENDPOINT = '127.0.0.1:2379';
/** Of the flags that every subcommand has, all but these take a value. */
const SWITCHES = ['debug', 'help', 'hex', 'insecure-discovery', 'insecure-skip-tls-verify', 'insecure-transport'];
/**
 * These call each endpoint by itself, print its address and do nothing that is guarded, so they go to the members. At a
 * listener, etcdctl 3.4 would also send the whole URL as HTTP/2's :authority, which Node refuses.
 */
export const PER_ENDPOINT = ['endpoint', 'defrag', 'move-leader'];
/** With any of these set, etcdctl speaks TLS to an endpoint that has no scheme. */
export const TLS_VARIABLES = ['ETCDCTL_CACERT', 'ETCDCTL_CERT', 'ETCDCTL_KEY', 'ETCDCTL_INSECURE_TRANSPORT'];

interface Flag {
  readonly value: string;
  /** Its place among the arguments, and how many of them it takes. */
  readonly at: number;
  readonly words: number;
}

/** The flags of the v2 API are others, and that client goes on to the members' advertised URLs by itself. */
export function isEtcdctl(command: Command | undefined, env: NodeJS.ProcessEnv): command is Command {
  return /^etcdctl([-.]?v?\d[\d.]*)?$/.test(basename(command?.program ?? '')) && env.ETCDCTL_API !== '2';
}

/** Each use of a flag. Flags may stand anywhere before `--`. */
export function flagsNamed(name: string, args: readonly string[]): Flag[] {
  const end = args.indexOf('--');
  return (end < 0 ? args : args.slice(0, end)).flatMap((arg, at): Flag[] => {
    if (arg.startsWith(`--${name}=`)) return [{ value: arg.slice(name.length + 3), at, words: 1 }];
    if (arg !== `--${name}`) return [];
    return [SWITCHES.includes(name) ? { value: 'true', at, words: 1 } : { value: args[at + 1] ?? '', at, words: 2 }];
  });
}

export function subcommandOf(args: readonly string[]): string {
  const takesValue = (arg = ''): boolean => /^(--[^=]+|-[dw])$/.test(arg) && !SWITCHES.includes(arg.slice(2));
  return args.find((arg, at) => !arg.startsWith('-') && !takesValue(args[at - 1])) ?? '';
}

/** The flag or variable that makes etcdctl take its members from DNS, whatever endpoints it is given. */
function discoverySetting(env: NodeJS.ProcessEnv, args: readonly string[]): string | undefined {
  const spelled = args.map((arg) => arg.replace(/^-d(.*)/s, '--discovery-srv=$1'));
  if (flagsNamed('discovery-srv', spelled).length > 0) return '--discovery-srv';
  return variable(env, 'ETCDCTL_DISCOVERY_SRV') && 'ETCDCTL_DISCOVERY_SRV';
}

export function findMembers(env: NodeJS.ProcessEnv, command?: Command): ClientTarget {
  const isCli = isEtcdctl(command, env);
  const args = isCli ? command.args : [];
  const setting = (name: string): string | undefined =>
    flagsNamed(name, args).at(-1)?.value || variable(env, `ETCDCTL_${name.toUpperCase().replaceAll('-', '_')}`);
  const discovery = command && discoverySetting(env, args);
  if (discovery) throw new Error(`${discovery} makes etcdctl find its members in DNS; list them as endpoints instead`);

  const flags = flagsNamed('endpoints', args);
  const list = flags.length > 0 ? flags.map(({ value }) => value).join() : setting('endpoints');
  const [first = '', ...others] = (list ?? DEFAULT_ENDPOINT).split(',').flatMap((one) => one.trim() || []);
  const [ca, cert, key] = ['cacert', 'cert', 'key'].map(setting);
  const hasTlsSettings = Boolean(ca ?? cert ?? key) || !isTrue(setting('insecure-transport') ?? 'true');
  // The first endpoint decides for all whether TLS is spoken.
  const secure = first.includes('://') ? /^https:/i.test(first) : hasTlsSettings;
  if (secure && !cert !== !key) throw new Error("give etcdctl's certificate and key together");
  // With no other TLS setting, etcdctl checks the certificate in spite of this one.
  const skipVerify = hasTlsSettings && isTrue(setting('insecure-skip-tls-verify'));
  const complete = (one: string): string =>
    /^unixs?:/.test(one) ? one : `${secure ? 'https' : 'http'}://${one.replace(/^https?:\/\/([^/]*).*/is, '$1')}`;
  let source = isCli ? "etcdctl's default endpoint" : undefined;
  if (list !== undefined) source = flags.length > 0 ? '--endpoints' : 'ETCDCTL_ENDPOINTS';
  const tls = secure ? { ca, cert, key, skipVerify } : undefined;
  return { address: complete(first), otherAddresses: others.map(complete), source, tls };
}
