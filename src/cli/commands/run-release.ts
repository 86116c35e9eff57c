// Wires `run --lock`, `--wait`, `--atomic` and `--retry` to the release layer: which cluster, which lock, which signals.
import { randomUUID } from 'node:crypto';
import type { FrontDefinition } from '../../fronts/definition.ts';
import { FRONTS } from '../../fronts/index.ts';
import type { DeployTarget } from '../../release/contract.ts';
import type { LockRequest } from '../../release/lease.ts';
import { type Exit, runRelease } from '../../release/release.ts';
import { UsageError, type Values, variableName } from '../../settings/setting.ts';
import { runActor } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { lockName, RELEASE, type ReleaseOptions } from '../flags/release.ts';
import { isListening } from '../select-fronts.ts';
import { clock } from '../sidecar.ts';
import type { Invocation, PrivateSidecar } from './run.ts';
import { IGNORES_SIGHUP } from './run-child.ts';
import { createProgress } from './run-progress.ts';

const STOP_SIGNALS: readonly NodeJS.Signals[] = IGNORES_SIGHUP
  ? ['SIGINT', 'SIGTERM']
  : ['SIGINT', 'SIGTERM', 'SIGHUP'];
export async function runAsRelease(
  values: Values,
  options: ReleaseOptions,
  invocation: Invocation,
  { sidecar, fronts, telemetry, env, bypass }: PrivateSidecar,
  runCommand: (env: NodeJS.ProcessEnv) => Promise<Exit>,
): Promise<Exit> {
  const capable = fronts.filter(({ definition }) => definition.deploy);
  const name = lockNameFor(options, capable, invocation);
  const progress = await createProgress(values.env);
  if (options.wait || name !== undefined) checkGuarded(capable, invocation, bypass);
  else if (bypass) progress.say(bypass);
  const targets = new Map<FrontConfig, DeployTarget>();
  for (const front of capable) {
    const target = await sidecar.fronts.get(front.definition.name)?.deployTarget?.(invocation);
    if (target) targets.set(front, target);
  }
  const locks: LockRequest[] = [];
  if (name !== undefined) {
    const holder = { id: randomUUID(), actor: runActor(values) };
    for (const front of await clustersToLock(capable, values, invocation)) {
      const store = targets.get(front)?.locks;
      if (store) locks.push({ store, name, holder, timeoutMs: options.lockTimeoutMs });
    }
  }

  // A `run` inside the command would otherwise wait for the lock that this one holds.
  const commandEnv = { ...env };
  for (const setting of Object.values(RELEASE)) delete commandEnv[variableName(setting)];
  const release = {
    targets: [...targets.values()],
    locks,
    wait: options.wait,
    waitTimeoutMs: options.waitTimeoutMs,
    undo: options.atomic,
    retries: options.retries,
    async runCommand() {
      const before = sidecar.writes.conflicts;
      const exit = await runCommand(commandEnv);
      return { exit, conflicted: sidecar.writes.conflicts > before };
    },
    ...listenForStops(),
  };
  const { tracer, parent } = await telemetry();
  return runRelease(release, { clock, progress, tracer, context: parent });
}

function lockNameFor(
  { lock, atomic }: ReleaseOptions,
  capable: readonly FrontConfig[],
  { program, args }: Invocation,
): string | undefined {
  if (lock !== undefined || !atomic) return lock;
  const [implied] = capable.flatMap(({ definition }) => definition.deploy?.lockName?.(program, args) ?? []);
  if (implied) return lockName(implied);
  throw new UsageError('--atomic needs --lock NAME, unless the command is `docker stack deploy`');
}

/** A command that does not pass through would be locked in the wrong cluster, and reported as a success unseen. */
function checkGuarded(capable: readonly FrontConfig[], { program }: Invocation, bypass: string | undefined): void {
  if (bypass) throw new UsageError(`the deploy cannot be guarded: ${bypass}`);
  const owner = FRONTS.find(({ deploy }) => deploy?.isClient(program));
  if (owner && !capable.some(({ definition }) => definition === owner)) {
    throw new UsageError(
      `the deploy cannot be guarded, since ${owner.name} is not; give --${owner.upstream.address.flag}`,
    );
  }
  if (capable.length === 0)
    throw new UsageError(`a whole deploy needs ${upstreamFlags(FRONTS.filter(({ deploy }) => deploy))}`);
}

/** The cluster of the command's own CLI, or else those that flags name, or else the only one that there is. */
async function clustersToLock(
  capable: readonly FrontConfig[],
  values: Values,
  { program }: Invocation,
): Promise<FrontConfig[]> {
  const own = capable.filter(({ definition }) => definition.deploy?.isClient(program));
  if (own.length > 0) return own;
  const named = capable.filter(({ definition }) => values.has(definition.upstream.address));
  if (named.length > 0 || capable.length === 1) return [...capable];
  const present = await Promise.all(capable.map(async (front) => front.source !== undefined || isListening(front)));
  const found = capable.filter((_front, at) => present[at]);
  if (found.length === 1) return found;
  const urls = capable.map(({ upstream }) => upstream.endpoint.url).join(' or ');
  const problem = found.length === 0 ? `nothing answers at ${urls}` : `the command could use ${urls}`;
  const flags = upstreamFlags(capable.map(({ definition }) => definition));
  throw new UsageError(`cannot tell which cluster should hold the lock: ${problem}; give ${flags}`);
}

function upstreamFlags(definitions: readonly FrontDefinition[]): string {
  return definitions.map(({ upstream }) => `--${upstream.address.flag}`).join(' or ');
}

function listenForStops(): { readonly stop: AbortSignal; readonly abandon: AbortSignal } {
  const stop = new AbortController();
  const abandon = new AbortController();
  for (const signal of STOP_SIGNALS) process.on(signal, () => (stop.signal.aborted ? abandon : stop).abort(signal));
  return { stop: stop.signal, abandon: abandon.signal };
}
