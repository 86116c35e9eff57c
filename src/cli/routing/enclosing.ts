// A `run` within the command of another. The outer one holds the lock and the undo, so it must see the writes too.
import type { Command } from '../../fronts/clients.ts';
import { FRONTS } from '../../fronts/index.ts';
import { createUpstream, type Upstream } from '../../relay/upstream.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { findListener, ROUTES_VARIABLE, type Route, standsIn, toEnv, toVariables, withoutRoute } from './route.ts';
import { fingerprintOf } from './servers.ts';

export interface Enclosing {
  /** By front. Empty if there is no outer `run`. */
  readonly routes: Readonly<Record<string, Route>>;
  /** The variables in which this `run` finds its upstreams. */
  readonly env: NodeJS.ProcessEnv;
}

export function findEnclosing(given: NodeJS.ProcessEnv, command?: Command): Enclosing {
  const routes = JSON.parse(given[ROUTES_VARIABLE] || '{}') as Record<string, Route>;
  let env = given;
  for (const definition of FRONTS) {
    const route = routes[definition.name];
    if (!route) continue;
    // An upstream that a flag named is known only to the outer `run`.
    const isTaken = standsIn(definition, route, given, command);
    env = isTaken ? { ...env, ...toEnv(route.redirected) } : withoutRoute(route, env);
  }
  return { routes, env };
}

/** The variables from which the command starts. A front that this `run` lacks stays as the outer one left it. */
export function commandEnv(
  { routes, env }: Enclosing,
  given: NodeJS.ProcessEnv,
  fronts: readonly FrontConfig[],
): NodeJS.ProcessEnv {
  const lacking = Object.entries(routes).filter(([name]) => !fronts.some(({ definition }) => definition.name === name));
  const names = lacking.flatMap(([, { redirected }]) => Object.keys(redirected));
  return { ...env, ...toEnv(toVariables(names, given)) };
}

/**
 * The outer listener in place of an upstream that the outer `run` guards. Until `hasClients`, all calls are this
 * sidecar's own, such as those for a lock, and must not pass for the outer deploy's.
 */
export function throughEnclosing(
  { routes }: Enclosing,
  { definition }: FrontConfig,
  upstream: Upstream,
  hasClients: () => boolean,
): Upstream {
  const route = routes[definition.name];
  const listener =
    route && (findListener(route, fingerprintOf(upstream)) ?? findListener(route, upstream.endpoint.url));
  // One front is enough for a state lock, and a second one would wait for the first one's claim.
  if (!listener || definition.clients.backend) return upstream;
  const endpoint = definition.upstream.address.parse(listener.url);
  const outer = endpoint.url === upstream.endpoint.url ? upstream : createUpstream(endpoint);
  return definition.deploy ? { ...outer, isOwnCall: () => !hasClients() } : outer;
}
