// The docker CLI takes -H, then DOCKER_HOST, then DOCKER_CONTEXT, then the context in its config file, then its default.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { field, type Json, parseJson } from '../../../json/value.ts';
import type { TlsFiles } from '../../../relay/tls.ts';
import { type ClientTarget, variable } from '../../clients.ts';

const DEFAULT_SOCKET = 'unix:///var/run/docker.sock';

export interface Daemon extends ClientTarget {
  /** Absent for the default context, which is made of the variables. */
  readonly context?: string;
}

/** What a call's own flags say. Each outranks its variable, and a context ignores all but `host`. */
export interface DaemonFlags extends TlsFiles {
  readonly host?: string;
  readonly tls?: boolean;
  readonly verify?: boolean;
}

export function findDaemon(env: NodeJS.ProcessEnv, cwd = '.', flags: DaemonFlags = {}): Daemon {
  const home = resolve(cwd, variable(env, 'DOCKER_CONFIG') ?? join(env.HOME ?? homedir(), '.docker'));
  const context =
    (flags.host ?? variable(env, 'DOCKER_HOST'))
      ? undefined
      : (variable(env, 'DOCKER_CONTEXT') ?? field(readJson(join(home, 'config.json')), 'currentContext'));
  return typeof context === 'string' && context !== '' && context !== 'default'
    ? fromContext(context, home)
    : fromVariables(env, cwd, home, flags);
}

/** Whether the SDKs, which know no contexts, reach this daemon too. Docker Desktop links their socket to its own. */
export function isDefaultDaemon({ address }: ClientTarget): boolean {
  const realPath = (url: string): string => {
    const path = url.replace(/^unix:\/\//, '');
    return existsSync(path) ? realpathSync(path) : path;
  };
  return realPath(address) === realPath(DEFAULT_SOCKET);
}

function fromVariables(env: NodeJS.ProcessEnv, cwd: string, home: string, flags: DaemonFlags): Daemon {
  // The CLI takes any value of these two variables as on, even 0. And --tlsverify=false still turns TLS on.
  const verifies = flags.verify ?? Boolean(env.DOCKER_TLS_VERIFY);
  const secure = verifies || flags.verify === false || (flags.tls ?? Boolean(env.DOCKER_TLS));
  const host = flags.host?.trim() ?? variable(env, 'DOCKER_HOST');
  const defaultAddress = secure ? 'tcp://localhost:2376' : DEFAULT_SOCKET;
  const address = host ? completeAddress(host) : defaultAddress;
  const source = flags.host ? '-H' : host && 'DOCKER_HOST';
  const found = { address, source };
  if (!secure || !address.startsWith('tcp:')) return found;
  const folder = resolve(cwd, variable(env, 'DOCKER_CERT_PATH') ?? home);
  const files = filesIn(folder, flags);
  return { ...found, tls: { ...files, ca: files.ca ?? join(folder, 'ca.pem'), skipVerify: !verifies } };
}

function fromContext(name: string, home: string): Daemon {
  const id = createHash('sha256').update(name).digest('hex');
  const source = `the Docker context ${JSON.stringify(name)}`;
  const endpoint = field(readJson(join(home, 'contexts/meta', id, 'meta.json')), 'Endpoints', 'docker');
  const host = field(endpoint, 'Host');
  if (typeof host !== 'string') throw new Error(`${source} does not exist; see docker context ls`);
  const address = completeAddress(host);
  const files = filesIn(join(home, 'contexts/tls', id, 'docker'));
  const skipVerify = field(endpoint, 'SkipTLSVerify') === true;
  const secure = address.startsWith('tcp:') && (skipVerify || Object.values(files).some(Boolean));
  return { address, context: name, source, tls: secure ? { ...files, skipVerify } : undefined };
}

/** The CLI lets a user leave out the scheme, the host, the port and the socket's path. */
function completeAddress(text: string): string {
  const [, scheme = 'tcp', rest = ''] = /^(?:(\w+):\/\/)?(.*)$/s.exec(text) ?? [];
  if (scheme.toLowerCase() === 'unix' && rest === '') return DEFAULT_SOCKET;
  if (scheme.toLowerCase() !== 'tcp') return text;
  const [whole, host, port, path = ''] = /^(\[.*\]|[^:/]*)(?::(\d*))?(\/.*)?$/.exec(rest) ?? [];
  return whole === undefined ? text : `tcp://${host || 'localhost'}:${port || 2375}${path}`;
}

function filesIn(folder: string, given: TlsFiles = {}): TlsFiles {
  const ifPresent = (name: string): string | undefined => {
    const path = join(folder, name);
    return existsSync(path) ? path : undefined;
  };
  const ca = given.ca ?? ifPresent('ca.pem');
  const cert = given.cert ?? ifPresent('cert.pem');
  const key = given.key ?? ifPresent('key.pem');
  return cert && key ? { ca, cert, key } : { ca };
}

function readJson(path: string): Json | undefined {
  const text = existsSync(path) ? readFileSync(path, 'utf8').trim() : '';
  try {
    return text === '' ? undefined : parseJson(text);
  } catch {
    // The parser's own message could quote a registry password.
    throw new Error(`${path} is not valid JSON`);
  }
}
