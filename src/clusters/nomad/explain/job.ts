// Where a job stands: its rollout, what a revert would restore, and why Terraform's index would differ.
import { equal } from '../../../json/value.ts';
import { shellWord } from '../../../shell-word.ts';
import type { Explanation, TimelineEntry } from '../../explanation.ts';
import { lastAuthored } from '../authored.ts';
import type { Job } from '../job.ts';
import { describePlacement, placementFailures } from '../reading.ts';
import { compare, deploymentOf, errorIn, isScale, type JobFacts, timelineOf } from './timeline.ts';

export function explainJob(kept: JobFacts): Pick<Explanation, 'timeline' | 'rollout' | 'rollback' | 'terraform'> {
  const [live] = kept.versions;
  if (!live) throw new Error('Nomad keeps no version of the job');
  const obstacle = obstacleOf(live, kept);
  const timeline = timelineOf(kept).map((entry) =>
    entry.version === live.version ? { ...entry, failure: entry.failure ?? obstacle } : entry,
  );
  return {
    timeline,
    rollout: rolloutOf(live, kept),
    rollback: rollbackOf(live, kept),
    terraform: terraformOf(live, kept, timeline),
  };
}

/** What keeps the live version from running, where no deployment has failed for it yet, or the job has none. */
function obstacleOf(live: Job, kept: JobFacts): string | undefined {
  if (live.spec.Stop || deploymentOf(live, kept)?.Status === 'successful') return undefined;
  const unplaced = placementFailures(kept.evaluations).map(describePlacement).join('; ');
  const failed = kept.allocations.filter(
    ({ ClientStatus, NextAllocation }) => ClientStatus === 'failed' && !NextAllocation,
  );
  return unplaced || errorIn(live, { ...kept, allocations: failed });
}

function rolloutOf(live: Job, kept: JobFacts): Explanation['rollout'] {
  const deployment = deploymentOf(live, kept);
  if (!deployment) {
    const running = kept.allocations.filter(({ ClientStatus }) => ClientStatus === 'running').length;
    const detail = `version ${live.version} has no deployment; running allocations: ${running}`;
    return { state: live.spec.Stop ? 'stopped' : 'none', detail };
  }
  const { Status, StatusDescription, TaskGroups } = deployment;
  const groups = Object.entries(TaskGroups ?? {}).map(
    ([name, { HealthyAllocs, DesiredTotal }]) => `${HealthyAllocs} of ${DesiredTotal} healthy in ${name}`,
  );
  const detail = [`version ${live.version}`, ...groups].join('; ');
  if (Status === 'successful') return { state: 'completed', detail };
  return { state: Status, detail: `${detail}; ${StatusDescription}`, error: errorIn(live, kept) };
}

function rollbackOf(live: Job, kept: JobFacts): Explanation['rollback'] {
  const others = kept.versions.filter(
    (job) => !equal(job.spec, live.spec) && !job.spec.Stop && deploymentOf(job, kept)?.Status !== 'failed',
  );
  // An autoscaler's versions lie between the releases, and a revert to one of those would only change a count.
  const releases = others.filter((job) => !isScale(compare(live, job).changed, live));
  const choices = releases.length > 0 ? releases : others;
  const target = choices.find(({ stable }) => stable) ?? choices[0];
  if (!target) return { detail: 'Nomad keeps no other spec of this job that has not failed' };
  return {
    detail: `version ${target.version}, which ${target.stable ? 'is stable' : 'was never marked stable'}`,
    command: `nomad job revert ${shellWord(live.id)} ${target.version}`,
    ...compare(live, target),
  };
}

function terraformOf(
  live: Job,
  { versions, sources }: JobFacts,
  timeline: readonly TimelineEntry[],
): Explanation['terraform'] {
  const authored = lastAuthored(live, versions, sources).job;
  const indexes = { index: live.index, authoredIndex: authored.index };
  const since = (version: number): string =>
    timeline
      .filter((entry) => (entry.version ?? 0) > version)
      .map((entry) => `version ${entry.version} (${entry.kind})`)
      .join(', ');
  const refused = 'A plan that holds an earlier index fails with "job modify index has changed"';
  if (authored !== live) {
    const moved = `the index moved from ${authored.index} to ${live.index} with no edit: ${since(authored.version)}`;
    return {
      ...indexes,
      detail: `${moved}. ${refused}. With --nomad-index authored, Terraform still sees ${authored.index}`,
    };
  }
  const why =
    timeline.at(-1)?.kind === 'scale'
      ? '. A new count is an edit even under --nomad-index authored, unless its group has a scaling policy'
      : '';
  return { ...indexes, detail: `the index is ${live.index} since ${since(live.version - 1)}. ${refused}${why}` };
}
