// The fronts through which `rollback` and `recover` write. They have no listener, since no client takes part.
import { randomUUID } from 'node:crypto';
import { createNoopMeter } from '@opentelemetry/api';
import { systemClock } from '../../abort.ts';
import { Guard } from '../../guard/guard.ts';
import type { Cluster } from '../../release/contract.ts';
import type { Deps } from '../../release/deps.ts';
import type { History } from '../../release/history.ts';
import type { Journal } from '../../release/journal.ts';
import { Locks } from '../../release/locks.ts';
import type { RecorderOptions } from '../../release/recorder.ts';
import type { Exit } from '../../release/report.ts';
import { UsageError, type Values } from '../../settings/setting.ts';
import { startDeployTrace, startRunTelemetry } from '../deploy-trace.ts';
import { endSpan, exitAs } from '../exit.ts';
import { readConfig } from '../flags/config.ts';
import type { FrontConfig } from '../flags/front-config.ts';
import { RELEASE, type ReleaseOptions } from '../flags/release.ts';
import { selectServeFronts } from '../select-fronts.ts';
import { type Core, createCore } from '../sidecar.ts';
import { say } from '../terminal.ts';
import { findHistories, type Located } from './histories.ts';
import { install } from './release-setup.ts';
import { createProgress } from './run-progress.ts';

export interface Writing {
  readonly clusters: readonly Cluster[];
  readonly guard: Guard;
  /** The pipeline may keep more revisions than the default, so without `--max-releases` none is removed. */
  readonly maxReleases: number;
  readonly install: (journal: Journal) => void;
  /** Waits for the locks of jobs to be released. */
  readonly close: () => Promise<unknown>;
}

/** Each call has a guard of its own, so that one release's journal sees no other's writes. */
export async function openForWriting(fronts: readonly FrontConfig[], values: Values, core: Core): Promise<Writing> {
  const guard = new Guard(core.limits, systemClock.timer);
  // A rollback that kept the live image would change nothing, and a second set of gauges would hide the sidecar's.
  const context = {
    ...core,
    guard,
    policy: 'spec',
    keep: [],
    telemetry: { ...core.telemetry, meter: createNoopMeter() },
  } as const;
  const made = await Promise.all(
    fronts
      .filter(({ definition }) => definition.deploy)
      .map(({ definition, upstream }) =>
        definition.configure(values)({ ...context, upstream: { ...upstream, actor: core.writes.actor } }),
      ),
  );
  const opened = (await Promise.all(made.map(async (front) => front.openCluster?.()))).flatMap((each) => each ?? []);
  if (opened.length === 0) throw new UsageError('give --docker-upstream or --nomad-upstream');
  return {
    guard,
    maxReleases: values.has(RELEASE.maxReleases) ? values.get(RELEASE.maxReleases) : Number.POSITIVE_INFINITY,
    clusters: opened.map(({ cluster }) => cluster),
    install: (journal) => install(journal, guard, opened),
    close: () => Promise.allSettled(made.map((front) => front.drain())),
  };
}

/** Runs a command that writes by itself, in one trace, and ends as that says. */
export async function withWriting(
  values: Values,
  action: (writing: Writing, deps: Deps) => Promise<Exit>,
): Promise<number> {
  const config = readConfig(values);
  const fronts = await selectServeFronts(values);
  const started = await startRunTelemetry(values, config);
  const { span, telemetry } = startDeployTrace(started, `specgate.${values.command}`);
  const core = createCore(config, telemetry);
  const writing = await openForWriting(fronts, values, core);
  const progress = await createProgress(values.env);
  const exit = await action(writing, {
    clock: systemClock,
    progress,
    tracer: telemetry.tracer,
    context: telemetry.parent,
  });
  endSpan(span, exit);
  await writing.close();
  core.writes.records.flush();
  await telemetry.flush(config.limits.flushTimeoutMs);
  return exitAs(exit);
}

/** The lock and the record of a release that is made, or finished, without a command. */
export function releaseIn(
  { locks: store, name }: Pick<History, 'locks' | 'name'>,
  { clusters, maxReleases }: Writing,
  { actor, lockTimeoutMs, stop }: Pick<ReleaseOptions, 'lockTimeoutMs'> & { actor: string; stop: AbortSignal },
  deps: Deps,
): RecorderOptions {
  const holder = { id: randomUUID(), actor };
  const locks = new Locks({ stores: [store], name, holder, timeoutMs: lockTimeoutMs }, deps);
  return { name, clusters, locks, stop, maxReleases, begun: { id: randomUUID(), holder: holder.id, actor } };
}

/** A cluster that cannot be asked ends the command, since it may be the one that has the release. */
export async function historiesIn({ clusters }: Writing): Promise<Located[]> {
  const withAdvice = (error: Error): never => {
    if (clusters.length < 2) throw error;
    throw new Error(`${error.message}; to ask only one cluster, give --nomad-upstream or --docker-upstream`, {
      cause: error,
    });
  };
  return (await Promise.all(clusters.map((cluster) => findHistories(cluster, say))).catch(withAdvice)).flat();
}
