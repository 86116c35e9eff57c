// Points Docker's clients at the listener without moving any of them to another daemon. The CLI follows contexts, and
// gets the listener call by call. The SDKs read only DOCKER_HOST, and get it only if they would reach the same daemon.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { goProxyRule, isExempt, proxyVariable, UnusableProxy } from '../../../relay/proxy-rules.ts';
import { bypassWarning, type Clients, type Launch, type Redirect, variable } from '../../clients.ts';
import { findDaemon, isDefaultDaemon } from './find-daemon.ts';
import { takeDaemonFlags } from './flags.ts';
import { findMisroutedCall } from './misrouted.ts';
import {
  isDockerCli,
  isGuarded,
  parseCall,
  ROUTING_VARIABLE,
  type Routing,
  TLS_VARIABLES,
  targetOf,
  withoutRun,
} from './routing.ts';
import { writeShim } from './shim.ts';

export const dockerClients: Clients = {
  findTarget(env, command) {
    const outer = outerRouting(env);
    const own = outer ? withoutRun(outer, env) : env;
    const call = command && takeDaemonFlags(command, own);
    if (call) return findDaemon(own, call.flags);
    if (!outer) return findDaemon(env);
    // The outer `run` must see the writes too, and its upstream may be known only to it.
    if (isGuarded(outer, env)) return { address: outer.listener, source: 'the enclosing specgate run' };
    return findDaemon(own);
  },
  proxyRule: (env) => (endpoint, secure) => {
    const socks = proxyVariable(env, 'ALL_PROXY');
    if (socks && /^socks5/i.test(env[socks] ?? '') && !secure && !isExempt(env, endpoint))
      throw new UnusableProxy(
        `older docker CLIs follow ${socks}, and specgate cannot; unset it, or add the daemon to NO_PROXY`,
      );
    const proxy = goProxyRule(env)(endpoint, secure);
    return proxy && { ...proxy, skipsUpgrades: true };
  },
  redirect(launch) {
    const outer = outerRouting(launch.env);
    const own = outer ? withoutRun(outer, launch.env) : launch.env;
    const call = launch.givenUpstream ? undefined : takeDaemonFlags(launch, own);
    if (call) return { args: call.rest, env: guardedCall(own, launch.listener.url) };
    const enclosing = outer && isGuarded(outer, launch.env) ? outer : undefined;
    const initial = targetOf(own);
    const guarded = launch.givenUpstream?.url ?? enclosing?.guarded ?? initial;
    const isReplaced = Boolean(launch.givenUpstream) || guarded !== initial;
    const setsHost = isReplaced || sdksAgree(own);
    // Terraform's provider ranks DOCKER_CONTEXT above DOCKER_HOST, and would not follow --docker-upstream.
    const hiddenNames = isReplaced ? ['DOCKER_CONTEXT'] : [];
    if (setsHost) hiddenNames.push(...TLS_VARIABLES);
    const routing: Routing = {
      listener: launch.listener.url,
      folder: join(launch.folder, 'docker-bin'),
      host: own.DOCKER_HOST,
      hidden: valuesOf(hiddenNames, own),
      initial,
      guarded,
    };
    const env = { ...own, ...unset(hiddenNames), ...(setsHost && { DOCKER_HOST: routing.listener }) };
    // Older CLIs ignore their context if one of these is set but empty, so the shim must ask the CLI itself.
    const dependsOnVersion = !setsHost && (own.DOCKER_HOST === '' || own.DOCKER_CONTEXT === '');
    if (isDockerCli(launch.program) && !dependsOnVersion) return redirectCli(launch, routing, env);
    return redirectScript(launch, routing, env);
  },
};

/** Present if this `run` was started by the command of another `run`. */
function outerRouting(env: NodeJS.ProcessEnv): Routing | undefined {
  const text = variable(env, ROUTING_VARIABLE);
  return text === undefined ? undefined : (JSON.parse(text) as Routing);
}

/** Whether a client that knows no contexts would reach the same daemon as the CLI. */
function sdksAgree(env: NodeJS.ProcessEnv): boolean {
  const daemon = findDaemon(env);
  return daemon.context === undefined || isDefaultDaemon(daemon);
}

/** The command is itself one docker call, so it needs no shim. */
function redirectCli({ args }: Launch, routing: Routing, env: NodeJS.ProcessEnv): Redirect {
  const { targetFlag, config, subcommand } = parseCall(args, '.');
  const direct = { env: { ...withoutRun(routing, env), [ROUTING_VARIABLE]: undefined } };
  if (subcommand === 'context') return direct;
  if (targetFlag || !isGuarded(routing, env, config)) {
    return { ...direct, bypass: bypassWarning(targetFlag ?? '--config', 'docker') };
  }
  return { env: guardedCall(env, routing.listener) };
}

function guardedCall(env: NodeJS.ProcessEnv, listener: string): NodeJS.ProcessEnv {
  return { ...env, ...unset(TLS_VARIABLES), DOCKER_HOST: listener, [ROUTING_VARIABLE]: '' };
}

function redirectScript({ warn }: Launch, routing: Routing, env: NodeJS.ProcessEnv): Redirect {
  const changed: NodeJS.ProcessEnv = { ...env, [ROUTING_VARIABLE]: JSON.stringify(routing) };
  // A script that tests whether docker is installed must get the true answer.
  if (env.PATH?.split(delimiter).some((folder) => existsSync(join(folder, 'docker')))) {
    writeShim(routing);
    changed.PATH = `${routing.folder}${delimiter}${env.PATH}`;
  }
  if (env.DOCKER_HOST !== routing.listener) {
    warn(
      `${findDaemon(env).source} is guarded only for \`docker\` as found on PATH; ` +
        'to send other Docker clients there through the sidecar, set DOCKER_HOST or --docker-upstream',
    );
    return { env: changed };
  }
  // The user's own DOCKER_HOST would have outranked every context, just as the listener's does.
  if (routing.host) return { env: changed };

  let reported: string | undefined;
  const admit = (): boolean => {
    const misrouted = findMisroutedCall(routing);
    if (misrouted && misrouted !== reported)
      warn(
        `refused ${JSON.stringify(misrouted)}, which is meant for another daemon; call it as \`docker\`, or give it --context`,
      );
    reported = misrouted;
    return misrouted === undefined;
  };
  return { env: changed, admit };
}

function valuesOf(names: readonly string[], env: NodeJS.ProcessEnv): Record<string, string> {
  const values: Record<string, string> = {};
  for (const name of names) {
    if (env[name]) values[name] = env[name];
  }
  return values;
}

function unset(names: readonly string[]): NodeJS.ProcessEnv {
  return Object.fromEntries(names.map((name) => [name, undefined]));
}
