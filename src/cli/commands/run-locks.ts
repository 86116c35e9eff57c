// Which lock a deploy takes, and in which cluster.
import { randomUUID } from 'node:crypto';
import type { Command } from '../../fronts/clients.ts';
import type { FrontDefinition } from '../../fronts/definition.ts';
import type { Cluster } from '../../release/contract.ts';
import type { Deps } from '../../release/deps.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import { Locks } from '../../release/locks.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { runActor } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { lockName, type ReleaseOptions } from '../flags/release.ts';
import { isNamed, presentAmong, stackIn } from '../select-fronts.ts';
import { isInherited, nestedEnv, type OuterLock, outerLocks } from './run-nesting.ts';

export interface LockChoice {
  readonly values: Values;
  readonly command: Command;
  /** Absent if the deploy takes no lock. */
  readonly name: string | undefined;
  readonly timeoutMs: number;
  readonly targets: ReadonlyMap<FrontConfig, Cluster>;
  /** Where the sidecar listens, by front. */
  readonly urls: Readonly<Record<string, string>>;
}

/** `env` is added to the command's environment. `holder` is absent unless this `run` holds the lock itself. */
export async function chooseLocks(
  { values, command, name, timeoutMs, targets, urls }: LockChoice,
  deps: Deps,
): Promise<{ locks: Locks; env: NodeJS.ProcessEnv; holder?: string }> {
  const capable = [...targets.keys()];
  const outer = outerLocks(values);
  if (name === undefined) return { locks: new Locks(undefined, deps), env: nestedEnv(values, capable, urls, outer) };
  const holder = { id: randomUUID(), actor: runActor(values) };
  const clusters = await clustersToLock(capable, values, command, outer);
  const stores: LockStore[] = [];
  const own: OuterLock[] = [];
  for (const [front, { locks: store }] of targets) {
    if (!clusters.includes(front) || (await isInherited(name, front, store, outer))) continue;
    stores.push(store);
    own.push({ name, deploy: holder.id, front: front.definition.name, url: urls[front.definition.name] });
  }
  const env = nestedEnv(values, capable, urls, [...outer, ...own]);
  if (stores.length > 0) return { locks: new Locks({ stores, name, holder, timeoutMs }, deps), env, holder: holder.id };
  deps.progress.say(`the enclosing run holds the lock ${JSON.stringify(name)} for this one`);
  return { locks: new Locks(undefined, deps), env };
}

export function lockNameFor({ lock, atomic }: ReleaseOptions, command: Command): string | undefined {
  if (lock !== undefined || !atomic) return lock;
  const implied = stackIn(command);
  if (implied) return lockName(implied);
  throw new UsageError('--atomic needs --lock NAME, unless the command is `docker stack deploy`');
}

/** The cluster of the command's own CLI, or those that flags name, or an enclosing run's, or the only one that there is. */
async function clustersToLock(
  capable: readonly FrontConfig[],
  values: Values,
  { program }: Command,
  outer: readonly OuterLock[],
): Promise<FrontConfig[]> {
  const own = capable.filter(({ definition }) => definition.deploy?.isClient(program));
  if (own.length > 0) return own;
  const named = capable.filter(({ definition }) => isNamed(definition, values));
  if (named.length > 0) return named;
  const enclosing = capable.filter(({ definition }) => outer.some(({ front }) => front === definition.name));
  if (enclosing.length > 0) return enclosing;
  if (capable.length === 1) return [...capable];
  const found = await presentAmong(capable);
  if (found.length === 1) return found;
  const urls = capable.map(({ upstream }) => upstream.endpoint.url).join(' or ');
  const problem = found.length === 0 ? `nothing answers at ${urls}` : `the command could use ${urls}`;
  const flags = upstreamFlags(capable.map(({ definition }) => definition));
  throw new UsageError(`cannot tell which cluster should hold the lock: ${problem}; give ${flags}`);
}

export function upstreamFlags(definitions: readonly FrontDefinition[]): string {
  return definitions.map(({ upstream }) => `--${upstream.address.flag}`).join(' or ');
}
