// Wires `run --lock`, `--wait`, `--atomic` and `--retry` to the release layer.
import { randomUUID } from 'node:crypto';
import { systemClock } from '../../abort.ts';
import type { OpenCluster } from '../../fronts/front.ts';
import { FRONTS } from '../../fronts/index.ts';
import { provisionerOf } from '../../fronts/shared/provisioners.ts';
import type { Cluster, Plan } from '../../release/contract.ts';
import { deploy, type Deploy } from '../../release/deploy.ts';
import { Journal } from '../../release/journal.ts';
import { type EventStore, memoryStore } from '../../release/record.ts';
import type { Exit } from '../../release/report.ts';
import { UsageError, type Values, variableName } from '../../settings/setting.ts';
import { commitOf } from '../actor.ts';
import { runActor } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { RELEASE, type ReleaseOptions } from '../flags/release.ts';
import { stackIn } from '../select-fronts.ts';
import { showPlan } from './dry-run.ts';
import { adoptingRecorder, install, logLinesFor, reporter, verifier } from './release-setup.ts';
import type { ChildOptions } from './run-child.ts';
import { repeatableInput } from './run-input.ts';
import { chooseLocks, lockNameFor, upstreamFlags } from './run-locks.ts';
import { LOCKS_VARIABLE } from './run-nesting.ts';
import { createProgress } from './run-progress.ts';
import type { Invocation, PrivateSidecar } from './run-sidecar.ts';
import { listenForStops } from './run-stops.ts';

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
  const name = lockNameFor(options, invocation);
  const progress = await createProgress(values.env);
  if (options.wait || name !== undefined) checkGuarded(capable, invocation, bypass);
  else if (bypass) progress.say(bypass);
  const targets = new Map<FrontConfig, Cluster>();
  const opened: OpenCluster[] = [];
  for (const front of capable) {
    const open = await sidecar.fronts.get(front.definition.name)?.openCluster?.();
    if (!open) continue;
    targets.set(front, open.cluster);
    opened.push(open);
  }
  const deps = { clock: systemClock, progress, tracer: telemetry.tracer, context: telemetry.parent };
  // The CLI's own wait sees a failure late or never, and follows one rollout at a time.
  const detached = options.wait ? capable.map(({ definition }) => definition.deploy?.detach(program, args)) : [];
  const commandArgs = detached.find(Boolean) ?? args;
  const stack = options.atomic ? stackIn(invocation) : undefined;
  const planner = stack === undefined ? undefined : opened.find((each) => each.collect !== undefined);
  if (options.dryRun) {
    const plan = planner?.collect?.(stack ?? '', true);
    if (!planner || !plan) throw new UsageError('--dry-run cannot hold back the writes of this command');
    const exit = await runCommand({ env, args: commandArgs, hidesStdout: true });
    if (exit !== 0) return exit;
    return showPlan(await plan(), planner.cluster, planner.cluster.locks, name ?? '');
  }

  const commit = options.atomic ? commitOf(values.env) : undefined;
  const choice = { values, command: invocation, name, timeoutMs: options.lockTimeoutMs, targets, urls: sidecar.urls };
  const { locks, env: lockEnv, holder } = await chooseLocks(choice, deps);

  // These flags are for this deploy. A `run` inside the command has its own.
  const commandEnv = { ...env, ...lockEnv };
  for (const setting of Object.values(RELEASE)) delete commandEnv[variableName(setting)];
  const input = options.retries > 0 ? repeatableInput(folder) : undefined;
  const { stop, abandon } = listenForStops(values.env);
  const clusters = [...targets.values()];
  const recording = async (): Promise<EventStore | undefined> => {
    // Under an enclosing run's lock, the release is that run's to record.
    if (!options.atomic || name === undefined || holder === undefined) return options.wait ? memoryStore() : undefined;
    const begun = { id: randomUUID(), holder, actor: runActor(values), commit: await commit };
    return adoptingRecorder({ name, clusters, locks, stop, begun, maxReleases: options.maxReleases }, deps);
  };
  const store = await recording();
  const journal = new Journal(
    { clusters, locks, store, undoes: options.atomic, capMs: options.waitTimeoutMs, stop },
    deps,
  );
  if (options.wait || name !== undefined) install(journal, sidecar.guard, opened);
  const logLines = logLinesFor(options.logLines, values.env);
  let plan: (() => Promise<Plan>) | undefined;
  let conflicts = 0;
  const hasConflicted = (): boolean => sidecar.guard.conflicts > conflicts;
  const request: Deploy = {
    journal,
    abandon,
    logLines,
    plan: planner && (() => plan?.() as Promise<Plan>),
    verify: verifier(options.verify, commandEnv),
    onEnd: reporter(options.report, journal, name, logLines),
    isStep: Boolean(values.env[LOCKS_VARIABLE]),
    provisioner: provisionerOf(program),
    command: {
      retries: options.retries,
      cannotRepeat: () => input?.obstacle(),
      hasConflicted,
      async run() {
        conflicts = sidecar.guard.conflicts;
        plan = planner?.collect?.(stack ?? '', false);
        const run = (stdin: number): Promise<Exit> => runCommand({ env: commandEnv, args: commandArgs, stdin });
        const exit = await (input ? input.feed(run) : run(0));
        return { exit, conflicted: hasConflicted() };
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
