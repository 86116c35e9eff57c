// Points Docker's clients at the listener without moving any of them to another daemon. The CLI follows contexts, and
// gets the listener call by call. The SDKs read only DOCKER_HOST, and get it only if they would reach the same daemon.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { bypassWarning, type Clients, type Launch, type Redirect, variable } from '../clients.ts';
import { findDaemon, isDefaultDaemon } from './find.ts';
import {
  isDockerCli,
  isGuarded,
  parseCall,
  ROUTE_VARIABLE,
  type Route,
  TLS_VARIABLES,
  targetOf,
  withoutRun,
} from './route.ts';
import { writeShim } from './shim.ts';
import { findStray } from './strays.ts';

export const dockerClients: Clients = {
  usual: true,
  find(env) {
    const outer = outerRoute(env);
    if (!outer) return findDaemon(env);
    // The outer `run` must see the writes too, and its upstream may be known only to it.
    if (isGuarded(outer, env)) return { address: outer.listener, source: 'the enclosing specgate run' };
    return findDaemon(withoutRun(outer, env));
  },
  point(launch) {
    const outer = outerRoute(launch.env);
    const own = outer ? withoutRun(outer, launch.env) : launch.env;
    const enclosing = outer && isGuarded(outer, launch.env) ? outer : undefined;
    const initial = targetOf(own);
    const guarded = launch.givenUpstream?.url ?? enclosing?.guarded ?? initial;
    const isReplaced = Boolean(launch.givenUpstream) || guarded !== initial;
    const setsHost = isReplaced || sdksAgree(own);
    // Terraform's provider ranks DOCKER_CONTEXT above DOCKER_HOST, and would not follow --docker-upstream.
    const hiddenNames = setsHost ? [...TLS_VARIABLES, ...(isReplaced ? ['DOCKER_CONTEXT'] : [])] : [];
    const route: Route = {
      listener: launch.listener.url,
      folder: join(launch.folder, 'docker-bin'),
      host: own.DOCKER_HOST,
      hidden: Object.fromEntries(hiddenNames.flatMap((name) => (own[name] ? [[name, own[name]]] : []))),
      initial,
      guarded,
    };
    const env = { ...own, ...unset(hiddenNames), ...(setsHost && { DOCKER_HOST: route.listener }) };
    // Older CLIs ignore their context if one of these is set but empty, so the shim must ask the CLI itself.
    const dependsOnVersion = !setsHost && (own.DOCKER_HOST === '' || own.DOCKER_CONTEXT === '');
    if (isDockerCli(launch.program) && !dependsOnVersion) return pointCli(launch, route, env);
    return pointScript(launch, route, env);
  },
};

function outerRoute(env: NodeJS.ProcessEnv): Route | undefined {
  const text = variable(env, ROUTE_VARIABLE);
  return text === undefined ? undefined : (JSON.parse(text) as Route);
}

function sdksAgree(env: NodeJS.ProcessEnv): boolean {
  const daemon = findDaemon(env);
  return daemon.context === undefined || isDefaultDaemon(daemon);
}

/** The command is itself one docker call, so it needs no shim. */
function pointCli({ args, warn }: Launch, route: Route, env: NodeJS.ProcessEnv): Redirect {
  const { targetFlag, config, subcommand } = parseCall(args, '.');
  const direct = { env: { ...withoutRun(route, env), [ROUTE_VARIABLE]: undefined } };
  if (subcommand === 'context') return direct;
  if (targetFlag || !isGuarded(route, env, config)) {
    warn(bypassWarning(targetFlag ?? '--config', 'docker'));
    return direct;
  }
  return { env: { ...env, ...unset(TLS_VARIABLES), DOCKER_HOST: route.listener, [ROUTE_VARIABLE]: '' } };
}

function pointScript({ warn }: Launch, route: Route, env: NodeJS.ProcessEnv): Redirect {
  const changed: NodeJS.ProcessEnv = { ...env, [ROUTE_VARIABLE]: JSON.stringify(route) };
  // A script that tests whether docker is installed must get the true answer.
  if (env.PATH?.split(delimiter).some((folder) => existsSync(join(folder, 'docker')))) {
    writeShim(route);
    changed.PATH = `${route.folder}${delimiter}${env.PATH}`;
  }
  if (env.DOCKER_HOST !== route.listener) {
    warn(
      `${findDaemon(env).source} is guarded only for \`docker\` as found on PATH; ` +
        'to send other Docker clients there through the sidecar, set DOCKER_HOST or --docker-upstream',
    );
    return { env: changed };
  }
  // The user's own DOCKER_HOST would have outranked every context, just as the listener's does.
  if (route.host) return { env: changed };

  let reported: string | undefined;
  const admit = (): boolean => {
    const stray = findStray(route);
    if (stray && stray !== reported)
      warn(
        `refused ${JSON.stringify(stray)}, which is meant for another daemon; call it as \`docker\`, or give it --context`,
      );
    reported = stray;
    return stray === undefined;
  };
  return { env: changed, admit };
}

function unset(names: readonly string[]): NodeJS.ProcessEnv {
  return Object.fromEntries(names.map((name) => [name, undefined]));
}
