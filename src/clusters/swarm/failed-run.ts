// Swarm does not run an unchanged service again, so a deploy that is retried finds its migration as it failed.
import type { JsonObject } from '../../json/value.ts';
import { nameOf, type Task } from './daemon.ts';
import { RolloutJudge } from './judge.ts';
import { isIdle, isJob } from './specs.ts';
import { isWanted, oldestFirst, runs } from './tasks.ts';
import { declaredIn, WAIT_LABEL } from './workload.ts';

/** What to type, if `tasks` show that the last run of this one-shot failed, and that no other is coming. */
export function howToRunAgain(spec: JsonObject, tasks: readonly Task[]): string | undefined {
  if (isJob(spec) || isIdle(spec) || declaredIn(spec) === 'long-running') return undefined;
  const own = oldestFirst(tasks.filter((task) => runs(task, spec.TaskTemplate)));
  const last = own.at(-1);
  if (!last || !['failed', 'rejected'].includes(last.Status.State) || isWanted(last)) return undefined;
  const updates = [{ before: spec, stored: spec, tasks, wasDown: true }];
  if (new RolloutJudge({ stored: spec, updates }).workload !== 'one-shot') return undefined;
  // With `service update --force` it would run outside the lock, and before the waves that it needs.
  // Its tasks go with it, so only a label can then show what it is.
  const label = declaredIn(spec) ? '' : `, label it ${WAIT_LABEL}=complete`;
  return `to run it again, type \`docker service rm ${nameOf(spec)}\`${label} and deploy again`;
}
