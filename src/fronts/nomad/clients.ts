// The nomad CLI, Terraform and Pulumi all take NOMAD_ADDR and its TLS variables.
import { basename } from 'node:path';
import { field } from '../../json/value.ts';
import type { Endpoint } from '../../relay/endpoint.ts';
import { goProxyRule } from '../../relay/proxy-rules.ts';
import {
  type Clients,
  type ClientTarget,
  type Command,
  type ExpectedWrite,
  type Launch,
  type Redirect,
  variable,
} from '../clients.ts';
import { takeFlag } from '../shared/take-flag.ts';

/**
 * NOMAD_ADDR as scheme, login, host and path. The CLI sends the login as Basic auth, and drops the path unless that
 * names a socket.
 */
const ADDRESS = /^(\w+:\/\/)(?:([^/]*)@)?([^/?#]*)(.*)/;

/** The variable that each flag outranks. */
const FLAG_VARIABLES = {
  address: 'NOMAD_ADDR',
  'ca-cert': 'NOMAD_CACERT',
  'ca-path': 'NOMAD_CAPATH',
  'client-cert': 'NOMAD_CLIENT_CERT',
  'client-key': 'NOMAD_CLIENT_KEY',
  'tls-server-name': 'NOMAD_TLS_SERVER_NAME',
} as const;
const DEPLOYING = /^((job )?(run|stop|start|revert|scale|dispatch|promote|periodic force)|var (put|purge))(?= |$)/;
/** These write one job, which the CLI first looks up by its name. */
const NAMES_JOB = /^job (scale|revert|dispatch|periodic force)(?= |$)/;
const SWITCH = /^--?(detach|verbose|ui|no-color|force-color|tls-skip-verify|insecure)$/;
const LOCAL = /^(agent|version|fmt|tls|(job )?init)( |$)|^$/;

const OWN_ADDRESS = 'If a provider block sets address, remove it and set NOMAD_ADDR instead';
const OLDER_CLIENTS =
  'If the error was "unsupported protocol scheme", this client is too old for a unix socket: add ' +
  '--nomad-listen http://127.0.0.1:0';

export const nomadClients: Clients = {
  findTarget(env, command) {
    const flags = variablesOfFlags(command);
    const target = findAgent({ ...env, ...flags });
    return flags.NOMAD_ADDR ? { ...target, source: '-address' } : target;
  },
  proxyRule: goProxyRule,
  redirect,
  variables: ['NOMAD_ADDR', ...Object.values(FLAG_VARIABLES), 'NOMAD_SKIP_VERIFY', 'NOMAD_CLI_SHOW_HINTS'],
  cli: {
    name: 'nomad',
    is: isNomadCli,
    intent({ args }) {
      const words = takeFlags(args).rest.join(' ');
      if (LOCAL.test(words)) return 'local';
      return DEPLOYING.test(words) && !args.includes('-output') ? 'deploys' : 'reads';
    },
    expectedWrite,
    guard(launch) {
      const { variables, rest } = takeFlags(launch.args);
      return { ...redirect({ ...launch, env: { ...launch.env, ...variables } }), args: rest };
    },
    // Flags stand between the subcommand and its operands.
    withAddress(args, address) {
      const { rest } = takeFlags(args);
      const words = DEPLOYING.exec(rest.join(' '))?.[0].split(' ').length;
      return words ? rest.toSpliced(words, 0, `-address=${address}`) : [...args];
    },
  },
  deployTargets: /^\/v1\/(jobs(\?|$)|var\/|job\/(?![^?]*\/plan(\?|$)))/,
  provider: { name: 'nomad', settings: ['address'], resource: 'nomad_job' },
  // A cluster that was restored from another's snapshot has that one's public keys, but servers of its own.
  async clusterId(get) {
    const [jwks, peers] = await Promise.all([get('/.well-known/jwks.json'), get('/v1/status/peers')]);
    const keys = field(jwks, 'keys');
    if (!Array.isArray(keys) || keys.length === 0 || !Array.isArray(peers)) return undefined;
    return [...keys.map((key) => field(key, 'kid')), ...peers]
      .map((name) => JSON.stringify(name))
      .sort()
      .join();
  },
};

function expectedWrite({ args }: Command): ExpectedWrite | undefined {
  const { rest } = takeFlags(args);
  const line = rest.join(' ');
  if (rest.some((arg) => /^--?(output|h|help)(=|$)/.test(arg))) return undefined;
  if (/^(job )?run /.test(line)) return { names: rest.slice(-1), shownBy: /^\w+ \/v1\/jobs?\b/ };
  const verb = NAMES_JOB.exec(line)?.[0];
  // Scaling to 0 what is not there does no harm, like stopping it.
  if (!verb || (verb === 'job scale' && rest.at(-1) === '0')) return undefined;
  const words = rest.slice(verb.split(' ').length);
  const takesValue = (flag = ''): boolean => /^-[^=]+$/.test(flag) && !SWITCH.test(flag);
  const name = words.find((word, at) => !word.startsWith('-') && !takesValue(words[at - 1]));
  return { names: [name ?? 'a job with no name'], shownBy: /^(PUT|POST) \/v1\/job\//, verb };
}

function findAgent(env: NodeJS.ProcessEnv): ClientTarget {
  const text = variable(env, 'NOMAD_ADDR');
  if (!text) return { address: 'http://127.0.0.1:4646' };
  const [, scheme, , host, path] = ADDRESS.exec(text) ?? [];
  const place = scheme?.toLowerCase() === 'unix://' ? `${host}${path}` : host;
  const found = { address: scheme ? `${scheme}${place}` : text, source: 'NOMAD_ADDR' };
  if (scheme?.toLowerCase() !== 'https://') return found;
  const cert = variable(env, 'NOMAD_CLIENT_CERT');
  const key = variable(env, 'NOMAD_CLIENT_KEY');
  if (!cert !== !key) throw new Error('set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY together');
  const ca = variable(env, 'NOMAD_CACERT') ?? variable(env, 'NOMAD_CAPATH');
  const serverName = variable(env, 'NOMAD_TLS_SERVER_NAME');
  const skipVerify = /^(1|t|true)$/i.test(variable(env, 'NOMAD_SKIP_VERIFY') ?? '');
  return { ...found, tls: { ca, cert, key, serverName, skipVerify } };
}

/** The TLS variables stay for a call that names another agent: Nomad's client uses them only for https://. */
function redirect({ env, listener, givenUpstream }: Launch): Redirect {
  // The login stays inside the address, because NOMAD_HTTP_AUTH would go to every agent that the command names.
  const login = loginInAddress(env, givenUpstream);
  return {
    env: {
      NOMAD_ADDR: login ? listener.url.replace('://', () => `://${login}@`) : listener.url,
      // The CLI's links to the web UI would lead to a listener that is gone.
      NOMAD_CLI_SHOW_HINTS: env.NOMAD_CLI_SHOW_HINTS ?? 'false',
    },
    ifUnused: listener.transport === 'unix' ? `${OWN_ADDRESS}. ${OLDER_CLIENTS}` : OWN_ADDRESS,
  };
}

/** The variables that the command's flags outrank, if it is the nomad CLI. */
export function variablesOfFlags(command: Command | undefined): NodeJS.ProcessEnv {
  return command && isNomadCli(command.program) ? takeFlags(command.args).variables : {};
}

/** A call's flags for the agent and for TLS, as the variables that they outrank, and its arguments without them. */
function takeFlags(args: readonly string[]): { variables: NodeJS.ProcessEnv; rest: string[] } {
  const end = endOfOwnArguments(args);
  const variables: NodeJS.ProcessEnv = {};
  let rest = args.slice(0, end);
  for (const [flag, name] of Object.entries(FLAG_VARIABLES)) {
    const taken = takeFlag(rest, new RegExp(`^--?${flag}(?:=(.*))?$`, 's'));
    if (taken.value) variables[name] = taken.value;
    rest = taken.rest;
  }
  if (rest.some((arg) => /^--?(tls-skip-verify|insecure)(=(1|t|true))?$/i.test(arg))) variables.NOMAD_SKIP_VERIFY = '1';
  return { variables, rest: [...rest, ...args.slice(end)] };
}

/** What follows the allocation in `nomad alloc exec` is another program's command line. */
function endOfOwnArguments(args: readonly string[]): number {
  const verb = args.slice(0, 2).indexOf('exec');
  const takesValue = (arg = ''): boolean =>
    /^-[^=]+$/.test(arg) && !/^--?(i|t|job|tls-skip-verify|insecure)$/.test(arg);
  const operand = args.findIndex((arg, at) => at > verb && !arg.startsWith('-') && !takesValue(args[at - 1]));
  return verb < 0 || operand < 0 ? args.length : operand;
}

export function isNomadCli(program: string): boolean {
  return basename(program) === 'nomad';
}

/** The `user:password` in NOMAD_ADDR, still percent-encoded, unless a flag has named another agent as the upstream. */
export function loginInAddress(env: NodeJS.ProcessEnv, givenUpstream: Endpoint | undefined): string | undefined {
  const [, scheme, login, host] = ADDRESS.exec(variable(env, 'NOMAD_ADDR') ?? '') ?? [];
  return !givenUpstream || isSameAgent(`${scheme}${host}`, givenUpstream.url) ? login : undefined;
}

function isSameAgent(one: string, other: string): boolean {
  return URL.canParse(one) && new URL(one).host === new URL(other).host;
}
