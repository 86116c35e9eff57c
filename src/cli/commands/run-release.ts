// Wires `run --lock`, `--wait`, `--atomic` and `--retry` to the release layer.
import { systemClock } from '../../abort.ts';
import { FRONTS } from '../../fronts/index.ts';
import { provisionerOf } from '../../fronts/shared/provisioners.ts';
import type { Exit } from '../../release/command.ts';
import type { Cluster } from '../../release/contract.ts';
import { type Deploy, deploy } from '../../release/deploy.ts';
import { Journal } from '../../release/journal.ts';
import { memoryStore } from '../../release/record.ts';
import { UsageError, type Values, variableName } from '../../settings/setting.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { RELEASE, type ReleaseOptions } from '../flags/release.ts';
import { isInteractive } from '../terminal.ts';
import type { ChildOptions } from './run-child.ts';
import { repeatableInput } from './run-input.ts';
import { chooseLocks, lockNameFor, upstreamFlags } from './run-locks.ts';
import { createProgress } from './run-progress.ts';
import type { Invocation, PrivateSidecar } from './run-sidecar.ts';
import { listenForStops } from './run-stops.ts';

const LOG_LINES_ON_A_TERMINAL = 10;
const NOTHING_REACHED =
  'no request of the command reached specgate, so it deployed nothing or went round; if that is meant, add --allow-empty';

export async function runAsRelease(
  values: Values,
  options: ReleaseOptions,
  invocation: Invocation,
  { sidecar, fronts, telemetry, env, args, bypass, traffic, rejected }: PrivateSidecar,
  runCommand: (options: ChildOptions) => Promise<Exit>,
): Promise<Exit> {
  const { program, folder } = invocation;
  const capable = fronts.filter(({ definition }) => definition.deploy);
  const name = lockNameFor(options, capable, invocation);
  const progress = await createProgress(values.env);
  if (options.wait || name !== undefined) checkGuarded(capable, invocation, bypass);
  else if (bypass) progress.say(bypass);
  const targets = new Map<FrontConfig, Cluster>();
  const joins: ((journal: Journal) => unknown)[] = [];
  for (const front of capable) {
    const opened = await sidecar.fronts.get(front.definition.name)?.openCluster?.();
    if (!opened) continue;
    targets.set(front, opened.cluster);
    joins.push(opened.join);
  }
  const deps = { clock: systemClock, progress, tracer: telemetry.tracer, context: telemetry.parent };
  const choice = { values, command: invocation, name, timeoutMs: options.lockTimeoutMs, targets, urls: sidecar.urls };
  const { locks, env: lockEnv } = await chooseLocks(choice, deps);

  // These flags are for this deploy. A `run` inside the command has its own.
  const commandEnv = { ...env, ...lockEnv };
  for (const setting of Object.values(RELEASE)) delete commandEnv[variableName(setting)];
  // The CLI's own wait sees a failure late or never, and follows one rollout at a time.
  const detached = options.wait ? capable.map(({ definition }) => definition.deploy?.detach(program, args)) : [];
  const commandArgs = detached.find(Boolean) ?? args;
  const input = options.retries > 0 ? repeatableInput(folder) : undefined;
  const { stop, abandon } = listenForStops(values.env);
  const store = options.wait ? memoryStore() : undefined;
  const clusters = [...targets.values()];
  const journal = new Journal(
    { clusters, locks, store, undoes: options.atomic, capMs: options.waitTimeoutMs, stop },
    deps,
  );
  if (options.wait || name !== undefined) {
    sidecar.guard.intercept = journal.intercept;
    for (const join of joins) join(journal);
  }
  const request: Deploy = {
    journal,
    abandon,
    logLines: options.logLines ?? (isInteractive(values.env) ? LOG_LINES_ON_A_TERMINAL : 0),
    provisioner: provisionerOf(program),
    command: {
      retries: options.retries,
      cannotRepeat: () => input?.obstacle(),
      async run() {
        const before = sidecar.guard.conflicts;
        const run = (stdin: number): Promise<Exit> => runCommand({ env: commandEnv, args: commandArgs, stdin });
        const exit = await (input ? input.feed(run) : run(0));
        return { exit, conflicted: sidecar.guard.conflicts > before };
      },
    },
    rejected,
    unguarded() {
      const { reached, unguarded } = traffic();
      return reached || options.allowEmpty || unguarded.length > 0 ? unguarded : [NOTHING_REACHED];
    },
  };
  try {
    return await deploy(request, deps);
  } finally {
    input?.giveBack?.();
  }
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
