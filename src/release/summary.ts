// The last lines of a deploy: what was deployed, what failed and why, and what was put back.
import type { Change } from './contract.ts';
import type { Report } from './release.ts';
import { describeVerdict, subjectOf } from './rollouts.ts';

const MAX_NAMES = 12;

/** One line, and an indented line for each finding. */
export function summarise(report: Report, keptLocks: boolean): string[] {
  const { changes, rollouts, undos } = report;
  const failures = rollouts.flatMap(({ change, verdict }) =>
    verdict && verdict.state !== 'healthy' ? [`failed: ${subjectOf(change)}: ${describeVerdict(verdict)}`] : [],
  );
  const findings = undos ? undoFindings(undos) : deployFindings(changes, rollouts);
  return [headline(report, keptLocks, failures.length > 0), ...[...failures, ...findings].map((line) => `  ${line}`)];
}

function headline(report: Report, keptLocks: boolean, rolloutFailed: boolean): string {
  const { commandExit, changes, undos, unknown, stoppedBy } = report;
  const causes: string[] = [];
  if (!keptLocks) causes.push('the lock was lost');
  if (stoppedBy) causes.push(`it was stopped by ${stoppedBy}`);
  else if (commandExit !== 0) causes.push(`the command ended with ${commandExit}`);
  if (unknown) causes.push(`it is not known what the command changed (${unknown})`);
  if (rolloutFailed) causes.push('a rollout failed');
  if (causes.length === 0) {
    return changes.length > 0
      ? 'the deploy succeeded'
      : 'the command changed nothing through specgate, so nothing was waited for';
  }
  const failed = `the deploy failed: ${causes.join(', and ')}`;
  if (!undos) return failed;
  return `${failed}. ${undos.some(({ problem }) => problem) ? 'The undo is incomplete' : 'It was undone'}`;
}

function deployFindings(changes: readonly Change[], rollouts: Report['rollouts']): string[] {
  const states = new Map(rollouts.map(({ change, verdict }) => [change, verdict?.state]));
  return [
    ...group(
      'deployed',
      changes.filter((change) => states.get(change) === 'healthy'),
    ),
    ...group(
      'written, but not waited for',
      changes.filter((change) => change.action !== 'removed' && !states.get(change)),
    ),
    ...group(
      'removed',
      changes.filter(({ action }) => action === 'removed'),
    ),
  ];
}

function undoFindings(undos: NonNullable<Report['undos']>): string[] {
  const complete = (wanted: string): Change[] =>
    undos.filter(({ outcome, problem }) => outcome === wanted && !problem).map(({ change }) => change);
  return [
    ...undos.flatMap(({ change, problem }) => (problem ? [`not put back: ${subjectOf(change)}: ${problem}`] : [])),
    ...group('put back', complete('restored')),
    ...group('rolled back by the cluster', complete('rolled back')),
    ...group('removed, as the command had created it', complete('removed')),
  ];
}

function group(label: string, changes: readonly Change[]): string[] {
  if (changes.length === 0) return [];
  const names = changes.map(({ name }) => name).sort();
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : '';
  return [`${label}: ${names.slice(0, MAX_NAMES).join(', ')}${more}`];
}
