// Where a job stands: the judge's verdict, what a revert would restore, and why Terraform's index would differ.
import { equal } from '../../../json/value.ts';
import { STALL_MS } from '../../../release/verdicts.ts';
import { shellWord } from '../../../shell-word.ts';
import { type Explanation, healthOf, rolloutOf, type TimelineEntry } from '../../explanation.ts';
import { lastAuthored } from '../authored.ts';
import { nomadCommand } from '../causes.ts';
import { sameButForCounts } from '../effects.ts';
import type { Judgement } from '../job-state.ts';
import type { Job } from '../job.ts';
import { JobJudge } from '../judge.ts';
import { isLive, type Reading } from '../reading.ts';
import { isOneShot } from '../spec.ts';
import { causeIn, compare, deploymentOf, type JobFacts, timelineOf } from './timeline.ts';

/** `now` is Nomad's time. */
export function judgeNow(live: Job, reading: Reading, now: number): Judgement {
  const judge = new JobJudge({ stored: live, isUnchanged: true, sinceMs: isOneShot(live) ? 0 : now - STALL_MS });
  // The judge times a task from its first look, so it is shown the tasks as of the latest start, and then as of now.
  const starts = reading.allocations
    .filter(isLive)
    .flatMap(({ TaskStates }) => Object.values(TaskStates ?? {}))
    .map(({ StartedAt }) => Date.parse(StartedAt ?? '') || 0);
  const latestStart = starts.reduce((latest, start) => Math.max(latest, start), 0);
  judge.judge({ ...reading, atMs: Math.min(latestStart || now, now) }, { excused: false });
  return judge.judge({ ...reading, atMs: now }, { excused: false });
}

export function explainJob(
  live: Job,
  judgement: Judgement,
  kept: JobFacts,
): Pick<Explanation, 'timeline' | 'health' | 'rollout' | 'rollback' | 'terraform'> {
  const timeline = timelineOf(kept);
  const status = deploymentOf(live, kept)?.Status ?? (live.spec.Stop ? 'stopped' : 'none');
  return {
    timeline,
    health: live.spec.Stop ? 'stopped' : healthOf(judgement),
    rollout: rolloutOf(status === 'successful' ? 'completed' : status, judgement),
    rollback: rollbackOf(live, kept, timeline),
    terraform: terraformOf(live, kept, timeline),
  };
}

function rollbackOf(live: Job, kept: JobFacts, timeline: readonly TimelineEntry[]): Explanation['rollback'] {
  const entryOf = (version: number): TimelineEntry | undefined => timeline.find((entry) => entry.version === version);
  // A stable version may still have crashed later, or have been undone for another job's failure.
  const failed = kept.versions.filter((job) => entryOf(job.version)?.failure ?? causeIn(job, kept));
  const abandoned = kept.versions.filter(({ version }) => entryOf(version + 1)?.kind === 'rollback');
  // A scale moves the running allocations to its version, so their errors count against the counts before it too.
  const crashing = kept.versions.filter((job) => causeIn(job, kept));
  const healthy = kept.versions.filter(
    ({ stable, spec }) =>
      stable &&
      !spec.Stop &&
      ![live, ...failed].some((job) => equal(job.spec, spec)) &&
      ![...abandoned, ...crashing].some((job) => sameButForCounts(job.spec, spec)),
  );
  // An autoscaler's versions lie between the releases, and a revert to one of those would only change a count.
  const target = healthy.find(({ spec }) => !sameButForCounts(spec, live.spec)) ?? healthy[0];
  if (!target) return { detail: 'Nomad keeps no other version of this job that was healthy' };
  return {
    detail: `version ${target.version}, which was healthy`,
    command: `${nomadCommand('job revert', live)} ${shellWord(live.id)} ${target.version}`,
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
