// Works out a front's Route, once its listeners are bound and before the command starts.
import type { Redirect } from '../../fronts/clients.ts';
import { isAlwaysDirect } from '../../relay/proxy-rules.ts';
import type { Values } from '../../settings/setting.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { isNamed } from '../select-fronts.ts';
import { perUpstream } from '../sidecar.ts';
import type { Guarded } from './decision.ts';
import { describeTarget, findListener, type Route, toEnv, toVariables } from './route.ts';
import { findOwnChoice, findOwnProxy, type Script } from './scripts.ts';
import { endpointsOf, fingerprintOf, placeOf, targetOf, upstreamsOf } from './servers.ts';
import { type ShimCall, findProgram } from './shims.ts';
import { holdsStateHere } from './terraform-files.ts';

export interface RoutePlan extends Guarded {
  readonly redirect: Redirect;
  /** Says which clients of a script are not guarded. */
  readonly warning?: string;
}

export interface Surroundings {
  readonly values: Values;
  /** With the variables in which the upstreams were found. */
  readonly command: ShimCall;
  readonly scripts: readonly Script[];
  /** Where each front listens, by name. */
  readonly urls: Readonly<Record<string, string>>;
  readonly outerRoutes: Readonly<Record<string, Route>>;
}

export function planRoute(
  front: FrontConfig,
  { values, command, scripts, urls, outerRoutes }: Surroundings,
): RoutePlan {
  const { definition } = front;
  const outer = outerRoutes[definition.name];
  // Behind an outer `run` whose flag named the upstream, the user's own variables are those that the outer one replaced.
  const inherited = outer && findListener(outer, front.upstream.endpoint.url) && outer;
  const env = { ...command.env, ...(inherited && toEnv(inherited.own)) };
  const givenUpstream = values.get(definition.upstream.address) ?? (inherited && front.upstream.endpoint);
  // Flags may give the sidecar other certificates than the user's CLI has.
  const usual = givenUpstream ? [] : upstreamsOf(definition, env, command).map(fingerprintOf);
  const listeners = perUpstream(front).map(({ name, upstream }, at) => {
    const fingerprint = fingerprintOf(upstream);
    const before = outer && (findListener(outer, fingerprint) ?? findListener(outer, upstream.endpoint.url));
    const names = [fingerprint, ...usual.slice(at, at + 1), ...(before ? [before.url, ...before.names] : [])];
    return { url: urls[name] ?? '', names };
  });
  const { parse } = definition.listen.address;
  const [listener = front.listen, ...otherListeners] = listeners.map(({ url }) => parse(url));
  const redirect = definition.clients.redirect({ ...command, env, listener, otherListeners, givenUpstream });
  const changed = Object.keys(redirect.env);
  const chooser = givenUpstream ? undefined : findChooser(front, env, scripts);
  const isForProvisioners = definition.autoStart === 'provisioner' && !isNamed(definition, values);
  const route = {
    listeners,
    own: toVariables(changed, env),
    redirected: toVariables(changed, redirect.env),
    isWithheld: chooser !== undefined || (isForProvisioners && !holdsStateHere(definition)),
    standsInFor: givenUpstream && describeTarget(definition, env),
  };
  // Most scripts from a pipe have nothing to do with most kinds of cluster.
  const isWorthSaying = chooser && (!chooser.isUnread || findProgram(definition.clients.cli?.name ?? '', env.PATH));
  const warning =
    isWorthSaying &&
    `${chooser.name} may choose its own ${definition.name} server, so ${definition.clients.variables[0]} is left as it ` +
      'is, and only CLIs that are found on PATH are guarded';
  return { front, route, givenUpstream, redirect, warning: warning || redirect.warning };
}

/** The script whose calls the listener's address would take away from another cluster. */
function findChooser(front: FrontConfig, env: NodeJS.ProcessEnv, scripts: readonly Script[]): Script | undefined {
  const { definition, upstream } = front;
  const [address] = definition.clients.variables;
  // Loopback addresses, sockets and ssh are never proxied.
  const mayBeProxied = upstream.endpoint.transport === 'tcp' && !isAlwaysDirect({}, upstream.endpoint);
  const proxying = mayBeProxied ? findOwnProxy(scripts) : undefined;
  if (proxying || env[address]) return proxying;
  return findOwnChoice(scripts, definition.clients, (text) => {
    const [endpoint] = endpointsOf(definition, targetOf(definition, { [address]: text }));
    return endpoint !== undefined && placeOf(endpoint) === placeOf(upstream.endpoint);
  });
}
