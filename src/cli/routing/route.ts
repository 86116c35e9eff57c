// What `run` changed in the environment for one front, and which calls are meant for the server behind that front.
import type { Command } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import { endpointsOf, fingerprintOf, targetOf, upstreamsOf } from './servers.ts';

/** Holds each front's Route, for a nested `run`. It is empty in a call that has been sent to a listener. */
export const ROUTES_VARIABLE = 'SPECGATE_RUN_ROUTES';

/** Plain data. In `own` and `redirected`, null is an unset variable. */
export interface Route {
  /** One for each guarded server. */
  readonly listeners: readonly Listener[];
  /** The variables as the user had them. */
  readonly own: Variables;
  /** The variables that send clients to the listeners. */
  readonly redirected: Variables;
  /** The command starts with the user's variables, and only a call that passes a shim is redirected. */
  readonly isWithheld: boolean;
  /** Present if a flag named the upstream, which then stands in for what this describes: the user's usual server. */
  readonly standsInFor?: string;
}

export interface Listener {
  readonly url: string;
  /** The fingerprints and the addresses by which a call may name the server behind it. */
  readonly names: readonly string[];
}

export type Variables = Readonly<Record<string, string | null>>;

export function toVariables(names: readonly string[], env: NodeJS.ProcessEnv): Variables {
  return Object.fromEntries(names.map((name) => [name, env[name] ?? null]));
}

export function toEnv(variables: Variables): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value ?? undefined]));
}

/** The variables that a process under `run` would have had without this route. */
export function withoutRoute({ own, redirected, isWithheld }: Route, env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  // A script that has cleared its whole environment would have cleared the variables that `run` removed too.
  const hasRemoved = !isWithheld && env[ROUTES_VARIABLE] !== undefined;
  const untouched = Object.keys(redirected).filter((name) =>
    redirected[name] === null ? hasRemoved && env[name] === undefined : env[name] === redirected[name],
  );
  return { ...env, ...toEnv(toVariables(untouched, toEnv(own))) };
}

export function describeTarget(definition: FrontDefinition, env: NodeJS.ProcessEnv, command?: Command): string {
  const target = targetOf(definition, env, command);
  return JSON.stringify([endpointsOf(definition, target).map(({ url }) => url), target?.source]);
}

/** Whether the upstream that a flag named takes this call, as it takes every call that names no server of its own. */
export function standsIn(definition: FrontDefinition, route: Route, env: NodeJS.ProcessEnv, call?: Command): boolean {
  const [address] = definition.clients.variables;
  const namesContext = !route.own[address] && definition.clients.cli?.contexts?.isChosen(env);
  if (route.standsInFor === undefined || env[address] !== route.redirected[address] || namesContext) return false;
  return route.standsInFor === describeTarget(definition, withoutRoute(route, env), call);
}

/** The listener for each server of the call, if the route guards them all. */
export function listenersFor(
  definition: FrontDefinition,
  route: Route,
  env: NodeJS.ProcessEnv,
  call?: Command,
): string[] | undefined {
  if (standsIn(definition, route, env, call)) return route.listeners.map(({ url }) => url);
  const own = withoutRoute(route, env);
  const lookUp = (names: readonly string[]): string[] | undefined => {
    const urls = names.flatMap((name) => findListener(route, name)?.url ?? []);
    return urls.length > 0 && urls.length === names.length ? urls : undefined;
  };
  const addresses = endpointsOf(definition, targetOf(definition, own, call)).map(({ url }) => url);
  return lookUp(addresses) ?? lookUp(upstreamsOf(definition, own, call).map(fingerprintOf));
}

export function findListener({ listeners }: Route, name: string): Listener | undefined {
  // Swift's address has a path after the listener's.
  return listeners.find(({ url, names }) => `${name}/`.startsWith(`${url}/`) || names.includes(name));
}
