// `specgate locks`: who holds which deploy lock, and a way to take one from its holder.
import { CALL_TIMEOUT_MS } from '../../release/lease.ts';
import { deployOf, type ListedLock } from '../../release/lock-contract.ts';
import { describeHolder, describeNamespace } from '../../release/lock-wait.ts';
import { asUsageError, UsageError, type Values } from '../../settings/setting.ts';
import { lockName } from '../flags/release.ts';
import { JSON_OUTPUT } from '../flags/table.ts';
import { print, say } from '../terminal.ts';
import { askEach, connect, listAll, listLive, type Reached } from './connections.ts';

interface Found {
  readonly cluster: string;
  /** The flag that names this cluster. */
  readonly flag: string;
  readonly lock: ListedLock;
  /** The user named another namespace. */
  readonly isElsewhere: boolean;
}

export async function locks(values: Values, args: readonly string[]): Promise<number> {
  const name = args.length > 0 ? nameToRelease(args) : undefined;
  const asJson = values.get(JSON_OUTPUT) ?? false;
  const list = name === undefined ? listLive : listAll;
  const { found, failures } = await askEach(await connect(values), (reached) => locksIn(reached, list));
  for (const { reached, message } of failures) say(`cannot list the locks at ${reached.url}: ${message}`);
  const complete = failures.length === 0;
  if (name !== undefined) return release(name, found, asJson);
  await print(process.stdout, asJson ? jsonLines(found) : found.map(textLine));
  if (found.length === 0 && complete && !asJson) await print(process.stderr, ['specgate: no deploy lock is held']);
  return complete ? 0 : 1;
}

function textLine({ cluster, lock: { name, holder, namespace } }: Found): string {
  return `${cluster}  ${JSON.stringify(name)}  held by ${describeHolder(holder)}${describeNamespace(namespace)}`;
}

/** The holder's id is left out, since on Nomad it is what releases the lock. */
function jsonLines(found: readonly Found[]): string[] {
  const entries = found.map(({ cluster, lock: { name, namespace, holder } }) => ({
    cluster,
    name,
    namespace,
    actor: holder?.actor,
    since: holder?.since,
  }));
  return JSON.stringify({ format: 1, locks: entries }, undefined, 2).split('\n');
}

function nameToRelease([verb, name, ...rest]: readonly string[]): string {
  if (verb?.toLowerCase() !== 'release' || name === undefined || rest.length > 0) {
    throw new UsageError('type `specgate locks`, or `specgate locks release NAME`');
  }
  return asUsageError(`the lock's name cannot be ${JSON.stringify(name)}: `, () => lockName(name));
}

async function locksIn({ definition, cluster: { locks: store } }: Reached, list: typeof listAll): Promise<Found[]> {
  const chosen = store.namespace?.isChosen ? store.namespace.name : undefined;
  return (await list(store)).map((lock) => ({
    cluster: definition.cluster,
    flag: `--${definition.upstream.address.flag}`,
    lock,
    isElsewhere: chosen !== undefined && lock.namespace !== chosen,
  }));
}

/** Takes the lock from one deploy, in every namespace in which that deploy holds it. */
async function release(name: string, found: readonly Found[], asJson: boolean): Promise<number> {
  const shown = JSON.stringify(name);
  const named = found.filter(({ lock }) => lock.name === name);
  const candidates = named.filter(({ isElsewhere }) => !isElsewhere);
  const [first] = candidates;
  if (!first) {
    const held = found.map(({ lock }) => `${JSON.stringify(lock.name)}${describeNamespace(lock.namespace)}`).join(', ');
    await print(process.stderr, [`specgate: found no lock ${shown}${held && `; these are held: ${held}`}`]);
    return 1;
  }
  const flags = new Set(candidates.map(({ flag }) => flag));
  if (flags.size > 1)
    throw new UsageError(`more than one cluster has a lock ${shown}; give ${[...flags].join(' or ')}`);
  const deployIn = ({ lock }: Found): string | undefined => lock.holder && deployOf(lock.holder);
  const ofDeploy = named.filter((each) => each.flag === first.flag && deployIn(each) === deployIn(first));
  if (candidates.some((each) => !ofDeploy.includes(each))) {
    const namespaces = candidates.map(({ lock }) => lock.namespace).join(' or ');
    throw new UsageError(`more than one deploy holds a lock ${shown}; set NOMAD_NAMESPACE to ${namespaces}`);
  }
  const removed = await Promise.all(ofDeploy.map(({ lock }) => lock.remove(AbortSignal.timeout(CALL_TIMEOUT_MS))));
  const holder = describeHolder(first.lock.holder);
  if (asJson) await print(process.stdout, jsonLines(ofDeploy.filter((_lock, at) => removed[at])));
  else if (removed.includes(true)) await print(process.stdout, [`released ${shown}, which was held by ${holder}`]);
  else await print(process.stdout, [`${shown} is no longer held by ${holder}, so nothing was released`]);
  return 0;
}
