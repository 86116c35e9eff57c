// Points Docker's clients at the listener without moving any of them to another daemon. The CLI follows contexts, and
// gets the listener call by call. The SDKs read only DOCKER_HOST, and get it only if they would reach the same daemon.
import { spawnSync } from 'node:child_process';
import { field } from '../../../json/value.ts';
import { goProxyRule, isExempt, proxyVariable, UnusableProxy } from '../../../relay/proxy-rules.ts';
import { type Clients, type Command, type Intent, variable } from '../../clients.ts';
import { expectedWrite } from './deploy-command.ts';
import { type Daemon, findDaemon, isDefaultDaemon } from './find-daemon.ts';
import { isDockerCli, parseCall } from './flags.ts';

/** With any of these set, clients would speak TLS to the listener. */
const NO_TLS = { DOCKER_TLS: undefined, DOCKER_TLS_VERIFY: undefined, DOCKER_CERT_PATH: undefined };
const QUERY_TIMEOUT_MS = 10_000;
const READING_COMMAND = /^(ps|info|version|inspect|images|logs|events|login|logout)$/;
const READING_VERB = /^(ls|list|ps|inspect|logs|services|config)$/;

export const dockerClients: Clients = {
  findTarget: (env, command) =>
    command && isDockerCli(command.program) ? daemonOfCall(env, command) : findDaemon(env, command?.cwd),
  proxyRule: (env) => (endpoint, secure) => {
    const socks = proxyVariable(env, 'ALL_PROXY');
    if (socks && /^socks5/i.test(env[socks] ?? '') && !secure && !isExempt(env, endpoint))
      throw new UnusableProxy(
        `older docker CLIs follow ${socks}, and specgate cannot; unset it, or add the daemon to NO_PROXY`,
      );
    const proxy = goProxyRule(env)(endpoint, secure);
    return proxy && { ...proxy, skipsUpgrades: true };
  },
  redirect({ env, cwd, listener, givenUpstream }) {
    const redirected = { ...NO_TLS, DOCKER_HOST: listener.url };
    // Terraform's provider ranks DOCKER_CONTEXT above DOCKER_HOST, and would not follow --docker-upstream.
    if (givenUpstream) return { env: { ...redirected, DOCKER_CONTEXT: undefined } };
    const daemon = findDaemon(env, cwd);
    if (daemon.context === undefined || isDefaultDaemon(daemon)) return { env: redirected };
    const warning =
      `${daemon.source} is guarded only for \`docker\` as found on PATH; ` +
      'to send other Docker clients there through the sidecar, set DOCKER_HOST or --docker-upstream';
    return { env: {}, warning };
  },
  variables: ['DOCKER_HOST', 'DOCKER_CONTEXT', 'DOCKER_CONFIG', ...Object.keys(NO_TLS)],
  cli: {
    name: 'docker',
    is: isDockerCli,
    intent,
    expectedWrite,
    guard({ args, listener }) {
      const { otherFlags, command } = parseCall(args);
      return { env: { ...NO_TLS, DOCKER_HOST: listener.url }, args: [...otherFlags, ...command] };
    },
    withAddress(args, address) {
      const { otherFlags, command } = parseCall(args);
      return [`--host=${address}`, ...otherFlags, ...command];
    },
    contexts: {
      chosenBy: /\bDOCKER_CONTEXT["'\]\s]*[:?]?=(?!\S*[ \t]+docker\s)|\bcontext\s+use\b/,
      isChosen: (env) => variable(env, 'DOCKER_CONTEXT') !== undefined,
      addressQuery(args) {
        const { flags, command } = parseCall(args);
        const query = ['context', 'inspect', '--format', '{{.Endpoints.docker.Host}}'];
        return flags.host ? undefined : [...args.slice(0, args.length - command.length), ...query];
      },
    },
  },
  deployTargets: /^(\/v[\d.]+)?\/(services|configs|secrets)\//,
  provider: { name: 'docker', settings: ['host', 'context'], resource: 'docker_service' },
  // A Swarm that was restored from another's backup has that one's ID, but managers of its own.
  async clusterId(get) {
    const swarm = field(await get('/info'), 'Swarm');
    const [id, managers] = [field(swarm, 'Cluster', 'ID'), field(swarm, 'RemoteManagers')];
    if (typeof id !== 'string' || !Array.isArray(managers)) return undefined;
    return JSON.stringify([id, managers.map((manager) => JSON.stringify(field(manager, 'Addr'))).sort()]);
  },
};

function daemonOfCall(given: NodeJS.ProcessEnv, { program, args, cwd }: Command): Daemon {
  const { flags, context, config, otherFlags, command, unclear } = parseCall(args);
  // A plugin that is run by itself has flags of its own, which cannot be told from their values.
  const isPlugin = /-(compose|buildx)$/.test(program);
  if (unclear || (isPlugin && otherFlags.length + command.length < args.length))
    throw new Error(`it is not certain which daemon ${unclear ?? 'its flags'} would choose; set DOCKER_HOST instead`);
  const env: NodeJS.ProcessEnv = { ...given, DOCKER_CONFIG: config ?? given.DOCKER_CONFIG };
  if (context) {
    // The default context is made of the variables.
    const DOCKER_HOST = context === 'default' ? env.DOCKER_HOST : undefined;
    return { ...findDaemon({ ...env, DOCKER_HOST, DOCKER_CONTEXT: context }, cwd, flags), source: '--context' };
  }
  const daemon = findDaemon(env, cwd, flags);
  if (!daemon.context || (env.DOCKER_HOST !== '' && env.DOCKER_CONTEXT !== '')) return daemon;
  // Older CLIs ignore their context if one of these variables is set but empty, so this CLI is asked.
  const options = { env, cwd, encoding: 'utf8', timeout: QUERY_TIMEOUT_MS } as const;
  const name = spawnSync(program, ['context', 'inspect', '--format', '{{.Name}}'], options).stdout?.trim();
  if (!name) throw new Error('DOCKER_HOST or DOCKER_CONTEXT is set but empty; unset it');
  return findDaemon({ ...env, DOCKER_CONTEXT: name }, cwd, flags);
}

function intent({ args }: Command): Intent {
  const [group, verb = ''] = parseCall(args).command;
  if (group === 'context' && verb === 'use') return 'selects';
  // These must neither show nor store the listener's address.
  if (group === undefined || group === 'context') return 'local';
  if (READING_COMMAND.test(group) || READING_VERB.test(verb) || args.at(-1) === '--help') return 'reads';
  return /^(service|stack|config|secret)$/.test(group) ? 'deploys' : 'writes';
}
