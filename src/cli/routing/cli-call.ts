// Where one call of docker, nomad, etcdctl or swarmctl goes: to the listener if it is meant for the guarded cluster,
// and else where it would have gone without `run`.
import type { Cli } from '../../fronts/clients.ts';
import type { Decision, Detour, Guarded } from './decision.ts';
import { listenersFor, ROUTES_VARIABLE, withoutRoute } from './route.ts';
import { isSameCluster } from './same-cluster.ts';
import { endpointsOf, placeOf, targetOf, upstreamsOf } from './servers.ts';
import type { ShimCall } from './shims.ts';

export async function routeCliCall(guarded: Guarded, cli: Cli, call: ShimCall): Promise<Decision> {
  const { front, route } = guarded;
  const { definition } = front;
  const direct = { ...call, env: withoutRoute(route, call.env) };
  const intent = cli.intent(call);
  if (intent === 'local' || intent === 'selects') return { call: direct, detours: [] };
  const listeners = listenersFor(definition, route, call.env, call);
  if (listeners) return toListeners(guarded, cli, direct, listeners);

  // Only a deploy means the same on every server of a cluster. `docker ps` and `nomad node drain -self` do not.
  const [own] = intent === 'deploys' ? upstreamsOf(definition, direct.env, call) : [];
  const isSame = own && (await isSameCluster(definition, front.upstream, own));
  if (isSame) return toListeners(guarded, cli, direct, [route.listeners[0]?.url ?? '']);
  if (intent === 'reads') return { call: direct, detours: [] };

  const past = (kind: Detour['kind'], cause: string): Decision => {
    const sentence = `a call of ${cli.name} is not guarded: ${cause}`;
    return { call: direct, detours: [{ front: definition.name, kind, sentence, deploys: intent === 'deploys' }] };
  };
  const [endpoint] = endpointsOf(definition, targetOf(definition, direct.env, direct));
  if (!endpoint) return past('unguardable', `its server is not known; name it in ${definition.clients.variables[0]}`);
  if (isSame === undefined && placeOf(endpoint) === placeOf(front.upstream.endpoint))
    return past('unguardable', `it has TLS or proxy settings of its own for ${endpoint.url}; set them before \`run\``);
  return past('elsewhere', `it goes to ${endpoint.url}, and the sidecar to ${front.upstream.endpoint.url}`);
}

function toListeners({ front, givenUpstream }: Guarded, cli: Cli, call: ShimCall, urls: readonly string[]): Decision {
  const { parse } = front.definition.listen.address;
  const [first = '', ...others] = urls;
  const { env, args } = cli.guard({
    ...call,
    listener: parse(first),
    otherListeners: others.map(parse),
    givenUpstream,
  });
  return {
    call: { ...call, args: args ?? call.args, env: { ...call.env, ...env, [ROUTES_VARIABLE]: '' } },
    detours: [],
  };
}
