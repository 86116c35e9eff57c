// Prints a plan: what would be created, changed, run or removed, in which wave, and what that would reset.
import type { Cluster, Plan, PlannedWrite } from '../../release/contract.ts';
import { History } from '../../release/history.ts';
import type { LockStore } from '../../release/lock-contract.ts';
import { wavesOf } from '../../release/plan.ts';
import { EXIT_FAILED } from '../../release/report.ts';
import { subjectOf } from '../../release/verdicts.ts';
import { print, say } from '../terminal.ts';
import { fieldLines } from './fields.ts';
import { listSignal } from './histories.ts';

const ACTIONS = ['create', 'change', 'run', 'remove'];

/** Resolves to the exit code. */
export async function showPlan(plan: Plan, cluster: Cluster, locks: LockStore, name: string): Promise<number> {
  const signal = listSignal();
  const last = await (await History.list(locks, name, say, signal)).last(signal);
  // A failed release leaves a one-shot's spec in the cluster, and that is nobody else's setting.
  const held = last?.ended.objects.filter(({ isOneShot }) => !isOneShot);
  const released = new Map(held?.map(({ key, spec }) => [key, spec]));
  const resetsOf = ({ key, current, changed = [] }: PlannedWrite): string[] => {
    const spec = released.get(key);
    const drift = spec && current ? cluster.compare(spec, current).changed : [];
    return changed.filter((path) =>
      drift.some((other) => `${other}.`.startsWith(`${path}.`) || path.startsWith(`${other}.`)),
    );
  };
  const shown = plan.writes.filter(({ action }) => action !== 'unchanged').sort((a, b) => a.name.localeCompare(b.name));
  const waves = wavesOf(shown.filter(({ deferred }) => !deferred));
  const describe = (write: PlannedWrite): string[] => describeWrite(write, resetsOf(write));
  const counts = ACTIONS.map((action) => [shown.filter((write) => write.action === action).length, action] as const)
    .filter(([count]) => count > 0)
    .map(([count, action]) => `${count} to ${action}`);
  await print(process.stdout, [
    ...waves.flatMap((wave) => [
      ...(waves.length > 1 && !Number.isNaN(wave[0].wave) ? [`wave ${wave[0].wave}:`] : []),
      ...wave.flatMap(describe),
    ]),
    ...shown.filter(({ deferred }) => deferred).flatMap(describe),
    ...plan.notes,
    ...plan.refusals.map((refusal) => `would be refused: ${subjectOf(refusal)}: ${refusal.reason}`),
    `${[...counts, `${plan.writes.length - shown.length} unchanged`].join(', ')}. This was a dry run, and nothing was written.`,
  ]);
  return plan.refusals.length > 0 ? EXIT_FAILED : 0;
}

function describeWrite(write: PlannedWrite, resets: readonly string[]): string[] {
  const { action, restarts, deferred } = write;
  const notes = {
    create: '',
    unchanged: '',
    run: ' (a job runs at each deploy)',
    change: restarts ? ' (tasks restart)' : ' (no task restarts)',
    remove: deferred ? ' (once the release has passed)' : '',
  };
  const warning = (path: string): string =>
    resets.includes(path) ? '  (resets what was set outside the last release)' : '';
  return [
    `${action.padEnd(7)}${subjectOf(write)}${notes[action]}`,
    ...fieldLines(write).map(([path, text]) => `         ${text}${warning(path)}`),
  ];
}
