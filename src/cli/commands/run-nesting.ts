// A `run` inside the command of another: it inherits that deploy's lock, and writes through that deploy's sidecar.
import { tlsSettingsOf } from '../../fronts/definition.ts';
import { deployOf, type LockStore } from '../../release/lock-contract.ts';
import { type Values, variableName } from '../../settings/setting.ts';
import type { FrontConfig } from '../flags/front-config.ts';

export const LOCKS_VARIABLE = 'SPECGATE_RUN_LOCKS';
const LIST_TIMEOUT_MS = 35_000;

/** The lock of an enclosing `run`, in one cluster. */
export interface OuterLock {
  readonly name: string;
  readonly deploy: string;
  readonly front: string;
  /** Of that run's sidecar. */
  readonly url: string | undefined;
}

export function outerLocks({ env }: Values): OuterLock[] {
  try {
    const locks = JSON.parse(env[LOCKS_VARIABLE] ?? '[]') as OuterLock[];
    return locks.filter(({ name, deploy }) => typeof name === 'string' && typeof deploy === 'string');
  } catch {
    // Taking the lock anew is always safe.
    return [];
  }
}

/** The same name may be another lock in another cluster, so a `run` that was pointed elsewhere asks who holds it. */
export async function isInherited(
  name: string,
  { definition, upstream }: FrontConfig,
  store: LockStore,
  outer: readonly OuterLock[],
): Promise<boolean> {
  const candidates = outer.filter((lock) => lock.name === name && lock.front === definition.name);
  if (candidates.length === 0) return false;
  if (candidates.some(({ url }) => url === upstream.endpoint.url)) return true;
  const held = await store.list(AbortSignal.timeout(LIST_TIMEOUT_MS)).catch(() => []);
  return held.some(({ holder }) => holder && candidates.some(({ deploy }) => deploy === deployOf(holder)));
}

/** What a nested `run` must find in its environment. */
export function nestedEnv(
  { env }: Values,
  fronts: readonly FrontConfig[],
  urls: Readonly<Record<string, string>>,
  locks: readonly OuterLock[],
): NodeJS.ProcessEnv {
  const nested: NodeJS.ProcessEnv = locks.length > 0 ? { [LOCKS_VARIABLE]: JSON.stringify(locks) } : {};
  for (const { definition } of fronts) {
    // With our own variables it would go straight to the cluster, and this deploy would not see its changes.
    const address = variableName(definition.upstream.address);
    if (env[address]) nested[address] = urls[definition.name];
    for (const setting of [definition.listen.address, ...tlsSettingsOf(definition)])
      nested[variableName(setting)] = undefined;
  }
  return nested;
}
