// A CLI under sudo misses both the variables and its shim, so it gets the listener's address as a flag.
import { execFile } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { promisify } from 'node:util';
import type { Cli } from '../../fronts/clients.ts';
import type { Decision, Detour, Guarded } from './decision.ts';
import { findListener, listenersFor, withoutRoute } from './route.ts';
import { readScripts } from './scripts.ts';
import { endpointsOf, placeOf, targetOf } from './servers.ts';
import type { ShimCall } from './shims.ts';
import type { Sudo } from './sudo.ts';

const REMEDY = 'put sudo before specgate, as in `sudo specgate run -- COMMAND`';

export async function routeSudoCall(guarded: Guarded, cli: Cli, call: ShimCall, sudo: Sudo): Promise<Decision> {
  const { front, route } = guarded;
  const { command } = sudo;
  const intent = cli.intent(command);
  const direct = { ...call, env: withoutRoute(route, call.env) };
  const past = (kind: Detour['kind'], cause: string, started: ShimCall = direct): Decision => {
    const sentence = `a call of sudo ${cli.name} is not guarded: ${cause}`;
    const detour = { front: front.definition.name, kind, sentence, deploys: intent === 'deploys' };
    return { call: started, detours: intent === 'reads' ? [] : [detour] };
  };
  if (intent === 'local' || intent === 'selects') return { call: direct, detours: [] };
  if (!cli.withAddress) return past('unknown', `sudo drops its address; ${REMEDY}`, call);
  const obstacle = findObstacle(guarded, sudo);
  if (obstacle) return past('unguardable', `${obstacle}; ${REMEDY}`);

  const isMeant = cli.contexts ? await askCli(guarded, cli, direct, sudo) : isMeantByVariables(guarded, call, sudo);
  if (isMeant === 'if kept') return past('unknown', `sudo drops its address; ${REMEDY}`, call);
  if (isMeant === undefined) return past('unguardable', `it is not certain which server it means; ${REMEDY}`);
  if (!isMeant) return past('elsewhere', `it goes to another server than ${front.upstream.endpoint.url}`);
  const args = cli.withAddress(command.args, route.listeners[0]?.url ?? '');
  // With these variables kept, the CLI would speak TLS to the listener.
  const { env } = cli.guard({ ...command, env: direct.env, listener: front.listen, otherListeners: [] });
  const removed = Object.entries(env).filter(([, value]) => value === undefined);
  const started = { ...direct, env: { ...direct.env, ...Object.fromEntries(removed) } };
  return { call: { ...started, args: [...sudo.options, command.program, ...args] }, detours: [] };
}

/** A script under sudo finds no shims, and its clients find the listener only if sudo keeps their variable. */
export function routeSudoScript(all: readonly Guarded[], call: ShimCall, sudo: Sudo): Decision {
  const text = readScripts(sudo.command, call.env)
    .map((script) => script.text)
    .join('\n');
  const detours = all.flatMap(({ front: { definition }, route }): Detour[] => {
    const { cli, variables } = definition.clients;
    const [address] = variables;
    const passed = sudo.assigned[address] ?? (sudo.keeps(address) ? call.env[address] : undefined);
    if (!cli || passed === route.redirected[address]) return [];
    const calls = [...text.matchAll(new RegExp(String.raw`\b${cli.name}[ \t]+([^\n;|&]+)`, 'g'))];
    if (!calls.some(([, rest = '']) => cli.intent({ program: cli.name, args: rest.split(/\s+/) }) === 'deploys'))
      return [];
    const sentence = `the ${cli.name} calls of sudo ${sudo.command.program} are not guarded; ${REMEDY}`;
    return [{ front: definition.name, kind: 'unguardable', sentence, deploys: true }];
  });
  return { call, detours };
}

function findObstacle({ front: { upstream } }: Guarded, { user }: Sudo): string | undefined {
  if (user !== 'root' && user !== '#0') return `${user} may not use the sidecar`;
  if (upstream.endpoint.transport !== 'unix') return undefined;
  try {
    accessSync(upstream.endpoint.path, constants.W_OK);
    return undefined;
  } catch (error) {
    return `the sidecar cannot open ${upstream.endpoint.path} (${(error as NodeJS.ErrnoException).code})`;
  }
}

/** Root's contexts are in files that only root can read, so the CLI itself is asked, under the same sudo. */
async function askCli({ front, route }: Guarded, cli: Cli, call: ShimCall, sudo: Sudo): Promise<boolean | undefined> {
  const { definition, upstream } = front;
  const query = cli.contexts?.addressQuery(sudo.command.args);
  let target = targetOf(definition, {}, sudo.command);
  if (query) {
    const args = [...sudo.options, sudo.command.program, ...query];
    const asking = promisify(execFile)(call.program, args, { env: call.env, cwd: call.cwd });
    asking.child.stdin?.end();
    const address = (await asking.catch(() => undefined))?.stdout.trim();
    target = address ? targetOf(definition, { [definition.clients.variables[0]]: address }) : undefined;
  }
  const [endpoint] = endpointsOf(definition, target);
  if (!endpoint) return undefined;
  return placeOf(endpoint) === placeOf(upstream.endpoint) || findListener(route, endpoint.url) !== undefined;
}

/** The sudoers file may keep the caller's variables or drop them, so the call is judged both ways. */
function isMeantByVariables({ front, route }: Guarded, call: ShimCall, sudo: Sudo): boolean | 'if kept' | undefined {
  const { definition } = front;
  const isMeant = (env: NodeJS.ProcessEnv): boolean =>
    listenersFor(definition, route, { ...env, ...sudo.assigned }, sudo.command) !== undefined;
  const ifKept = isMeant(call.env);
  const ifDropped = isMeant(Object.fromEntries(Object.entries(call.env).filter(([name]) => sudo.keeps(name))));
  if (ifKept === ifDropped) return ifKept;
  return ifKept ? 'if kept' : undefined;
}
