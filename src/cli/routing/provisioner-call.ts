// One call of Terraform or its like, whose providers and backend may be clients of several fronts at once.
import { provisionerOf } from '../../fronts/shared/provisioners.ts';
import type { Decision, Detour, Guarded } from './decision.ts';
import { findListener, listenersFor, withoutRoute } from './route.ts';
import { endpointsOf, placeOf, targetOf } from './servers.ts';
import type { ShimCall } from './shims.ts';
import { type Configuration, changesResources, readConfiguration } from './terraform-files.ts';

export interface ProvisionerDecision extends Decision {
  /** The fronts that hold the state of this call's configuration. */
  readonly backends: readonly string[];
}

export function routeProvisionerCall(all: readonly Guarded[], call: ShimCall): ProvisionerDecision {
  const configuration = readConfiguration(call);
  const detours: Detour[] = [];
  const backends: string[] = [];
  let { env } = call;
  for (const guarded of all) {
    const { front, route, givenUpstream } = guarded;
    const { name, clients, listen } = front.definition;
    const holdsState = clients.backend && configuration?.hasBackend(clients.backend);
    if (holdsState) backends.push(name);
    // OpenStack's provider shares the backend's variable, and would store the listener's address in temporary URLs.
    const isUnwanted = holdsState === false && route.isWithheld;
    const urls = isUnwanted ? undefined : listenersFor(front.definition, route, env, call);
    const [listener, ...otherListeners] = (urls ?? []).map(listen.address.parse);
    env = withoutRoute(route, env);
    const redirect = listener && clients.redirect({ ...call, env, listener, otherListeners, givenUpstream });
    env = { ...env, ...redirect?.env };
    const isRedirected = redirect?.env[clients.variables[0]] !== undefined;
    if (configuration && changesResources(call))
      detours.push(...findDetours(guarded, call, configuration, isRedirected));
  }
  return { call: { ...call, env }, detours, backends };
}

function findDetours({ front, route }: Guarded, call: ShimCall, files: Configuration, isRedirected: boolean): Detour[] {
  const { definition, upstream } = front;
  const { provider, variables } = definition.clients;
  if (!provider) return [];
  const own = files.ownAddresses(provider);
  // A module may hold the resources of a provider that the root configures.
  if (!files.declares(provider) && !(files.hasModules && own.length > 0)) return [];
  const detour = (kind: Detour['kind'], cause: string): Detour => ({
    front: definition.name,
    kind,
    sentence: `the ${provider.name} provider of ${provisionerOf(call.program)} is not guarded: ${cause}`,
    deploys: files.declares(provider),
  });
  if (own.length === 0)
    return isRedirected ? [] : [detour('elsewhere', `set ${variables[0]} to its server before \`run\``)];
  return own.flatMap(({ setting, text }) => {
    const cause = `its block sets ${setting}; remove that, and set ${variables[0]} before \`run\``;
    const isAddress = text !== undefined && setting === provider.settings[0];
    const [endpoint] = isAddress ? endpointsOf(definition, targetOf(definition, { [variables[0]]: text })) : [];
    if (!endpoint) return [detour('unknown', cause)];
    if (findListener(route, endpoint.url)) return [];
    return [detour(placeOf(endpoint) === placeOf(upstream.endpoint) ? 'unguardable' : 'elsewhere', cause)];
  });
}
