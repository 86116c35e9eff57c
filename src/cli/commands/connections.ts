// The clusters that a command asks by itself, with no proxy.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, FrontDefinition } from '../../fronts/definition.ts';
import { HttpClient } from '../../relay/http/client.ts';
import { CALL_TIMEOUT_MS, LEASE_MS, RENEW_MS } from '../../release/lease.ts';
import type { ListedLock, LockStore } from '../../release/lock-contract.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { selectServeFronts } from '../select-fronts.ts';

/** Over ssh each connection is a login, and Nomad allows one address a hundred. */
const MAX_CONNECTIONS = 6;

export interface Reached extends Connection {
  readonly definition: FrontDefinition;
  readonly url: string;
}

export async function connect(values: Values): Promise<Reached[]> {
  const fronts = (await selectServeFronts(values)).flatMap(({ definition, upstream }) => {
    const connecting = definition.deploy?.connect(
      new HttpClient(upstream, undefined, { maxConnections: MAX_CONNECTIONS }),
      values,
    );
    return connecting?.then((connection) => ({ ...connection, definition, url: upstream.endpoint.url })) ?? [];
  });
  if (fronts.length === 0)
    throw new UsageError(
      'found no Swarm or Nomad to ask; set DOCKER_HOST or NOMAD_ADDR, or give --docker-upstream or --nomad-upstream',
    );
  return Promise.all(fronts);
}

export function listAll(store: LockStore): Promise<ListedLock[]> {
  return store.list(AbortSignal.timeout(CALL_TIMEOUT_MS));
}

/** A lock has expired if the cluster's clocks say so and, since clocks can be wrong, it also misses its next renewal. */
export async function listLive(store: LockStore): Promise<ListedLock[]> {
  const listed = await listAll(store);
  const expired = listed.filter(({ idleMs = 0 }) => idleMs >= LEASE_MS).map(({ version }) => version);
  if (expired.length === 0) return listed;
  await sleep(1.5 * RENEW_MS);
  return (await listAll(store)).filter(({ version }) => !expired.includes(version));
}

/** A cluster that cannot be asked does not hide what another has. `failures` has the reason for each such cluster. */
export async function askEach<T>(
  clusters: readonly Reached[],
  ask: (cluster: Reached) => Promise<T[]>,
): Promise<{ found: T[]; failures: { reached: Reached; message: string }[] }> {
  const answers = await Promise.allSettled(clusters.map(ask));
  return {
    found: answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : [])),
    failures: answers.flatMap((answer, at) =>
      answer.status === 'rejected'
        ? { reached: clusters[at] as Reached, message: (answer.reason as Error).message }
        : [],
    ),
  };
}
