// Asks two servers whether they belong to one cluster, since an address alone cannot say that they do not.
import type { FrontDefinition } from '../../fronts/definition.ts';
import { type Json, parseJson } from '../../json/value.ts';
import { HttpClient } from '../../relay/http/client.ts';
import type { Upstream } from '../../relay/upstream.ts';

/** Long enough for an ssh login. */
const TIMEOUT_MS = 10_000;

/** Undefined if either server does not tell. */
export async function isSameCluster(
  { clients }: FrontDefinition,
  guarded: Upstream,
  other: Upstream,
): Promise<boolean | undefined> {
  const idOf = async (upstream: Upstream): Promise<string | undefined> => {
    const client = new HttpClient(upstream);
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const get = async (target: string): Promise<Json | undefined> => {
      const { status, body } = await client.fetch({ method: 'GET', target, headers: [] }, { signal });
      return status === 200 ? parseJson(body.toString()) : undefined;
    };
    return clients.clusterId?.(get).catch(() => undefined);
  };
  const own = await idOf(guarded);
  const others = own && (await idOf(other));
  return others ? others === own : undefined;
}
