// What a finished release leaves in its record and in a report.
import { clusterAt } from './history.ts';
import type { Journal } from './journal.ts';
import type { Ending, ReleaseEvent, Status } from './record.ts';
import { hasFailed, type Report } from './report.ts';
import { causesOf } from './summary.ts';
import { isTroubled, subjectOf } from './verdicts.ts';

/** `decided` is what the release's own `run` had settled on before it died. */
export function endingOf(report: Report, journal: Journal, decided?: ReleaseEvent & { is: 'decided' }): Ending {
  const { rollouts, undos, logs, refusals } = report;
  const status = decided?.status ?? statusOf(report);
  const results = journal.changes().map((change) => {
    const { key, kind, name, place, action, isOneShot } = change;
    const { before, after } = journal.specsOf(change) ?? {};
    const { cluster } = clusterAt(journal.options.clusters, place);
    const { verdict, finding } = rollouts.find(({ object }) => object.key === key) ?? {};
    const undo = undos?.find((each) => each.change.key === key);
    const trouble =
      verdict && verdict.state !== 'healthy' ? verdict : finding && isTroubled(finding) ? finding : undefined;
    const lines = [...(logs ?? [])].find(([each]) => each.key === key)?.[1];
    return {
      key,
      kind,
      name,
      place,
      action,
      isOneShot,
      byProvisioner: change.byProvisioner || undefined,
      before,
      after,
      ...(before && after && cluster.compare(before, after)),
      verdict: verdict?.state,
      cause: trouble?.detail,
      logs: cluster.mayRecordLogs && lines?.length ? lines : undefined,
      undo: undo?.outcome,
      problem: undo?.problem,
      isKept: decided ? decided.kept.includes(key) : !undos || undo?.outcome === 'left',
    };
  });
  const refused = refusals.map(
    (refusal) => `${subjectOf(refusal)} ${refusal.isFailedRun ? 'failed' : 'was refused'}: ${refusal.reason}`,
  );
  return {
    status,
    cause: status === 'deployed' ? undefined : [causesOf(report, true), ...refused].join('; '),
    results,
  };
}

function statusOf(report: Report): Status {
  const { undos, unknown, changes } = report;
  if (!hasFailed(report)) return 'deployed';
  // Whoever recovers it can finish what its own `run` could not wait for.
  if (unknown || undos?.some(({ isUnconfirmed }) => isUnconfirmed)) return 'interrupted';
  return (undos ?? changes).every((each) => 'outcome' in each && !each.problem) ? 'undone' : 'failed';
}
