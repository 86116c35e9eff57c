// `specgate locks`: who holds which deploy lock, and a way to take one from its holder.
import type { LockState, LockStore } from '../../release/lock-contract.ts';
import { describeHolder } from '../../release/lease.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { createLogger } from '../../telemetry/log.ts';
import { startTelemetry } from '../../telemetry/start.ts';
import { readConfig } from '../flags/config.ts';
import { lockName } from '../flags/release.ts';
import { selectServeFronts } from '../select-fronts.ts';
import { createCore } from '../sidecar.ts';
import { printable } from '../terminal.ts';
import { VERSION } from '../version.ts';

const TIMEOUT_MS = 10_000;

interface Found {
  readonly cluster: string;
  /** The flag that names this cluster. */
  readonly flag: string;
  readonly store: LockStore;
  readonly state: LockState;
}

export async function locks(values: Values, args: readonly string[]): Promise<number> {
  const name = args.length > 0 ? nameToRelease(args) : undefined;
  const { found, complete } = await findLocks(values);
  if (name !== undefined) return release(name, found);
  for (const { cluster, state } of found) {
    print(process.stdout, `${cluster}  ${JSON.stringify(state.name)}  held by ${describeHolder(state.holder)}`);
  }
  if (found.length === 0 && complete) print(process.stderr, 'specgate: no deploy lock is held');
  return complete ? 0 : 1;
}

function nameToRelease([verb, name, ...rest]: readonly string[]): string {
  if (verb?.toLowerCase() !== 'release' || name === undefined || rest.length > 0) {
    throw new UsageError('type `specgate locks`, or `specgate locks release NAME`');
  }
  try {
    return lockName(name);
  } catch (error) {
    throw new UsageError(`the lock cannot be ${JSON.stringify(name)}: ${(error as Error).message}`);
  }
}

/** A cluster that cannot be asked is reported, and does not hide the locks of another. */
async function findLocks(values: Values): Promise<{ found: Found[]; complete: boolean }> {
  const fronts = (await selectServeFronts(values)).filter(({ definition }) => definition.deploy);
  if (fronts.length === 0) throw new UsageError('give --docker-upstream or --nomad-upstream');
  const core = createCore(readConfig(values), await startTelemetry(await createLogger('silent', 'json'), VERSION));
  const found: Found[] = [];
  let complete = true;
  for (const { definition, upstream, create } of fronts) {
    try {
      const store = (await (await create({ ...core, upstream })).deployTarget?.())?.locks;
      if (!store) continue;
      for (const state of await store.list(AbortSignal.timeout(TIMEOUT_MS))) {
        found.push({ cluster: definition.cluster, flag: `--${definition.upstream.address.flag}`, store, state });
      }
    } catch (error) {
      complete = false;
      print(process.stderr, `specgate: cannot list the locks at ${upstream.endpoint.url}: ${(error as Error).message}`);
    }
  }
  return { found, complete };
}

async function release(name: string, found: readonly Found[]): Promise<number> {
  const shown = JSON.stringify(name);
  const [only, ...others] = found.filter(({ state }) => state.name === name);
  if (!only) {
    const held = found.map(({ state }) => JSON.stringify(state.name)).join(', ');
    print(process.stderr, `specgate: found no lock ${shown}${held && `; these are held: ${held}`}`);
    return 1;
  }
  if (others.length > 0) {
    const flags = [only, ...others].map(({ flag }) => flag).join(' or ');
    throw new UsageError(`more than one cluster has a lock ${shown}; give ${flags}`);
  }
  await only.store.remove(name, AbortSignal.timeout(TIMEOUT_MS));
  print(process.stdout, `released ${shown}, which was held by ${describeHolder(only.state.holder)}`);
  return 0;
}

function print(stream: NodeJS.WriteStream, line: string): void {
  stream.write(`${printable(line)}\n`);
}
