// `specgate locks`: who holds which deploy lock, and a way to take one from its holder.
import { CALL_TIMEOUT_MS } from '../../release/lease.ts';
import { deployOf, type ListedLock } from '../../release/lock-contract.ts';
import { describeHolder, describeNamespace } from '../../release/lock-wait.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { lockName } from '../flags/release.ts';
import { JSON_OUTPUT } from '../flags/table.ts';
import { print } from '../terminal.ts';
import { connect, listAll, listLive } from './connections.ts';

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
  const { found, complete } = await findLocks(values, name === undefined ? listLive : listAll);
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
  try {
    return lockName(name);
  } catch (error) {
    throw new UsageError(`the lock's name cannot be ${JSON.stringify(name)}: ${(error as Error).message}`);
  }
}

/** A cluster that cannot be asked is reported, and does not hide the locks of another. */
async function findLocks(values: Values, list: typeof listAll): Promise<{ found: Found[]; complete: boolean }> {
  const found: Found[] = [];
  let complete = true;
  for (const {
    definition,
    url,
    cluster: { locks: store },
  } of await connect(values)) {
    try {
      const chosen = store.namespace?.isChosen ? store.namespace.name : undefined;
      const flag = `--${definition.upstream.address.flag}`;
      for (const lock of await list(store))
        found.push({
          cluster: definition.cluster,
          flag,
          lock,
          isElsewhere: chosen !== undefined && lock.namespace !== chosen,
        });
    } catch (error) {
      complete = false;
      await print(process.stderr, [`specgate: cannot list the locks at ${url}: ${(error as Error).message}`]);
    }
  }
  return { found, complete };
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
