// Whether one docker call under `run` is meant for the guarded daemon. shim.ts applies the same rules in sh.
import { existsSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { configFolder, findDaemon } from './find-daemon.ts';

/** Holds the Routing for a nested `run`. It is empty in a docker process that is already known to be guarded. */
export const ROUTING_VARIABLE = 'SPECGATE_RUN_DOCKER';
/** The shim leaves this file in its folder when a script runs `docker context use`. */
export const CONTEXT_CHOSEN = 'context-chosen';
/** With any of these set, clients would speak TLS to the listener. */
export const TLS_VARIABLES = ['DOCKER_TLS', 'DOCKER_TLS_VERIFY', 'DOCKER_CERT_PATH'];

/** Of the flags before the subcommand, these take the next word. */
const TAKES_VALUE = /^(-D*l|--log-level|--config)$/;

export interface Routing {
  readonly listener: string;
  /** Holds the shim, and is first on PATH. */
  readonly folder: string;
  /** The user's own DOCKER_HOST. */
  readonly host?: string;
  /** The user's other variables that the command does not get. */
  readonly hidden: Readonly<Record<string, string>>;
  /** The target of a plain `docker` when the command started. */
  readonly initial: string;
  /** The target behind the listener. It differs from the initial one only under --docker-upstream. */
  readonly guarded: string;
}

export interface Call {
  /** The flag, if any, that gives this call a daemon or certificates of its own. */
  readonly targetFlag?: string;
  readonly config?: string;
  readonly subcommand?: string;
}

/** The CLI, also under a name such as docker-29, and those of its plugins that people run by themselves. */
export function isDockerCli(program: string): boolean {
  return /^docker(-compose|-buildx|[-.]?\d[\d.]*)?$/.test(basename(program));
}

export function parseCall(args: readonly string[], cwd: string): Call {
  const end = args.findIndex((arg, at) => !arg.startsWith('-') && !TAKES_VALUE.test(args[at - 1] ?? ''));
  const flags = end < 0 ? args : args.slice(0, end);
  let targetFlag: string | undefined;
  let config: string | undefined;
  for (const [at, flag] of flags.entries()) {
    targetFlag ??= /^(-D*[Hc]|--host|--context|--tls\w*)/.exec(flag)?.[0];
    if (flag === '--config') config = flags[at + 1];
    if (flag.startsWith('--config=')) config = flag.slice('--config='.length);
  }
  return { targetFlag, config: config && resolve(cwd, config), subcommand: args[end] };
}

/**
 * A daemon's address and, over TCP, where the certificates for it are: a call that brings other certificates must not
 * get the rights of the sidecar's. Empty if the CLI would find no daemon.
 */
export function targetOf(env: NodeJS.ProcessEnv): string {
  try {
    const { host, context } = findDaemon(env);
    if (/^(unix|ssh):/.test(host)) return host;
    if (context) return `${host} ${context} ${configFolder(env)}`;
    if (!env.DOCKER_TLS_VERIFY && !env.DOCKER_TLS) return host;
    return `${host} ${env.DOCKER_TLS_VERIFY ? 'verified' : 'unverified'} ${env.DOCKER_CERT_PATH || configFolder(env)}`;
  } catch {
    return '';
  }
}

/** The variables that a process under `run` would have had without it. */
export function withoutRun(routing: Routing, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const restored = Object.entries(routing.hidden).filter(([name]) => env[name] === undefined);
  return {
    ...env,
    ...Object.fromEntries(restored),
    DOCKER_HOST: env.DOCKER_HOST === routing.listener ? routing.host : env.DOCKER_HOST,
    PATH: env.PATH?.replace(`${routing.folder}:`, ''),
  };
}

export function isGuarded(routing: Routing, env: NodeJS.ProcessEnv, config?: string): boolean {
  const target = targetOf({ ...withoutRun(routing, env), ...(config && { DOCKER_CONFIG: config }) });
  if (target === routing.guarded) return true;
  // --docker-upstream stands in for the initial target, but not in a call that asks for that target by name.
  const namesContext = Boolean(env.DOCKER_CONTEXT) || existsSync(join(routing.folder, CONTEXT_CHOSEN));
  return target === routing.initial && env.DOCKER_HOST === routing.listener && (Boolean(routing.host) || !namesContext);
}
