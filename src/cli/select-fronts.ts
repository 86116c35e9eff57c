// Which fronts start: those that a setting names, and those that the user's own CLIs point to.
import { once } from 'node:events';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Command, variable } from '../fronts/clients.ts';
import { type FrontDefinition, ownSettingsOf } from '../fronts/definition.ts';
import { FRONTS } from '../fronts/index.ts';
import { PROVISIONERS, provisionerOf } from '../fronts/shared/provisioners.ts';
import { UnusableProxy } from '../relay/proxy-rules.ts';
import { UsageError, type Values } from '../settings/setting.ts';
import { type FrontConfig, type Placement, readFront } from './flags/front-config.ts';
import { lendsRights } from './listener-access.ts';
import { findEnclosing } from './routing/enclosing.ts';
import { targetOf } from './routing/servers.ts';
import { findProgram } from './routing/shims.ts';
import { holdsStateHere } from './routing/terraform-files.ts';

const CONNECT_TIMEOUT_MS = 2_000;

/** For `serve` and `doctor`, where a flag leaves out the other fronts. A default address counts if something is there. */
export async function selectServeFronts(given: Values): Promise<FrontConfig[]> {
  // In a script under `run`, the address variables are set whether or not the user has such a cluster.
  const values = given.withEnv(findEnclosing(given.env).env);
  const read = (definition: FrontDefinition): FrontConfig =>
    readFront(definition, values, defaultPlacement(values.env));
  const named = FRONTS.filter((definition) => isNamed(definition, values));
  if (named.length > 0) return named.map(read);
  const tried = FRONTS.filter((definition) => startsWithoutFlags(definition, values.env)).map(read);
  const present = await presentAmong(tried);
  if (present.length > 0) return present;
  throw new UsageError(
    `nothing answers at ${tried.map(({ upstream }) => upstream.endpoint.url).join(' or ')}. ` +
      'Name an upstream, as in --docker-upstream URL or --nomad-upstream URL',
  );
}

/** For `run`. A CLI that is set up wrongly must not stop a command that never uses it, so it is only reported. */
export function selectRunFronts(
  values: Values,
  command: Command & { readonly folder: string },
  isRelease: boolean,
  warn: (text: string) => void,
): FrontConfig[] {
  const place = privatePlacement(command.folder);
  return FRONTS.flatMap((definition) => {
    if (isNamed(definition, values)) return [readFront(definition, values, place, command)];
    if (!startsWithoutFlags(definition, values.env, command)) return [];
    try {
      return [readFront(definition, values, place, command)];
    } catch (error) {
      // The command's writes would succeed unseen, and the deploy would be reported as a success.
      if (isRelease && (error as Error).cause instanceof UnusableProxy && mayDeployTo(definition, values, command))
        throw new UsageError(`the deploy cannot be guarded: ${(error as Error).message}`);
      warn(`${definition.name} is not guarded: ${(error as Error).message}`);
      return [];
    }
  });
}

function mayDeployTo(definition: FrontDefinition, values: Values, command: Command): boolean {
  const meant = frontOfCli(command, values.env) ?? FRONTS.find((front) => front.deploy && isNamed(front, values));
  return definition.deploy !== undefined && (meant ?? definition) === definition;
}

export function isNamed(definition: FrontDefinition, values: Values): boolean {
  return ownSettingsOf(definition).some((setting) => values.has(setting));
}

/** The front whose own CLI this program is. */
export function frontOfCli({ program }: Command, env: NodeJS.ProcessEnv): FrontDefinition | undefined {
  return FRONTS.find(({ clients }) => clients.cli?.is(program, env));
}

function startsWithoutFlags(definition: FrontDefinition, env: NodeJS.ProcessEnv, command?: Command): boolean {
  const { autoStart, clients } = definition;
  if (autoStart === 'provisioner') {
    if (!command || !variable(env, clients.variables[0]) || frontOfCli(command, env)) return false;
    // Any script may call one of them.
    const isAtHand = provisionerOf(command.program) ?? PROVISIONERS.some((name) => findProgram(name, env.PATH));
    return Boolean(isAtHand) || holdsStateHere(definition);
  }
  if (autoStart !== 'variable') return autoStart === 'default-address';
  const target = targetOf(definition, env, command);
  // With no target, a variable is set wrongly, and readFront will say how.
  return !target || target.source !== undefined;
}

/**
 * Every user of the machine can reach a loopback port, so a socket is safer. But older Nomad clients know no sockets,
 * so a front that takes http:// gets a port unless the sidecar would lend its rights there.
 */
function privatePlacement(folder: string): Placement {
  return ({ name, listen }, upstream) => {
    const portWillDo = listen.schemes.includes('http') && !lendsRights(upstream);
    if (portWillDo || !listen.schemes.includes('unix')) return 'http://127.0.0.1:0';
    return `unix://${join(folder, `${name}.sock`)}`;
  };
}

/** Only root can make sockets in /run/specgate, so other users get a folder of their own. */
function defaultPlacement(env: NodeJS.ProcessEnv): Placement {
  const own = env.XDG_RUNTIME_DIR ? join(env.XDG_RUNTIME_DIR, 'specgate') : join(homedir(), '.specgate');
  return ({ listen }) =>
    process.geteuid?.() === 0 ? listen.example : listen.example.replace('/run/specgate', () => own);
}

/** The fronts whose upstream the user named, or at whose default address something listens. */
export async function presentAmong(fronts: readonly FrontConfig[]): Promise<FrontConfig[]> {
  const present = await Promise.all(fronts.map(async (front) => front.source !== undefined || isListening(front)));
  return fronts.filter((_front, at) => present[at]);
}

async function isListening({ upstream }: FrontConfig): Promise<boolean> {
  const socket = upstream.dial();
  try {
    await once(socket, 'connect', { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    return true;
  } catch (error) {
    // A socket that is closed to this user is there, and the user should hear why it cannot be used.
    return (error as NodeJS.ErrnoException).code === 'EACCES';
  } finally {
    socket.destroy();
  }
}

/** The stack, if the command is `docker stack deploy` itself. */
export function stackIn({ program, args }: Command): string | undefined {
  return FRONTS.map(({ deploy }) => deploy?.lockName?.(program, args)).find(Boolean);
}
