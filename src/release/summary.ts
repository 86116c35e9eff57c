// The last lines of a deploy: what was deployed, what failed and why, and what was put back.
import type { Tracked } from './contract.ts';
import type { Subject } from './record.ts';
import { hasFailed, isAwaited, isHealthy, leavesOldService, type Report } from './report.ts';
import type { Undo } from './undo.ts';
import { describeVerdict, isTroubled, subjectOf } from './verdicts.ts';

const MAX_NAMES = 12;

/** One line, and an indented line for each finding. */
export function summarise(
  report: Report,
  keptLocks: boolean,
  provisioner: string | undefined,
  isStep = false,
): string[] {
  const { undos, refusals, unguarded } = report;
  const findings = [
    ...unguarded,
    ...refusals.map(
      (refusal) =>
        `${refusal.isFailedRun ? 'failed before the command removed it' : 'refused'}: ${subjectOf(refusal)}: ${refusal.reason}`,
    ),
    ...failures(report),
    ...(undos ? [...undoFindings(undos, report), ...staleState(undos, provisioner)] : deployFindings(report)),
    ...(report.unremoved ?? []).map((each) => `not removed: ${subjectOf(each)}: ${each.reason}`),
    ...group('not sent', report.unsent ?? []),
    ...(report.revision ? [report.revision] : []),
  ];
  return [headline(report, keptLocks, isStep), ...findings.map((line) => `  ${line}`)];
}

function headline(report: Report, keptLocks: boolean, isStep: boolean): string {
  const { changes, rollouts, undos } = report;
  if (keptLocks && !hasFailed(report)) {
    if (leavesOldService(report)) return 'the release runs and stays, but so does a service that it was to remove';
    if (changes.length === 0) return 'the command changed nothing through specgate, so there is no rollout to wait for';
    if (rollouts.every(isHealthy)) return isStep ? 'this step of the deploy has passed' : 'the deploy succeeded';
    return changes.some(({ action }) => action !== 'unchanged')
      ? 'what the deploy changed is healthy and stays, but what was down before it still is'
      : 'the deploy changed nothing, and what was down before it still is';
  }
  const failed = `the deploy failed: ${causesOf(report, keptLocks)}`;
  return undos ? `${failed}. ${undoHeadline(undos)}` : failed;
}

export function causesOf(report: Report, keptLocks: boolean): string {
  const { commandExit, refusals, unguarded, rollouts, unknown, denial, stoppedBy } = report;
  const rolloutFailed = rollouts.some(
    ({ object, verdict }) => verdict && verdict.state !== 'healthy' && !object.isBystander,
  );
  const causes = [
    !keptLocks && 'the lock was lost',
    denial,
    stoppedBy ? `it was stopped by ${stoppedBy}` : commandExit !== 0 && `the command ended with ${commandExit}`,
    unknown && `it is not known what the command changed (${unknown})`,
    unguarded.length > 0 && 'it was not guarded',
    refusals.some(({ isFailedRun }) => !isFailedRun) && 'a write was refused',
    refusals.some(({ isFailedRun }) => isFailedRun) && 'something that runs once failed',
    rolloutFailed && 'a rollout failed',
    report.verifyExit && `--verify ended with ${report.verifyExit}`,
    report.unrecorded,
    report.isInterrupted && 'its run was interrupted',
  ].filter((cause) => typeof cause === 'string');
  return causes.join(', and ') || 'a write got no reply, so the rest of the plan was not sent';
}

function undoHeadline(undos: readonly Undo[]): string {
  if (undos.some(({ problem }) => problem)) return 'The undo is incomplete';
  if (undos.some(({ isUnconfirmed }) => isUnconfirmed))
    return 'The earlier specs are stored again, but were not yet seen to run';
  if (!undos.some(hasGoneBack)) return 'There was nothing to put back';
  return undos.some(({ outcome }) => outcome === 'one-shot')
    ? 'It was undone, except for what runs once'
    : 'It was undone';
}

function hasGoneBack({ outcome }: Undo): boolean {
  return outcome !== 'unchanged' && outcome !== 'one-shot' && outcome !== 'left' && outcome !== 'stays removed';
}

function failures({ rollouts, logs, undos, ending, status, reference }: Report): string[] {
  const hasVerdict = rollouts.some(({ verdict }) => verdict && verdict.state !== 'healthy');
  return rollouts.flatMap(({ object, verdict, finding }) => {
    const lines = (logs?.get(object) ?? []).map((line) => `  | ${line}`);
    const isRemoved = undos?.some(({ change, outcome }) => change === object && outcome === 'removed');
    const isRecorded =
      ending?.results.some((result) => result.key === object.key && result.logs) && status !== 'interrupted';
    const advice = isRecorded
      ? `see their end with: specgate releases ${reference} --logs 10`
      : 'to see them next time, add --logs 10';
    const noLogs = lines.length > 0 ? [] : [`  its logs were removed with it; ${advice}`];
    const more = (command?: string): string[] => (isRemoved ? noLogs : command ? [`  see: ${command}`] : []);
    if (!verdict || verdict.state === 'healthy') {
      // A CLI that waits may give up before there is a verdict, and its error does not name the cause.
      const isTold = finding && isTroubled(finding) && (!hasVerdict || lines.length > 0);
      return isTold ? [`was failing: ${subjectOf(object)}: ${finding.detail}`, ...lines, ...more(finding.more)] : [];
    }
    const label = object.isBystander ? 'down before the deploy' : 'failed';
    const cause = verdict.state === 'failed' ? verdict.detail : describeVerdict(verdict);
    return [`${label}: ${subjectOf(object)}: ${cause}`, ...lines, ...more(verdict.more)];
  });
}

function deployFindings({ changes, rollouts }: Report): string[] {
  const states = new Map(rollouts.map(({ object, verdict }) => [object.key, verdict?.state]));
  const isGood = (change: Tracked): boolean =>
    change.action !== 'removed' && (change.isSetting === true || states.get(change.key) === 'healthy');
  const where = (matches: (change: Tracked) => boolean): Tracked[] => changes.filter(matches);
  return [
    ...group(
      'deployed',
      where((change) => isGood(change) && change.action !== 'unchanged' && !change.isStopped),
    ),
    ...group(
      'stopped',
      where((change) => isGood(change) && change.action !== 'unchanged' && change.isStopped === true),
    ),
    ...group(
      'unchanged',
      where((change) => isGood(change) && change.action === 'unchanged'),
    ),
    ...group(
      'written, but not seen to run',
      where((change) => isAwaited(change) && !states.get(change.key)),
    ),
    ...group(
      'removed',
      where(({ action }) => action === 'removed'),
    ),
  ];
}

function undoFindings(undos: readonly Undo[], { isInterrupted }: Report): string[] {
  const where = (matches: (undo: Undo) => boolean): Tracked[] =>
    undos.filter((undo) => !undo.problem && matches(undo)).map(({ change }) => change);
  const complete = (wanted: Undo['outcome']): Tracked[] =>
    where(({ outcome, isUnconfirmed }) => outcome === wanted && !isUnconfirmed);
  return [
    ...undos.flatMap(({ change, problem }) => (problem ? [`not put back: ${subjectOf(change)}: ${problem}`] : [])),
    ...group(
      'going back, not yet seen running',
      where(({ isUnconfirmed }) => isUnconfirmed === true),
    ),
    ...group('put back', complete('restored')),
    ...group('not created again, since it would run again', complete('stays removed')),
    // The cluster does not show whether the dead run had asked for that rollback.
    ...group(isInterrupted ? 'already rolled back' : 'rolled back by the cluster', complete('rolled back')),
    ...group('removed, as the command had created it', complete('removed')),
    ...group(
      'stopped, as the command had created it',
      complete('stopped').filter(({ action }) => action === 'created'),
    ),
    ...group(
      'stopped, as it runs once and could not start',
      complete('stopped').filter(({ action }) => action !== 'created'),
    ),
    ...undos.flatMap(({ change, ending }) => {
      if (!ending) return [];
      const how = ending.state === 'healthy' ? `it completed (${ending.detail})` : describeVerdict(ending);
      return [`runs once, so its spec stays: ${subjectOf(change)}: ${how}`];
    }),
  ];
}

function staleState(undos: readonly Undo[], provisioner: string | undefined): string[] {
  const undone = undos.filter(hasGoneBack);
  if (!undone.some(({ change }) => provisioner ?? change.byProvisioner)) return [];
  const refresh = provisioner === 'pulumi' ? 'pulumi refresh' : `${provisioner ?? 'terraform'} apply -refresh-only`;
  return [
    `the state still names the failed release; run \`specgate run -- ${refresh}\`, and put the earlier files back or mend them`,
  ];
}

function group(label: string, changes: readonly Subject[]): string[] {
  return changes.length === 0 ? [] : [`${label}: ${nameList(changes)}`];
}

export function nameList(objects: readonly (string | Pick<Subject, 'name'>)[], most = MAX_NAMES): string {
  const names = objects.map((each) => (typeof each === 'string' ? each : each.name)).sort();
  return `${names.slice(0, most).join(', ')}${names.length > most ? ` and ${names.length - most} more` : ''}`;
}
